"""Prints the data of the genai-prices package, which ships it as Python source, as JSON."""

import decimal
import importlib.metadata
import json
import sys

from genai_prices.data import providers


def plain(value):
    if isinstance(value, decimal.Decimal):
        return float(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return {key.rstrip("_"): item for key, item in vars(value).items() if item is not None}


package = importlib.metadata.distribution("genai-prices")
json.dump({"licence": package.read_text("licenses/LICENSE"), "providers": providers}, sys.stdout, default=plain)
