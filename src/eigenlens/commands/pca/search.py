"""``analyze`` on vectors for search: the count by recall, and its report."""

from dataclasses import replace

from eigenlens.commands.pca.describe import Request, analysis_of
from eigenlens.commands.pca.result import Analysis
from eigenlens.core.errors import InputError
from eigenlens.core.wording import counted
from eigenlens.plot.chart import Axis, Chart, Line, Points, Rule
from eigenlens.report.content import Figure, Finding, Grid, Section
from eigenlens.study.recall import NeighbourRecall, neighbour_recall

_USUAL_RECALL = 0.95


def search_analysis(request: Request) -> Analysis:
    """The analysis, with the recall of neighbours. That sets the count, if one was asked for."""
    settings, values = request.settings, request.table.values
    wanted = _USUAL_RECALL if settings.recall is None else settings.recall
    if settings.recall is None:
        analysis = analysis_of(request)
        k = analysis.model.n_components_
        try:
            found = neighbour_recall(values, wanted, n_components=k, preprocess=settings.recipe)
        except InputError as error:
            notes = [*analysis.notes, f"The recall of neighbours was left out: {error}."]
            return replace(analysis, report=replace(analysis.report, notes=notes))
    else:
        found = neighbour_recall(values, wanted, preprocess=settings.recipe)
        if found.k is None:
            raise InputError(
                f'under "{settings.recipe}", even {found.curve.index[-1]:,} components give a '
                f"recall of {found.curve['recall'].iloc[-1]:.3f}, which does not assure "
                f"{wanted:g}; ask for less, or leave out --preprocess if you gave it"
            )
        chosen = replace(settings, n_components=found.k, recall=None)
        analysis = analysis_of(replace(request, settings=chosen))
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
    # Any other recipe would change the neighbours.
    findings = [x for x in report.findings if x.topic != "scaling" and "preprocess" not in x.advice]
    summary = {"recall": recall, "recall_curve": curve.reset_index().to_dict("records")}
    return replace(
        analysis,
        report=replace(
            report,
            summary={**report.summary, **summary},
            findings=[Finding("recall", text, value=recall, advice=advice), *findings],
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
    stored = "The point marks this model. transform --dtype float16 stores two bytes a component."
    blocks: list[Figure | Grid] = [
        Figure("recall", chart("k", "Components"), caption, wide=False),
        Figure("recall-bytes", chart("bytes", "Bytes a row"), stored, wide=False),
        Grid(["Components", "Bytes", "Recall"], rows, formats={"Recall": ".1%"}),
    ]
    return Section("Neighbours kept", blocks)
