"""Between a fitted model and a JSON tree that points at named arrays."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array
from eigenlens.io.registry import registered_class


def encode(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """``value`` as JSON. Its numeric arrays go into ``arrays``, named by their ``path``."""

    def each(items: Any) -> dict[str, Any]:
        return {key: encode(item, f"{path}.{key}".lstrip("."), arrays) for key, item in items}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": encode(value.tolist(), path, arrays)}
        arrays[path] = value
        return {"array": path}
    if isinstance(value, list | tuple):
        items = list(each(enumerate(value)).values())
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": each(value.items())}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), path, arrays)}
    name = type(value).__name__
    if registered_class(name) is not type(value):
        raise InputError(
            f"cannot save {path or 'this object'}: a model file holds eigenlens models, numbers "
            f"and text, and this is a {name}; use pickle or joblib for it"
        )
    if dataclasses.is_dataclass(value):
        fields = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
        return {"class": name, "state": each(fields)}
    return {"class": name, "state": each(vars(value).items())}


def decode(node: Any, array: Callable[[str], Array]) -> Any:
    """Undo ``encode``. A tree that it did not write raises KeyError, TypeError or ValueError."""
    match node:
        case list():
            return [decode(item, array) for item in node]
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return array(name)
        case {"objects": items}:
            return np.array(decode(items, array), dtype=object)
        case {"tuple": items}:
            return tuple(decode(items, array))
        case {"dict": dict(items)}:
            return {key: decode(item, array) for key, item in items.items()}
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(decode(state, array))
            return generator
        case {"class": name, "state": state}:
            return _build(name, decode({"dict": state}, array))
        case dict():
            raise ValueError(f"unknown entry {sorted(node)}")
    return node


def _build(name: str, state: dict[str, Any]) -> Any:
    kind = registered_class(name)
    if kind is None:
        raise ValueError(f"it holds a {name!r}, which this version does not have")
    if dataclasses.is_dataclass(kind):
        return kind(**state)
    model: Any = object.__new__(kind)
    # A parameter added since the file was written takes its default.
    defaults = {
        parameter.name: parameter.default
        for parameter in inspect.signature(kind).parameters.values()
        if parameter.default is not parameter.empty
    }
    vars(model).update(defaults | state)
    return model
