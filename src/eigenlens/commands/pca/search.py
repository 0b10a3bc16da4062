"""``analyze`` on vectors for search: their recipe, the count by recall, and its report."""

from collections.abc import Callable
from dataclasses import replace

from eigenlens.commands.pca.request import Request
from eigenlens.commands.pca.result import Analysis
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted
from eigenlens.plot.chart import Axis, Chart, Line, Points, Rule
from eigenlens.report.content import Figure, Finding, Grid, Section
from eigenlens.study.recall import NeighbourRecall, are_unit_vectors, neighbour_recall

_USUAL_RECALL = 0.95


def with_search_recipe(request: Request) -> Request:
    """The request, if no recipe was given: one that keeps neighbours where those matter."""
    settings, table = request.settings, request.table
    if settings.method != "pca" or settings.adjust:
        return request
    if are_unit_vectors(request.values) and not request.values.isna().to_numpy().any():
        note = (
            "The rows have length 1, as embeddings do, so they were neither centred nor scaled, "
            "which keeps their cosines; see --preprocess."
        )
        settings, table = replace(settings, preprocess="uncentered"), table.noting(note)
    elif settings.recall is not None:
        settings = replace(settings, preprocess="center")
    return replace(request, settings=settings, table=table)


def run_for_search(request: Request, run: Callable[[Request], Analysis]) -> Analysis:
    """``run``, with the recall of neighbours if that was asked for or the rows are embeddings."""
    settings, values = request.settings, request.values
    if settings.recall is not None:
        found = neighbour_recall(values, settings.recall, preprocess=settings.preprocess)
        if found.k is None:
            raise InputError(
                f'under "{settings.preprocess}", even {found.curve.index[-1]:,} components give a '
                f"recall of {found.curve['recall'].iloc[-1]:.3f}, which does not assure "
                f"{settings.recall:g}; ask for less, or leave out --preprocess if you gave it"
            )
        chosen = replace(settings, n_components=found.k, recall=None)
        return _reporting(
            run(replace(request, settings=chosen, asked=settings)), found, settings.recall
        )
    analysis = run(request)
    if settings.method != "pca" or not are_unit_vectors(values):
        return analysis
    k = analysis.model.n_components_
    try:
        found = neighbour_recall(values, _USUAL_RECALL, n_components=k, preprocess=settings.recipe)
    except InputError as error:
        notes = [*analysis.notes, f"The recall of neighbours was left out: {error}."]
        return replace(analysis, report=replace(analysis.report, notes=notes))
    return _reporting(analysis, found, _USUAL_RECALL)


def _reporting(analysis: Analysis, found: NeighbourRecall, wanted: float) -> Analysis:
    report, curve = analysis.report, found.curve
    k = min(analysis.model.n_components_, curve.index[-1])
    recall, size = float(curve.at[k, "recall"]), int(curve.at[k, "bytes"])
    text = (
        f"A search in {counted(k, 'component')} ({size:,} bytes a row, of "
        f"{size // k * analysis.model.n_features_in_:,}) finds {recall:.1%} of each row's "
        f"{found.n_neighbours} nearest neighbours by {found.metric} distance."
    )
    advice = {}
    if found.k is not None and found.k != k:
        text += f" --recall {wanted:g} keeps {found.k:,}, the fewest that find {wanted:.0%}."
        advice = {"recall": wanted}
    summary = {"recall": recall, "recall_curve": curve.reset_index().to_dict("records")}
    return replace(
        analysis,
        report=replace(
            report,
            summary={**report.summary, **summary},
            findings=[Finding("recall", text, value=recall, advice=advice), *report.findings],
            leading=("recall", *report.leading),
            sections=lambda: [_section(found, wanted, k), *report.sections()],
        ),
    )


def _section(found: NeighbourRecall, wanted: float, k: int) -> Section:
    curve = found.curve.reset_index()
    recall, kept = curve["recall"].to_numpy(), (curve["k"] == k).to_numpy()

    def chart(column: str, title: str) -> Chart:
        x = curve[column].to_numpy()
        marks = [Line(x, recall), Points(x[kept], recall[kept]), Rule(y=wanted)]
        return Chart(marks, Axis(title, zero=True), Axis("Recall", percent=True), height=320)

    caption = (
        f"{found.n_queries:,} rows that took no part in the fit were looked up among "
        f"{found.n_rows:,} others. A larger collection can differ by a few points."
    )
    rows = list(curve[["k", "bytes", "recall"]].itertuples(index=False))
    blocks: list[Figure | Grid] = [
        Figure("recall", chart("k", "Components"), caption, wide=False),
        Figure(
            "recall-bytes",
            chart("bytes", "Bytes a row"),
            "The point marks this model. transform --dtype float16 stores two bytes a component.",
            wide=False,
        ),
        Grid(["Components", "Bytes", "Recall"], rows, formats={"Recall": ".1%"}),
    ]
    return Section("Neighbours kept", blocks)
