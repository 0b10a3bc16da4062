"""The three ways in which a fitted model leaves eigenlens."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from eigenlens.core.atomic import atomic_path
from eigenlens.core.parameters import check_choice
from eigenlens.export.stages import NotExportableError, Program, Stage

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline


class ExportMixin:
    """A subclass describes its methods in ``_stages``. ``_exported`` names the one to export.

    An export holds the recipe. It takes the columns in their training order, and complete rows.
    """

    #: A method, and what its result is called.
    _exported = "transform", "scores"

    def to_sklearn(self) -> "Pipeline":
        """A fitted pipeline of scikit-learn's own classes, for MLflow, skl2onnx or a pickle.

        It has this model's ``transform``; or a monitor's ``score_samples``, ``decision_function``
        and ``predict``. Do not fit it again.

        Returns
        -------
        sklearn.pipeline.Pipeline
        """
        from eigenlens.export.sklearn import sklearn_pipeline

        return sklearn_pipeline(self._program(self._exported[0]))

    def to_torch(self) -> Any:
        """A differentiable module that gives ``transform``'s result, or a monitor's score.

        Its numbers are buffers, so an optimiser leaves them alone. ``torch.save`` writes a file
        that loads without eigenlens.

        Returns
        -------
        torch.nn.Module
        """
        from eigenlens.export.torch import torch_module

        return torch_module(self._program(self._exported[0]))

    def to_onnx(self, path: str | os.PathLike[str] | None = None, *, dtype: str = "float32") -> Any:
        """An ONNX model from ``X`` to ``transform``'s result, or to a monitor's score.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to.
        dtype : "float32" or "float64"
            The type of the input and the result.

        Returns
        -------
        onnx.ModelProto
            Its metadata has the ``columns`` and a monitor's ``limit``, as JSON.
        """
        from eigenlens.export.onnx import onnx_model

        check_choice("dtype", dtype, ("float32", "float64"))
        model = onnx_model(self._program(self._exported[0]), dtype)
        if path is not None:
            with atomic_path(path) as temporary:
                temporary.write_bytes(model.SerializeToString())
        return model

    def _program(self: Any, method: str) -> Program:
        self._check_fitted()
        names = getattr(self, "feature_names_in_", None)
        matrix = getattr(self, "map_", getattr(self, "components_", None))
        return Program(
            self._stages(method),
            self.n_features_in_,
            self._exported[1],
            None if names is None else [str(name) for name in names],
            getattr(matrix, "dtype", None) != np.float32,
            getattr(self, "limit_", None),
        )

    def _stages(self, method: str) -> list[Stage]:
        """What ``method`` does to complete rows."""
        raise self._no_formula(method)

    def _no_formula(self, what: str) -> NotExportableError:
        return NotExportableError(
            f"{type(self).__name__} has no closed formula for {what}, so it cannot be exported; "
            "keep it with el.save, or fit a PCA"
        )
