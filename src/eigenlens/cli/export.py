"""``eigenlens export``."""

from pathlib import Path
from typing import Literal

from eigenlens.cli.output import JsonFlag, protect_inputs, show


def export(
    model: Path,
    /,
    *,
    out: Path,
    dtype: Literal["float32", "float64"] | None = None,
    json: JsonFlag = False,
) -> None:
    """Write a saved model, with its recipe, in a form that runs without eigenlens.

    Parameters
    ----------
    model
        A model file: a linear model, a whitener, an aligner or a monitor.
    out
        The file to write: .onnx, .pt for PyTorch, or .pkl for a pickled scikit-learn pipeline.
    dtype
        The type of an ONNX model's input and result. By default float32.
    """
    from eigenlens.commands.export import export_model

    protect_inputs([out], model)
    show(export_model(model, out, dtype), json, [out])
