"""Calls a function of answer.py on each input, and saves what it returns."""

import importlib
import json
import sys
from pathlib import Path

function = getattr(importlib.import_module("answer"), sys.argv[1])
Path("outputs.json").write_text(json.dumps([function(*arguments) for arguments in json.load(sys.stdin)]))
