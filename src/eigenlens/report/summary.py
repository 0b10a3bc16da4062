"""A report as strict JSON."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from eigenlens.report.content import Report


def to_json(report: Report) -> str:
    """The summary with its findings and notes. NaN and infinity become null."""
    whole = {
        **report.summary,
        "findings": [asdict(finding) for finding in report.findings],
        "notes": list(report.notes),
    }
    return json.dumps(json_ready(whole), indent=2, allow_nan=False)


def json_ready(value: Any) -> Any:
    """``value`` in JSON's own types, at any depth."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, bool | int | str) else str(value)
