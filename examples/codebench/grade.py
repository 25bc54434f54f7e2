"""Scores 1 if every output is the expected one, and gives the share of them as a named score."""

import json
import os
from pathlib import Path

expected = json.loads(Path(__file__).with_name("expected.json").read_text())
try:
    outputs = json.loads(Path("outputs.json").read_text())
    right = sum(got == want for got, want in zip(outputs, expected, strict=True))
except (OSError, TypeError, ValueError):  # no outputs, or not a list of them
    right = 0
print(f"{right} of {len(expected)} cases pass")
Path(os.environ["SBX_SCORE_FILE"]).write_text(
    json.dumps({"score": int(right == len(expected)), "cases": right / len(expected)})
)
