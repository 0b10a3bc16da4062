"""How far the components would move in another sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from eigenlens.core.errors import InputError
from eigenlens.core.linalg import safe_divide
from eigenlens.core.parameters import check_fraction, check_int
from eigenlens.core.typing import Array, Data
from eigenlens.core.wording import component_names
from eigenlens.models.applied import AppliedModel, feature_names
from eigenlens.sources.dependence import row_dependence
from eigenlens.sources.open import open_source
from eigenlens.stats.recipe import Recipe
from eigenlens.study.stability.bootstrap import Bootstrap, bootstrap
from eigenlens.study.stability.prepare import fit_for_resampling

# Fewer resamples cannot estimate a spread.
_FEWEST_RESAMPLES = 3
# A variance's error rests on fourth moments, so seven Gaussian units give one degree of freedom.
# In a tiny sample their size is bounded, and so is that loss.
_UNITS_PER_DOF, _LEAST_DOF = 7, 5
# Dividing n Gaussian values by their own IQR inflates their variance by about this over n: the
# IQR is noisy and a little too small. The bootstrap sees only a part of that.
_IQR_INFLATION = 5
# A tie would turn an axis by up to 45°. One that stays within this angle has none.
_FIRM_DEG = 10
# Set by simulation, for 90% coverage under Student's t with 3 degrees of freedom.
_KURTOSIS_POWER, _MOST_WIDENING = 0.75, 3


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
    given = None if model is None else _given(model, X, k, recipe)
    fit = fit_for_resampling(X, k, preprocess, given)
    dependence = row_dependence(fit.source, groups)
    errors = bootstrap(fit, k, dependence.units(fit.source.shape[0]), n_resamples, random_state)
    axes, tied = _axes(errors, level)
    inflation, shrinkage = np.transpose([errors.spectrum.of_component(j) for j in range(k)])
    margins = _critical_value(errors, errors.units - 1, level) * errors.loading_errors
    return Stability(
        subspace_angle_deg=float(np.median(errors.subspace_angles_deg)),
        subspace_angle_high_deg=float(np.quantile(errors.subspace_angles_deg, level)),
        tied=tied,
        boundary_gap=float(axes["gap"].iloc[-1]),
        axes=axes,
        variances=_variances(fit, errors, inflation, shrinkage, level).set_axis(axes.index),
        loadings=_loadings(fit, margins, shrinkage),
        preprocess=str(recipe),
        level=level,
        n_resamples=len(errors.subspace_angles_deg),
        n_rows=errors.rows,
        notes=[f"{dependence.description}.", *errors.notes]
        if dependence.description
        else errors.notes,
    )


def _given(model: Any, X: Data, k: int, recipe: Recipe) -> AppliedModel:
    fit = AppliedModel.of(model, X)
    if model.n_components_ < k or str(model.recipe_) != str(recipe):
        raise InputError(
            f'the model has {model.n_components_} components and the recipe "{model.recipe_}", '
            f'not {k} and "{recipe}"; pass its own n_components and preprocess'
        )
    return fit


def _critical_value(errors: Bootstrap, dof: float, level: float) -> float:
    """Student's t, because an error is itself estimated: from the units, by the resamples."""
    combined = 1 / (1 / dof + 1 / len(errors.subspace_angles_deg))
    return float(special.stdtrit(combined, (1 + level) / 2))


def _axes(errors: Bootstrap, level: float) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    k = errors.axis_angles_deg.shape[1]
    names = component_names(k + 1)
    high = np.quantile(errors.axis_angles_deg, level, axis=0)
    # A few rows can leave a variance very uncertain while its axis stays put.
    tied = (errors.gap_p_values > (1 - level) / 2) & (high > _FIRM_DEG)
    axes = pd.DataFrame(
        {
            "angle_deg": np.median(errors.axis_angles_deg, axis=0),
            "angle_high_deg": high,
            "gap": errors.gaps,
            "gap_p_value": errors.gap_p_values,
            "separated": ~(tied | np.append(False, tied[:-1])),
        },
        pd.Index(names[:k], name="component"),
    )
    return axes, [(names[j], names[j + 1]) for j in np.flatnonzero(tied)]


def _variances(
    fit: AppliedModel, resampled: Bootstrap, inflation: Array, shrinkage: Array, level: float
) -> pd.DataFrame:
    estimate = fit.model.explained_variance_[: len(inflation)]
    by_scale = (
        1 + _IQR_INFLATION / resampled.spectrum.rows if fit.source.recipe.scaling == "iqr" else 1
    )
    corrected = estimate / (inflation * by_scale)
    dof = max(resampled.units / _UNITS_PER_DOF, min(resampled.units - 1, _LEAST_DOF))
    # The correction for noisy scales is rough, so its size counts as one more error.
    errors = np.hypot(resampled.log_variance_errors / shrinkage, np.log(by_scale))
    factor = np.exp(_critical_value(resampled, dof, level) * errors)
    # A variance's upper bound never exceeds that of the component before it.
    widening = _tail_widening(fit, len(estimate))
    high = np.minimum.accumulate(corrected * factor**widening)
    # Nor does it exceed the total, whose error is no larger than the first variance's.
    total = fit.model.total_variance_
    if fit.source.recipe.scaling != "standardize":
        # The total is a mean of squares, so its standard error is at most itself.
        first = widening * min(resampled.log_variance_errors[0], 1.0)
        total *= np.exp(_critical_value(resampled, dof, level) * first)
    high = np.minimum(high, total)
    high = np.maximum(high, corrected)
    interval = {"low": corrected / factor, "high": high}
    return pd.DataFrame({"estimate": estimate, "corrected": corrected, **interval})


def _tail_widening(fit: AppliedModel, k: int) -> float:
    """Under heavy tails most samples lack the extremes that make the variance.

    The bootstrap cannot see those, so upper limits are widened by the scores' kurtosis.
    """
    scores = fit.scores(k).astype(float)
    squares = np.square(safe_divide(scores, np.abs(scores).max(axis=0)))
    kurtosis = safe_divide(np.mean(squares**2, axis=0), np.mean(squares, axis=0) ** 2).mean()
    return float(np.clip((kurtosis / 3) ** _KURTOSIS_POWER, 1, _MOST_WIDENING))


def _loadings(fit: AppliedModel, margins: Array, shrinkage: Array) -> pd.DataFrame:
    k, width = margins.shape
    estimate = fit.model.loadings_[:k]
    # The loadings of standardised columns are correlations.
    bound = 1.0 if fit.source.recipe.scaling == "standardize" else np.inf
    low, high = (
        np.clip((estimate + sign * margins) / shrinkage[:, None], -bound, bound) for sign in (-1, 1)
    )
    return pd.DataFrame(
        {
            "component": np.repeat(np.array(component_names(k), object), width),
            "feature": np.tile(feature_names(fit.model), k),
            "estimate": estimate.ravel(),
            "low": np.minimum(low, estimate).ravel(),
            "high": np.maximum(high, estimate).ravel(),
        }
    )
