"""``analyze --method sparse``."""

import numpy as np
import pandas as pd

from eigenlens.commands.pca.describe import Fit, Request
from eigenlens.commands.pca.page.sections import MOST_LISTED
from eigenlens.core.wording import component_names, counted, listed
from eigenlens.models.pca import PCA
from eigenlens.models.sparse import SparsePCA
from eigenlens.plot import methods as plots
from eigenlens.report.content import Figure, Finding, Grid, Section
from eigenlens.selection.choose_k import choose_k

# Unless told, a typical column needs this correlation with a component to enter it.
_LEAST_CORRELATION = 0.3
_MOST_CHOSEN = 10
_MOST_DRAWN = 40


def run(request: Request) -> Fit:
    """Fit sparse components, and compare their variance with that of plain ones."""
    values, wanted = request.table.values, request.settings.n_components
    model = request.settings.configured(SparsePCA())
    notes = ["Variances are adjusted: each is what a component adds to the earlier ones."]
    if wanted is None:
        wanted = min(max(choose_k(values, request.settings.recipe, quick=True).k, 1), _MOST_CHOSEN)
        notes.append(f"k = {wanted} is what plain PCA finds above the noise, up to {_MOST_CHOSEN}.")
    plain = PCA(wanted, preprocess=request.settings.recipe).fit(values)
    if not request.settings.parameters.keys() & {"alpha", "n_nonzero"}:
        length = np.sqrt((len(values) - 1) * plain.total_variance_ / values.shape[1])
        model.set_params(alpha=float(_LEAST_CORRELATION * length))
        notes.append(
            f"alpha = {model.alpha:.4g} leaves out a typical column whose correlation with a "
            f"component is below {_LEAST_CORRELATION}; change it with --set alpha= or n_nonzero=."
        )
    model.set_params(n_components=plain.n_components_).fit(values)
    names = component_names(model.n_components_)
    weights = pd.DataFrame(model.components_.T, values.columns.rename("feature"), names)
    return Fit(
        model,
        model.transform(values),
        sections=lambda _: _sections(weights, model, plain),
        account=f"Of the {weights.size:,} weights, {np.count_nonzero(weights):,} were non-zero, "
        "and variances were adjusted for the correlation of the scores (Zou and others, 2006).",
        findings=_findings(weights, model, plain),
        notes=notes,
        summary={
            "n_nonzero": np.count_nonzero(model.components_, axis=1),
            "alpha": model.alpha if model.n_nonzero is None else None,
            "plain_explained_variance_ratio": plain.explained_variance_ratio_,
        },
        tables={"weights.csv": weights},
    )


def _findings(weights: pd.DataFrame, model: SparsePCA, plain: PCA) -> list[Finding]:
    used, share = weights != 0, float(model.explained_variance_ratio_.sum())
    text = (
        f"With {used.to_numpy().sum():,} of {counted(weights.size, 'weight')} non-zero, the sparse "
        f"components hold {share:.0%} of the variance; as many plain ones hold "
        f"{plain.explained_variance_ratio_.sum():.0%}."
    )
    findings = [Finding("sparse_share", text, value=share)]
    if len(empty := weights.columns[~used.any()]):
        text = f"The penalty left no column in {listed(empty)}; lower alpha, or k."
        findings.append(Finding("empty_components", text, "caution", len(empty)))
    return findings


def _sections(weights: pd.DataFrame, model: SparsePCA, plain: PCA) -> list[Section]:
    sizes = weights.abs().to_numpy()
    count = min(_MOST_DRAWN, sizes.any(axis=1).sum())
    drawn = np.argsort(-sizes.max(axis=1), kind="stable")[:count]
    shown = weights.iloc[drawn[np.argsort(sizes[drawn].argmax(axis=1), kind="stable")]]
    members = []
    for name, column in weights.iloc[:, :MOST_LISTED].items():
        order = column[column != 0].abs().sort_values(ascending=False, kind="stable")
        members.append((name, len(order), listed(order.index, 8)))
    shares = {"Sparse": model.explained_variance_ratio_, "Plain": plain.explained_variance_ratio_}
    bars = plots.share_bars(weights.columns, shares, "Share of the variance")
    blocks: list[Figure | Grid] = [
        Grid(["Component", "Columns", "Largest first"], members),
        Figure("sparse-variance", bars, "What sparsity costs.", wide=not len(shown)),
    ]
    if len(shown):
        chart = plots.cell_map(shown.to_numpy(), shown.index, shown.columns, "Weight")
        caption = f"The weights of up to {_MOST_DRAWN} columns in use. Blank is exactly zero."
        blocks.insert(1, Figure("sparse-weights", chart, caption, wide=False))
    return [Section("The columns in each component", blocks)]
