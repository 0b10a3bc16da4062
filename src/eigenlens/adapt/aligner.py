"""The default aligner: it moves the source only as far as the evidence supports."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from eigenlens.adapt.base import AffineAligner
from eigenlens.adapt.evidence import Move, supported_move
from eigenlens.adapt.linear_map import LinearMap
from eigenlens.adapt.pair import about_own_mean, learn_together, mean_shift
from eigenlens.core.devices import to_host
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_choice
from eigenlens.core.saving import saves
from eigenlens.core.typing import Array, Data
from eigenlens.solvers.decompose import decompose
from eigenlens.sources.learning import open_training
from eigenlens.sources.sampling import random_positions, take
from eigenlens.sources.source import Source
from eigenlens.stats.recipe import Recipe

# The map is learnt from this many cells of each domain, and from at least this many rows.
_SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 2**24, 200
# It acts on this many components of both domains. All other directions share one gain.
_COMPONENTS = 256
# A row this many times as far from the median as most is a glitch, and would rule the moments.
_GLITCH = 20
#: Labels with fewer rows to a class, on average, are taken for measurements and not used.
ROWS_PER_CLASS = 3


@dataclass(eq=False, repr=False)
class Aligner(AffineAligner):
    """Moves source rows towards the target's, only as far as the evidence supports.

    The steps are nothing, the mean, a share of the optimal transport to the target's covariance
    and, given the source's classes, each class towards its own rows in the target. One is taken if
    the samples differ beyond chance, and if held-out target rows then lie no further from the
    source. Other shares of the classes, or of the source's clusters, are not taken for a shift.
    The result is always one affine map.

    Parameters
    ----------
    extent : "auto", "mean" or "discriminant"
        ``"mean"`` moves the mean and nothing else, whatever the evidence. ``"discriminant"`` may
        go a step further than ``"auto"``, and halve the variation that does not tell the classes
        apart. Such rows train a better classifier, but no longer look like the target's.
    preprocess : str
        A recipe, as for ``PCA``, which both domains share. Its scaling sets the units in which
        distances are measured; use ``"standardize"`` if the columns differ in units.

    Attributes
    ----------
    extent_ : "nothing", "mean", "covariance", "classes" or "discriminant"
        The furthest step taken.
    covariance_share_ : float
        How much of the way to the target's covariance was gone, from 0 to 1.
    class_shares_ : array or None
        The target's estimated class shares, in sorted order, if they differ from the source's.
    coefficients_, intercept_ : arrays of shape (p, p) and (p,)
        The map as ``X @ coefficients_.T + intercept_``, for rows that have had the recipe's steps.

    See Also
    --------
    CovarianceAligner : Always matches the mean and the whole covariance.

    Examples
    --------
    >>> import numpy as np
    >>> import eigenlens as el
    >>> source, more = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> [el.Aligner().fit(source, target=x).extent_ for x in (more, more + 2, 3 * more)]
    ['nothing', 'mean', 'covariance']
    """

    saved = saves("destination_", "extent_", "covariance_share_", "class_shares_")

    extent: str = "auto"
    _: KW_ONLY
    preprocess: str = "center"

    def _align(self, source: Source, target: Source, y: Data) -> tuple[Recipe, Recipe]:
        check_choice("extent", self.extent, ("auto", "mean", "discriminant"))
        precision = np.result_type(source.precision, target.precision)
        source, target = _in_shared_units(source, target)
        # From here on, the origin is the source's mean.
        start, shift = source.recipe.columns, mean_shift(source, target) / source.unit
        move, basis = Move("mean", np.eye(0), np.zeros(0)), np.zeros((0, source.width))
        if self.extent != "mean":
            (rows, positions), (others, _) = (_sample(x, source.unit) for x in (source, target))
            others += shift
            labels = _class_codes(y, source.shape[0], positions)
            move, basis, shift = _learnt(rows, others, labels, self.extent == "discriminant")
        if move.extent in ("nothing", "mean"):
            basis, move = basis[:0], replace(move, matrix=np.eye(0))
        self.map_ = LinearMap.on_span(basis, move.matrix, move.gain).astype(precision)
        self.destination_ = start.center + shift * source.unit * start.scale
        self.extent_, self.covariance_share_ = move.extent, move.share
        self.class_shares_ = move.class_shares
        return source.recipe, target.recipe

    def _destination(self) -> Array:
        return self.destination_


def _learnt(
    rows: Array, others: Array, labels: Array | None, discriminant: bool
) -> tuple[Move, Array, Array]:
    """The move, the components that it acts on, and where it takes the origin."""
    pooled = open_training(np.vstack([rows, others]), Recipe())
    spectrum = decompose(pooled, min(_COMPONENTS, *pooled.shape))
    basis = spectrum.components[: max(spectrum.rank, 1)]
    source, target = rows @ basis.T, others @ basis.T
    ratio = 1.0
    if spectrum.rank == _COMPONENTS < min(pooled.shape) - 1:
        before, after = (
            x.var(0).sum() - y.var(0).sum() for x, y in ((rows, source), (others, target))
        )
        ratio = float(np.sqrt(after / before)) if min(before, after) > 0 else 1.0
    move = supported_move(source, target, labels, ratio, discriminant)
    rest = (others.mean(axis=0) - move.gain * rows.mean(axis=0)) * (move.extent != "nothing")
    return move, basis, rest + (move.offset - basis @ rest) @ basis


def _in_shared_units(source: Source, target: Source) -> tuple[Source, Source]:
    """Each domain about its own mean. The shift between them does not count towards the scale."""
    shared = learn_together(source, target)
    pair = [about_own_mean(domain, shared) for domain in (source, target)]
    columns, (first, second) = shared.columns, (x.recipe.columns for x in pair)
    within = np.hypot(first.spread, second.spread) / np.sqrt(2)
    flat = first.constant & second.constant
    ratio = np.divide(within, columns.spread, out=np.ones(len(flat)), where=~flat)
    scale = columns.scale * ratio**shared.scale_power
    source, target = (
        x.with_(recipe=replace(shared, learnt=replace(own, scale=scale, inverse_scale=1 / scale)))
        for x, own in zip(pair, (first, second), strict=True)
    )
    return source, target


def _sample(domain: Source, unit: float) -> tuple[Array, Array]:
    """Some preprocessed rows in random order, without glitches, and their positions."""
    count = max(_SAMPLE_CELLS // domain.width, _LEAST_SAMPLE_ROWS)
    positions = random_positions(domain.shape[0], count)
    rows = take(domain, positions, lambda tile: domain.preprocess(tile) / unit)
    order = np.random.default_rng(0).permutation(len(rows))
    radii = np.linalg.norm(rows - np.median(rows[order[:_LEAST_SAMPLE_ROWS]], axis=0), axis=1)
    order = order[radii[order] <= (_GLITCH * np.quantile(radii, 0.75) or np.inf)]
    return rows[order], positions[order]


def _class_codes(y: Data, rows: int, positions: Array) -> Array | None:
    """A code for the class of each sampled row; None unless ``y`` names classes."""
    if y is None:
        return None
    labels = np.asarray(to_host(y))
    if len(labels) != rows:
        raise InputError(f"y has {len(labels):,} labels for {rows:,} source rows; give one to each")
    if labels.size != rows:
        return None
    codes, classes = pd.factorize(labels.ravel()[positions], sort=True)
    if (codes < 0).any():
        raise InputError("y has missing labels; drop those source rows, or leave out y")
    return codes if 2 <= len(classes) <= len(codes) / ROWS_PER_CLASS else None
