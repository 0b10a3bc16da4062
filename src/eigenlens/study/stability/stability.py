"""How far the components would move in another sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.core.parameters import check_fraction, check_int
from eigenlens.core.typing import Data
from eigenlens.core.wording import component_names
from eigenlens.models.applied import feature_names
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe
from eigenlens.study.stability.bootstrap import Bootstrap
from eigenlens.study.stability.resamples import draw_resamples, fit_for_resampling, fit_notes

# Fewer resamples cannot estimate a spread.
_FEWEST_RESAMPLES = 3
# With fewer units than this, the notes warn that the intervals are rough.
_FEW_UNITS = 10
# A tie would turn an axis by up to 45°. One that stays within this angle has none.
_FIRM_DEG = 10


@dataclass(frozen=True, eq=False)
class Stability:
    """What resampling says about k components.

    Attributes
    ----------
    subspace_angle_deg : float
        The largest principal angle between the fitted subspace and a resample's; the median
        over the resamples. Near 0 is stable, near 90 is arbitrary.
    subspace_angle_high_deg : float
        The same angle in a bad resample: its ``level`` quantile.
    tied : list of (str, str)
        Neighbours whose variances cannot be told apart, such as ``("PC2", "PC3")``, including
        the last kept component and the first one left out. Read their plane, not each axis.
    boundary_gap : float
        ``1 − λ(k+1) / λ(k)``; NaN when no component is left out.
    axes : frame indexed by component
        ``angle_deg`` and ``angle_high_deg``, each axis's own median and ``level`` angle;
        ``gap``, the relative drop to the next variance; ``gap_p_value``, for the hypothesis that
        there is none; ``separated``, true when it is tied with neither neighbour.
    variances : frame indexed by component
        ``estimate``, the model's ``explained_variance_``; ``corrected``, without the inflation
        by sampling; ``low`` and ``high``. The interval surrounds ``corrected``, and on wide
        tables it can lie wholly below ``estimate``.
    loadings : frame with a row per component and feature, component by component
        ``component``, ``feature``, ``estimate`` (the model's ``loadings_``), ``low``, ``high``.
        Intervals hold for separated components only, and always include the estimate.
    preprocess : str
    level : float
    n_resamples, n_rows : int
        How many resamples were drawn, from how many rows.
    notes : list of str
        What was sampled or approximated.
    """

    subspace_angle_deg: float
    subspace_angle_high_deg: float
    tied: list[tuple[str, str]]
    boundary_gap: float
    axes: pd.DataFrame
    variances: pd.DataFrame
    loadings: pd.DataFrame
    preprocess: str
    level: float
    n_resamples: int
    n_rows: int
    notes: list[str]


def stability(
    X: Data,
    n_components: int,
    preprocess: str = "center",
    *,
    groups: Data | None = None,
    n_resamples: int | None = None,
    level: float = 0.95,
    model: Any = None,
    random_state: Any = 0,
) -> Stability:
    """Bootstrap the rows, learning the recipe and the components again each time.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
        NaN marks a missing cell.
    n_components : int
    preprocess : str
    groups : array or series of shape (n,), optional
        Rows with one label are drawn together, such as repeats of one subject. A series is
        joined to a frame by index. By default, replicates are detected and drawn together, and a
        time series is drawn in blocks.
    n_resamples : int, optional
        By default 200, and down to 60 on a large table.
    level : float
        The coverage of the intervals.
    model : fitted model, optional
        The fit of ``X`` with these settings, if it is at hand. On a large table, or with
        missing cells, that saves fitting it again.
    random_state : int or Generator

    Returns
    -------
    Stability

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> random = np.random.default_rng(0)
    >>> el.stability(random.normal(size=(300, 4)) * [9, 3, 3, 1], 3).tied
    [('PC2', 'PC3')]
    """
    recipe = Recipe.parse(preprocess)
    k = check_int("n_components", n_components, 1, min(open_source(X, recipe).shape))
    level = check_fraction("level", level)
    if n_resamples is not None:
        check_int("n_resamples", n_resamples, _FEWEST_RESAMPLES)
    fit = fit_for_resampling(X, k, str(recipe), model)
    dependence, (rows, width) = row_dependence(fit.source, groups), fit.source.shape
    codes = dependence.units(rows)
    drawn, units = draw_resamples(fit, k, codes, n_resamples, random_state), int(codes.max()) + 1
    bootstrap = Bootstrap(fit, k, drawn, grouped=units < rows)

    notes = [f"{dependence.description}."] if groups is None and dependence.description else []
    notes += fit_notes(fit) + bootstrap.refitter.row_notes + bootstrap.refitter.scale_notes
    if units < rows:
        whole = "blocks of consecutive ones" if dependence.lag else "whole groups"
        notes.append(f"Rows were resampled in {units:,} {whole}.")
    if units < _FEW_UNITS:
        notes.append(f"With only {units} independent units, the intervals are rough.")
    gaps, p_values = bootstrap.gaps()
    high = np.quantile(bootstrap.axis_deg, level, axis=0)
    # A few rows can leave a variance very uncertain while its axis stays put.
    tied = (p_values > (1 - level) / 2) & (high > _FIRM_DEG)
    names = pd.Index(component_names(k), name="component")
    axes = {
        "angle_deg": np.median(bootstrap.axis_deg, axis=0),
        "angle_high_deg": high,
        "gap": gaps,
        "gap_p_value": p_values,
        "separated": ~(tied | np.append(False, tied[:-1])),
    }
    cells = {"component": names.repeat(width), "feature": np.tile(feature_names(fit.model), k)}
    return Stability(
        subspace_angle_deg=float(np.median(bootstrap.subspace_deg)),
        subspace_angle_high_deg=float(np.quantile(bootstrap.subspace_deg, level)),
        tied=[(f"PC{j + 1}", f"PC{j + 2}") for j in np.flatnonzero(tied)],
        boundary_gap=float(gaps[-1]),
        axes=pd.DataFrame(axes, names),
        variances=pd.DataFrame(bootstrap.variance_intervals(level), names),
        loadings=pd.DataFrame(cells | bootstrap.loading_intervals(level)),
        preprocess=str(recipe),
        level=level,
        n_resamples=bootstrap.resamples,
        n_rows=len(drawn.rows),
        notes=notes,
    )
