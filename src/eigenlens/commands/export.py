"""Writing a saved model for ONNX Runtime, PyTorch or scikit-learn."""

import pickle
from pathlib import Path

from eigenlens.core.atomic import atomic_path
from eigenlens.core.errors import InputError, require
from eigenlens.core.wording import counted
from eigenlens.io.models.file import load
from eigenlens.report.content import Report

_TORCH = "PyTorch", "Load it with torch.load(path, weights_only=False)."
_SKLEARN = "scikit-learn", "Load it with pickle.load, under the same version of scikit-learn."
_FORMATS = {
    ".onnx": ("ONNX", 'Its input is "X".'),
    ".pt": _TORCH,
    ".pth": _TORCH,
    ".pkl": _SKLEARN,
    ".joblib": _SKLEARN,
}


def export_model(path: Path, out: Path, dtype: str | None) -> Report:
    """The suffix of ``out`` chooses the format."""
    if out.suffix.lower() not in _FORMATS:
        raise InputError(f"--out is {out}; end the name in .onnx, .pt or .pkl")
    target, use = _FORMATS[out.suffix.lower()]
    if dtype is not None and target != "ONNX":
        raise InputError(f"a {target} export follows the type of its input; leave out --dtype")
    model = load(path)
    if not hasattr(model, "to_onnx"):
        raise InputError(
            f"{path.name} holds an {type(model).__name__}, which cannot be exported whole; in "
            "Python, export its aligner_ and its estimator_"
        )
    if target == "ONNX":
        model.to_onnx(out, dtype=dtype or "float32")
    else:
        with atomic_path(out) as temporary, temporary.open("wb") as file:
            if target == "PyTorch":
                require("torch", "torch").save(model.to_torch(), file)
            else:
                pickle.dump(model.to_sklearn(), file)
    names, limit = getattr(model, "feature_names_in_", None), getattr(model, "limit_", None)
    summary = {
        "model": type(model).__name__,
        "format": target,
        "n_features": model.n_features_in_,
        "features": None if names is None else list(names),
        "preprocess": str(model.recipe_),
        "limit": limit,
    }
    notes = [use, "It takes complete rows, with the columns in the order of the training table."]
    if limit is not None:
        notes.append(f"A row alarms when its score is above {limit:.6g}.")
    subtitle = f'{counted(model.n_features_in_, "column")}; preprocessed by "{model.recipe_}"'
    return Report(f"{type(model).__name__} for {target}", subtitle, summary, notes=notes)
