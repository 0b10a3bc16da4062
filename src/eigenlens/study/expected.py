"""A complete stand-in for a table with missing cells, of which a right model is the plain PCA."""

import numpy as np

from eigenlens.core.memory import require_memory
from eigenlens.core.typing import Array, Tile
from eigenlens.models.applied import AppliedModel
from eigenlens.stats.ppca import ObservedCells

# EM stops short of its fixed point, by far less than this.
_EM_TOLERANCE = 0.01
# The expected covariance is formed up to this many columns and multiplications.
_MOST_COLUMNS, _MOST_WORK = 1000, 3e10


def expected_table(fit: AppliedModel) -> tuple[Array, float, str]:
    """Preprocessed, centred rows; the relative error to allow on them; and a note."""
    source = fit.source
    rows, width = source.shape
    if width <= _MOST_COLUMNS and rows * width**2 * (fit.model.n_components_ + 1) <= _MOST_WORK:
        variances, axes = np.linalg.eigh(_expected_scatter(fit) / (rows - 1))
        root = (axes * np.sqrt(np.maximum(variances, 0) * width)).T * source.unit
        note = "Cells are missing, so the views are of the covariance that the model expects."
        # With one more row, the divisor of a variance is the number of columns.
        return np.vstack([root, np.zeros(width)]), _EM_TOLERANCE, note
    require_memory(8 * rows * width, f"filling {rows:,} x {width:,} cells", "check fewer columns")
    n_missing = source.reduce_tiles(
        lambda tile, _: np.isnan(source.preprocess(tile)).sum(), fit.tile_size
    )
    table = source.map(
        lambda tile, _: fit.filled(source.preprocess(tile)), (width,), float, fit.tile_size
    )
    share = float(n_missing) / table.size
    note = f"The missing cells ({share:.1%}) were filled in, so the views hold only roughly."
    return table, max(share, _EM_TOLERANCE), note


def _expected_scatter(fit: AppliedModel) -> Array:
    """The scatter of the imputed rows, plus the conditional covariance of the missing cells."""
    source, latent, unit = fit.source, fit.latent, fit.source.unit
    rows, width = source.shape

    def scatter(tile: Tile, _: slice) -> Array:
        cells = ObservedCells.of(source.preprocess(tile) / unit)
        posterior, missing = latent.infer(cells), 1 - cells.observed
        filled = cells.values + missing * latent.fitted(posterior.means)
        roots = np.linalg.cholesky(posterior.covariances.transpose(2, 0, 1)).mT
        uncertainty = roots.reshape(-1, len(latent.weights)) @ latent.weights
        uncertainty = (uncertainty.reshape(len(missing), -1, width) * missing[:, None]).reshape(
            -1, width
        )
        conditional = uncertainty.T @ uncertainty + np.diag(latent.noise * missing.sum(axis=0))
        # The model's variances divide by n − 1, and the likelihood's by n.
        return np.asarray(filled.T @ filled + conditional * (1 - 1 / rows))

    return source.reduce_tiles(scatter, fit.tile_size)
