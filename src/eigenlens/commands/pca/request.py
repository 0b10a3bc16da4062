"""What a method is asked, and the one place where its results become an analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.commands.pca.overview import annotated, subtitle, variance_grid
from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.layout import (
    LEADING_TOPICS,
    Before,
    OwnSections,
    Page,
    page_sections,
    with_later_components,
)
from eigenlens.commands.pca.reproduce import Origin, reproduce_section
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.settings import Settings, read_options, with_options
from eigenlens.commands.pca.studies import Studies
from eigenlens.commands.transform import row_format
from eigenlens.core.typing import Array
from eigenlens.frames.table import Table
from eigenlens.io.tables.row_writer import RowFormat, stored_types
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.report.content import Finding, Report, Section


@dataclass(frozen=True, eq=False)
class Request:
    """A table and the settings.

    With a ``scan`` the table is a sample of its rows, and with a ``stack`` its unrolled samples.
    """

    table: Table
    settings: Settings
    origin: Origin | None
    scan: ScannedTable | None = None
    stack: Array | None = None
    #: The settings as the user gave them, if a method has used some of them up.
    asked: Settings | None = None
    before: Before | None = None

    @property
    def values(self) -> pd.DataFrame:
        """The measurements."""
        return self.table.values

    @property
    def labels(self) -> pd.DataFrame:
        """The other columns, and the metadata."""
        return self.table.labels

    @cached_property
    def options(self) -> dict[str, Any]:
        """The further parameters of the method's estimator."""
        return read_options(self.settings.options)

    def configured(self, model: Any) -> Any:
        """``model`` with this request's recipe and options."""
        return with_options(model.set_params(preprocess=self.settings.recipe), self.options)

    def analysis(
        self,
        model: Any,
        *,
        title: str,
        scores: pd.DataFrame,
        loadings: pd.DataFrame,
        variance: pd.DataFrame,
        associations: pd.DataFrame | None,
        findings: Sequence[Finding],
        notes: Sequence[str],
        summary: Mapping[str, Any],
        sections: OwnSections,
        methods: Sequence[str],
        outliers: Outliers | None = None,
        colours: pd.DataFrame | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        studies: Studies | None = None,
    ) -> Analysis:
        """A method's results, inside the report that all methods share.

        ``methods`` is the paragraph and then its references. ``colours`` replaces the labels on
        the page.
        """
        table, settings = self.table, self.asked or self.settings
        rows = len(scores) if self.scan is None else model.n_samples_
        shared = {
            "n_samples": rows,
            "n_features": table.values.shape[1],
            "features": list(table.values.columns),
            "labels": list(table.labels.columns),
            "preprocess": settings.preprocess,
            "method": settings.method,
            "n_components": model.n_components_,
            "explained_variance": variance["variance"].to_numpy(),
            "explained_variance_ratio": variance["share"].to_numpy(),
            "methods": methods[0],
            "associations": None if associations is None else associations.to_dict("records"),
        }
        tested = [] if associations is None else associations.attrs["notes"]

        def body() -> list[Section]:
            page = Page(
                model,
                settings,
                table.values,
                table.labels if colours is None else colours,
                scores,
                variance["share"].to_numpy(),
                loadings if self.stack is None else None,
                associations,
                outliers,
            )
            page = page if studies is None else with_later_components(page, studies)
            account = [methods[0], *filter(None, [" ".join(methods[1:])])]
            closing = Section("Methods", account), reproduce_section(self.origin, settings)
            return [*page_sections(page, sections, self.before), *closing]

        report = Report(
            title=f"{title} of {table.name}",
            subtitle=subtitle((rows, table.values.shape[1]), settings),
            summary={**shared, **summary},
            findings=findings,
            grids=[variance_grid(variance)],
            notes=[*table.notes, *dict.fromkeys([*notes, *tested])],
            sections=body,
            leading=LEADING_TOPICS,
        )
        whole = annotated(loadings, table)
        form = RowFormat()
        if table.vector is not None:
            types = stored_types(Path(self.origin.path)) if self.origin else {}
            form = row_format(table, types=types)
        return Analysis(
            model, scores, whole, variance, report, studies, tables or {}, self.scan, form
        )
