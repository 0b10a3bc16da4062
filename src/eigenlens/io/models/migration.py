"""Reading older model files. Format 1 held each object's attributes under its class name.

The names here are those of the released files, and never change.
"""

from typing import Any

_RECORDS = {
    "Calibration": "calibration",
    "Columns": "column scaling",
    "Ellipsoid": "shrunk covariance",
    "Factor": "scatter factor",
    "LinearMap": "linear map",
    "Ranks": "quantile sketch",
    "Recipe": "recipe",
    "Rule": "alarm rule",
    "Stream": "stream",
    "Summary": "stream state",
}
_RENAMED = {
    "Columns": {"gain": "inverse_scale", "by_spread": "zero_iqr"},
    "KernelPCA": {"coefficients_": "row_weights_"},
    "Monitor": {"ellipsoid_": "covariance_"},
    "Rule": {"move_score": "change_score", "move_distance": "change_distance"},
    "Stream": {"waiting": "pending"},
    "Summary": {"ranks": "quantiles"},
}


def from_format_1(node: Any) -> Any:
    """The same tree in format 2. Its arrays keep their names."""
    match node:
        case list():
            return [from_format_1(item) for item in node]
        case {"class": str(name), "state": dict(attributes)}:
            renamed = _RENAMED.get(name, {})
            fields = {str(renamed.get(key, key)): from_format_1(x) for key, x in attributes.items()}
            if name in _RECORDS:
                return {"record": _RECORDS[name], "fields": fields}
            output = fields.pop("_sklearn_output_config", {"dict": {}})["dict"].get("transform")
            return {
                "estimator": name,
                "parameters": {key: x for key, x in fields.items() if not key.endswith("_")},
                "output": output,
                "state": {key: x for key, x in fields.items() if key.endswith("_")},
            }
        case dict():
            return {key: from_format_1(item) for key, item in node.items()}
    return node


def with_baselines(node: Any) -> Any:
    """A tree of format 2 in which each monitor has a baseline.

    Monitors from before modes and drift held one covariance and one rule, which judge as they did.
    Their ``order`` is now ``row_order``.
    """
    match node:
        case list():
            return [with_baselines(item) for item in node]
        case {"estimator": "Monitor", "parameters": {"order": order, **others}}:
            return with_baselines({**node, "parameters": {"row_order": order, **others}})
        case {"estimator": "Monitor", "state": {"covariance_": covariance, "rule_": rule, **rest}}:
            baseline = {"record": "baseline", "fields": {"covariance": covariance, "rule": rule}}
            added = {"baseline_": baseline, "updates_": [], "reading_": {"dict": {}}}
            return {**node, "state": rest | added}
        case dict():
            return {key: with_baselines(item) for key, item in node.items()}
    return node
