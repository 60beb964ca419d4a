"""The JSON report of a run."""

import json
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np

from w2vcli._version import __version__

REPORT_VERSION = 1


def build_report(fields: Mapping[str, object]) -> dict[str, Any]:
    versions = {"w2vcli": __version__, "python": platform.python_version(), "numpy": np.__version__}
    return {"report_version": REPORT_VERSION, "versions": versions, **fields}


def format_report(fields: Mapping[str, object]) -> bytes:
    return json.dumps(build_report(fields), indent=2, allow_nan=False).encode() + b"\n"
