"""What every estimator does about tensors and batches, around its own methods.

A tensor gives a tensor, through which gradients flow. An iterable of batches is read as one table.
"""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from sklearn import get_config

from eigenlens.core.devices import device_library, to_device, to_host
from eigenlens.core.errors import warn
from eigenlens.export.stages import NotExportableError
from eigenlens.sources.containers.batches import gathered, is_batches

#: The methods that give a row for each row, and those that give a number.
_ROWS = (
    *("transform", "fit_transform", "inverse_transform", "transform_target", "to_target_units"),
    *("reconstruct", "residuals", "impute", "cores"),
)
_NUMBERS = (
    "reconstruction_error",
    "score_samples",
    "decision_function",
    "predict",
    "is_outlier",
    "distances",
)
_NO_GRADIENT = ("predict", "is_outlier")


class TensorMixin:
    """Wraps the methods of each subclass, as scikit-learn does for ``set_output``."""

    #: The axes of a sample beyond which a list of arrays holds batches, not samples.
    _sample_axes: float = 1
    #: Whether ``fit`` reads batches one at a time by itself.
    _fits_batches = False

    def __init_subclass__(cls, **options: Any) -> None:
        for name in {"fit", *_ROWS, *_NUMBERS} & vars(cls).keys():
            if callable(method := vars(cls)[name]):
                setattr(cls, name, _taking_tensors(method, name))
        super().__init_subclass__(**options)


def _taking_tensors(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def wrapped(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if type(X) is np.ndarray:
            return method(self, X, *args, **options)
        if not (name == "fit" and self._fits_batches) and is_batches(X, self._sample_axes):
            X = gathered(X)
        if isinstance(X, list) and X and device_library(X[0]) == "torch":
            X = sys.modules["torch"].stack(X)
        if name == "fit" or device_library(X) != "torch":
            return method(self, X, *args, **options)
        result = method(self, X.detach(), *args, **options)
        if name in ("transform", "fit_transform") and _gives_frames(self):
            result = to_host(result)
        else:
            result = like_tensor(result, X, name in _ROWS)
        if not is_tracked(X) or name in _NO_GRADIENT:
            return result
        return _with_gradient(self, name.removeprefix("fit_"), X, result, bool(args or options))

    return wrapped


def like_tensor(result: Any, like: Any, narrow: bool = True) -> Any:
    """Numbers as a tensor on the device of ``like``; if ``narrow``, in its float type."""
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        single = like.device.type == "mps" and result.dtype == np.float64
        result = to_device(result.astype(np.float32) if single else result, like)
    if narrow and device_library(result) and like.is_floating_point():
        return result.to(like.dtype)
    return result


def _gives_frames(model: Any) -> bool:
    # scikit-learn has no public way to ask what set_output chose.
    chosen = getattr(model, "_sklearn_output_config", {})
    return bool(chosen.get("transform", get_config()["transform_output"]) != "default")


def is_tracked(tensor: Any) -> bool:
    """Whether PyTorch is recording what is done to it."""
    return bool(tensor.requires_grad and sys.modules["torch"].is_grad_enabled())


def warn_no_gradient(method: str, reason: str) -> None:
    """Say that a result is cut off from its input."""
    warn(
        f"no gradient flows through {method}, so what made this tensor will not train: {reason}. "
        "Pass X.detach() if that is meant"
    )


def _with_gradient(model: Any, name: str, X: Any, result: Any, more: bool) -> Any:
    """The plain method has checked the rows and given the values. The formula adds the gradient."""
    from eigenlens.export.torch import run_on_tensor

    try:
        if not device_library(result):
            raise NotExportableError("the result is no tensor")
        if more and name != "transform":
            raise NotExportableError("it was given further arguments")
        formula = run_on_tensor(model._program(name), X.flatten(1))
        if not formula.isfinite().all():
            raise NotExportableError("some rows have missing cells")
    except NotExportableError as error:
        reason = str(error).partition(", so ")[0].partition("; ")[0]
        warn_no_gradient(f"{type(model).__name__}.{name}", reason)
        return result
    return result + (formula - formula.detach()).reshape(result.shape).to(result.dtype)
