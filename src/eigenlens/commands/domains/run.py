"""From two tables to their gap, their alignment, and the report and files on both."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.adapt.aligner import Aligner
from eigenlens.adapt.covariance import METHODS, CovarianceAligner
from eigenlens.adapt.gap import DomainGap, domain_gap
from eigenlens.adapt.pair import in_domain
from eigenlens.adapt.subspace import SubspaceAligner
from eigenlens.adapt.trial import HoldOutEvaluation, StageResult, held_out_trial
from eigenlens.commands.domains.findings import aligner_notes, gap_findings, trial_findings
from eigenlens.commands.domains.page import gap_grids, sections, trial_grid
from eigenlens.commands.domains.verdict import class_labels, group_codes, with_verdict
from eigenlens.commands.transform import row_format
from eigenlens.core.errors import InputError, TooLargeError
from eigenlens.core.parameters import check_float
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.columns import match_table
from eigenlens.frames.table import Table, require_measurements
from eigenlens.io.models.file import save
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.io.tables.row_writer import row_blocks
from eigenlens.report.content import Report
from eigenlens.report.outputs import write_files
from eigenlens.stats.recipe import Recipe

# The summary has these of the gap's figures, and this many features; features.csv has them all.
_GAP_FIGURES = (
    *("n_components", "n_permutations", "block", "suggested_block", "p_value"),
    *("angles_deg", "baseline_angles_deg", "mean_angle_deg", "baseline_deg"),
    *("mean_shift", "covariance_distance", "frechet_distance"),
)
_SUMMARY_FEATURES = 20
_ALIGNER_FIGURES = {
    Aligner: ("extent", "covariance_share"),
    CovarianceAligner: ("source_shrinkage", "target_shrinkage"),
    SubspaceAligner: ("n_components",),
}


@dataclass
class Comparison:
    """What the command line's flags ask for. Bad ones are refused before any table is read."""

    components: float | None
    preprocess: str
    permutations: int
    block: Any
    groups: str | None
    method: str
    shrinkage: float | None

    def __post_init__(self) -> None:
        Recipe.parse(self.preprocess)
        self.method = self.method or ("auto" if self.shrinkage is None else "coral")
        if self.shrinkage is not None and self.method not in METHODS:
            raise InputError(f"--method {self.method} has no shrinkage; leave out --shrinkage")
        check_float("--shrinkage", self.shrinkage or 0, 0, 1)

    def aligner(self, method: str) -> Any:
        """A new aligner for ``--method``."""
        if method in METHODS:
            shrinkage = (
                "auto" if self.shrinkage is None or method != self.method else self.shrinkage
            )
            return CovarianceAligner(shrinkage, method=method, preprocess=self.preprocess)
        if method == "subspace":
            return SubspaceAligner(self.components, preprocess=self.preprocess)
        return Aligner(method, preprocess=self.preprocess)

    def gap(
        self, source: Table, target: Table, classes: Array | None = None, *, trial: bool = True
    ) -> tuple[pd.DataFrame, Report]:
        """Each feature's gap, and the report. The aligner is tried on held-out rows."""
        matched, report = self._introduced(source, target)
        groups = tuple(group_codes(table, self.groups) for table in (source, target))
        if self.groups is not None and all(each is None for each in groups):
            known = listed(dict.fromkeys([*source.labels, *target.labels])) or "there are none"
            raise InputError(f'--groups is "{self.groups}", a label of neither table ({known})')
        block = "auto" if self.block is None else self.block
        rows: dict[str, Any] = {"groups": groups if self.groups else None, "block": block}
        pair = source.values, matched
        gap = domain_gap(
            *pair, self.components, self.preprocess, n_permutations=self.permutations, **rows
        )
        notes = [
            *report.notes,
            f"The gap is measured after {gap.recipe}, learnt from both together.",
        ]
        if gap.block > 1:
            notes.append(
                "Neighbouring rows are alike, as in a time series or several views of one thing, "
                f"so they were permuted in blocks of {gap.block:,}; see --block and --groups."
            )
        if gap.n_groups:
            which = f'Rows with one "{self.groups}"' if self.groups else "Near-identical rows"
            notes.append(f"{which} were permuted together, in {gap.n_groups:,} sets.")
        findings, grids, tried = gap_findings(gap), gap_grids(gap), None
        if trial:
            try:
                aligner = self.aligner(self.method)
                tried = held_out_trial(aligner, *pair, gap.n_components, classes=classes, **rows)
            except (InputError, TooLargeError) as error:
                notes.append(f"The aligner was not tried on held-out rows: {error}.")
        # A map that is shaped for a classifier is not meant to make the domains look alike.
        if tried and (self.method != "discriminant" or classes is None):
            findings += trial_findings(tried, self.method)
            grids.append(trial_grid(tried))
        summary = {**report.summary, **_gap_summary(gap), "held_out": tried and _summary(tried)}
        report = replace(report, summary=summary, findings=findings, grids=grids, notes=notes)
        return gap.features, replace(report, sections=lambda: sections(gap, tried))

    def adapt(
        self, source: Table, target: Table, classes: str | None, *, measure: bool
    ) -> tuple[Any, Report]:
        """The aligner, fitted on all rows, and a report that says whether it helped."""
        matched, report = self._introduced(source, target)
        labels = class_labels(source, target, classes, self.groups)
        aligner = self.aligner(self.method).fit(source.values, labels.complete, target=matched)
        if measure:
            report = self.gap(source, target, labels.complete)[1]
            methods = "mean", "auto", "discriminant", *METHODS, self.method
            choices = {method: self.aligner(method) for method in methods}
            choices[self.method] = aligner
            report = with_verdict(report, source.values, matched, labels, choices, self.method)
        figures = {name: getattr(aligner, f"{name}_") for name in _ALIGNER_FIGURES[type(aligner)]}
        return aligner, replace(
            report,
            title=f"{source.name} adapted to {target.name}",
            summary={**report.summary, "aligner": figures},
            notes=[*report.notes, *labels.notes, *aligner_notes(aligner, source.values.columns)],
        )

    def _introduced(self, source: Table, target: Table) -> tuple[pd.DataFrame, Report]:
        """The target's values under the source's columns, and a report of what was read."""
        names = list(require_measurements(source).values.columns)
        with in_domain("target"):
            matched = match_table(target, names)
        notes = [f"Source: {x}" for x in source.notes] + [f"Target: {x}" for x in target.notes]
        if source.has_header != target.has_header:
            notes.append("Only one table names its columns, so they were matched by position.")
        elif unused := [name for name in target.values.columns if name not in matched.columns]:
            notes.append(f"Only in the target, so not used: {listed(unused)}.")
        summary = {
            "n_source": len(source.values),
            "n_target": len(matched),
            "n_features": len(names),
            "preprocess": self.preprocess,
            "method": self.method,
        }
        subtitle = (
            f"{counted(len(source.values), 'source row')}, {counted(len(matched), 'target row')}, "
            f'{counted(len(names), "column")}; preprocessed by "{Recipe.parse(self.preprocess)}"'
        )
        between = "two parts of" if source.name == target.name else f"{source.name} and"
        title = f"Domain gap between {between} {target.name}"
        return matched, Report(title, subtitle, summary, notes=notes)


def write_adapted(
    aligner: Any, source: Table, report: Report, out: Path, page: Path | None, model: Path | None
) -> None:
    """Write the source's rows in the target's units; and the page and the aligner, if wanted."""
    moved = aligner.transform(source.values)
    moved = aligner.to_target_units(moved) if isinstance(aligner, SubspaceAligner) else moved
    rows = pd.DataFrame(np.asarray(moved), source.values.index, source.values.columns, copy=False)

    def write_rows(temporary: Path) -> None:
        if out.suffix.lower() in (".csv", ""):
            write_csv(pd.concat([source.labels, rows], axis=1), temporary)
            return
        with row_blocks(temporary, row_format(source)) as write:
            write(rows, source.labels)

    def write_report(temporary: Path) -> None:
        from eigenlens.report.page import write_page

        write_page(report, temporary)

    write_files({out: write_rows, page: write_report, model: partial(save, aligner)})


def _gap_summary(gap: DomainGap) -> dict[str, Any]:
    return {name: getattr(gap, name) for name in _GAP_FIGURES} | {
        "measures": gap.measures.to_dict("index"),
        "features": gap.features.head(_SUMMARY_FEATURES).reset_index().to_dict("records"),
    }


def _summary(trial: HoldOutEvaluation) -> dict[str, Any]:
    def figures(stage: StageResult) -> dict[str, Any]:
        return {**stage.gap.measures["value"].to_dict(), "classifier_accuracy": stage.accuracy}

    return {
        "n_source": len(trial.before.rows),
        "n_target": len(trial.target),
        "before": figures(trial.before),
        "after": figures(trial.after),
        "baseline": {**trial.after.gap.measures["baseline"].to_dict(), "classifier_accuracy": 0.5},
        "chance_limit": trial.chance_limit,
    }
