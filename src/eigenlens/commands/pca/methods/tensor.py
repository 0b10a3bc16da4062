"""``analyze --method tensor``."""

import math

import numpy as np
import pandas as pd

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.core.wording import counted
from eigenlens.models.tensor import TensorPCA
from eigenlens.plot import methods as plots
from eigenlens.plot.pictures import gallery, in_grey
from eigenlens.report.content import Figure, Finding, Section

_MOST_DRAWN = 4


def run(request: Request) -> Fit:
    """Fit a subspace to each mode of a stack whose first axis counts samples."""
    stack, wanted = np.asarray(request.stack), request.settings.n_components
    model = request.settings.configured(TensorPCA() if wanted is None else TensorPCA(wanted))
    scores = model.fit_transform(stack)
    notes = [
        "The scores are the entries of each sample's core, by falling variance; core.csv says "
        "which factor of each mode they combine. loadings.csv holds those factors, as unit vectors."
    ]
    if "ranks" not in request.settings.parameters:
        by_share = isinstance(model.ranks, float)
        rule = f"{model.ranks:.0%} of the variance" if by_share else counted(model.ranks, "factor")
        notes.append(f"Each mode keeps {rule}; --set ranks=4,3 gives a rank for each.")
    if model.recipe_.scales:
        notes.append(
            "Each cell was scaled by itself, which bends the pattern along the modes; if the "
            "cells share a unit, use --preprocess center."
        )
    modes = [f"mode {number}" for number in range(1, len(model.ranks_) + 1)]
    places = np.transpose(np.unravel_index(model.core_order_, model.ranks_)) + 1
    names = pd.Index(model.get_feature_names_out(), name="component")
    return Fit(
        model,
        scores,
        loadings=pd.concat(map(_factor_table, modes, model.factors_)),
        sections=lambda _: [_factors(model, modes), *_example(model, stack)],
        account=f"Each sample was reduced to a core of {' x '.join(map(str, model.ranks_))} by an "
        "orthonormal factor matrix for each mode (Kolda and Bader, 2009).",
        findings=[_compression(model)],
        notes=notes,
        summary={"ranks": model.ranks_, "sample_shape": model.sample_shape_},
        tables={"core.csv": pd.DataFrame(places, names, modes)},
    )


def _factor_table(mode: str, factor: np.ndarray) -> pd.DataFrame:
    rank, size = factor.shape
    index = pd.Index([f"{mode}: {position}" for position in range(size)], name="feature")
    return pd.DataFrame(factor.T, index, [f"factor {number}" for number in range(1, rank + 1)])


def _compression(model: TensorPCA) -> Finding:
    share = float(model.explained_variance_ratio_.sum())
    shape, ranks = (" x ".join(map(str, sizes)) for sizes in (model.sample_shape_, model.ranks_))
    weights = counted(sum(factor.size for factor in model.factors_), "weight")
    text = (
        f"Cores of {ranks} hold {share:.1%} of the variance of the {shape} samples. The factors "
        f"have {weights}; one component of a plain PCA has {math.prod(model.sample_shape_):,}."
    )
    return Finding("tensor_share", text, value=share)


def _factors(model: TensorPCA, modes: list[str]) -> Section:
    figures = [
        Figure(mode.replace(" ", "-"), plots.factor_lines(factor[:_MOST_DRAWN], mode), wide=False)
        for mode, factor in zip(modes, model.factors_, strict=True)
    ]
    return Section("The leading factors of each mode", figures)


def _example(model: TensorPCA, stack: np.ndarray) -> list[Section]:
    if stack.ndim != 3:
        return []
    chosen = int(np.argsort(model.reconstruction_error(stack))[len(stack) // 2])
    sample = stack[chosen : chosen + 1]
    pictures = {f"Sample {chosen + 1}": sample[0], "Reconstruction": model.reconstruct(sample)[0]}
    chart, caption = gallery(in_grey(pictures)), "The sample with the median error."
    return [Section("A typical sample", [Figure("reconstruction", chart, caption)])]
