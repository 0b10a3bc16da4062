"""From two tables to their gap, their alignment, and the report and files on both."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.adapt.aligner import Aligner
from eigenlens.adapt.covariance import METHODS, CovarianceAligner
from eigenlens.adapt.gap import PERMUTATIONS, DomainGap, domain_gap
from eigenlens.adapt.pair import in_domain
from eigenlens.adapt.subspace import SubspaceAligner
from eigenlens.adapt.trial import HoldOutEvaluation, StageResult, held_out_trial
from eigenlens.commands.domains.findings import extent_notes, gap_findings, trial_findings
from eigenlens.commands.domains.labels import class_labels, group_labels
from eigenlens.commands.domains.page import GAP_GRIDS, grids, sections
from eigenlens.commands.domains.verdict import Verdict, judge
from eigenlens.commands.transform import row_format
from eigenlens.core.errors import InputError, TooLargeError
from eigenlens.core.parameters import check_float
from eigenlens.core.typing import Array
from eigenlens.core.wording import counted, listed
from eigenlens.frames.columns import match_table
from eigenlens.frames.table import Table, require_measurements
from eigenlens.io.models.file import save
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.io.tables.row_writer import RowFormat, check_row_file, row_blocks
from eigenlens.report.content import Report
from eigenlens.report.outputs import REPORT_FILES, write_files, writing_results
from eigenlens.report.page import write_page
from eigenlens.stats.recipe import Recipe
from eigenlens.stats.row_steps import ROW_STEPS

# The summary lists this many features; features.csv has them all.
_SUMMARY_FEATURES = 20
GAP_FILES = (*REPORT_FILES, "features.csv")


@dataclass(frozen=True, eq=False)
class Comparison:
    """The gap between two tables, and the report on it."""

    gap: DomainGap
    report: Report


@dataclass(frozen=True, eq=False)
class Adaptation:
    """The fitted aligner, the source's rows in the target's units, their labels, and the report."""

    aligner: Any
    rows: pd.DataFrame
    labels: pd.DataFrame
    report: Report
    form: RowFormat


@dataclass(frozen=True)
class GapOptions:
    """How the gap is measured. ``groups`` names a label."""

    k: float | None = None
    permutations: int = PERMUTATIONS
    block: float | None = None
    groups: str | None = None


def make_aligner(
    method: str | None, preprocess: str, k: float | None = None, shrinkage: float | None = None
) -> Any:
    """The aligner that the command line's flags describe."""
    Recipe.parse(preprocess)
    method = method or ("auto" if shrinkage is None else "coral")
    if method in METHODS:
        chosen = "auto" if shrinkage is None else check_float("--shrinkage", shrinkage, 0, 1)
        return CovarianceAligner(chosen, method=method, preprocess=preprocess)
    if shrinkage is not None:
        raise InputError(f"--method {method} has no shrinkage; leave out --shrinkage")
    if method == "subspace":
        return SubspaceAligner(k, preprocess=preprocess)
    return Aligner(method, preprocess=preprocess)


def compare_tables(
    source: Table,
    target: Table,
    aligner: Any,
    options: GapOptions,
    *,
    classes: Array | None = None,
    trial: bool = True,
) -> Comparison:
    """Measure the gap under the aligner's recipe, and try the aligner on held-out rows."""
    matched, report = _introduced(source, target, aligner)
    dependence: dict[str, Any] = {
        "groups": group_labels(source, target, options.groups),
        "block": "auto" if options.block is None else options.block,
    }
    gap = domain_gap(
        source.values,
        matched,
        options.k,
        preprocess=aligner.preprocess,
        n_permutations=options.permutations,
        **dependence,
    )
    notes = [*report.notes, f"The gap is measured after {gap.recipe}, learnt from both together."]
    if gap.block > 1:
        notes.append(
            "Neighbouring rows are alike, as in a time series or several views of one thing, so "
            f"they were permuted in blocks of {gap.block:,}; see --block and --groups."
        )
    if gap.n_groups:
        which = f'Rows with one "{options.groups}"' if options.groups else "Near-identical rows"
        notes.append(f"{which} were permuted together, in {gap.n_groups:,} sets.")
    tried = None
    if trial:
        try:
            tried = held_out_trial(
                aligner, source.values, matched, gap.n_components, classes=classes, **dependence
            )
        except (InputError, TooLargeError) as error:
            notes.append(f"The aligner was not tried on held-out rows: {error}.")
    # A map that is shaped for a classifier is not meant to make the domains look alike.
    shown = None if getattr(aligner, "extent_", None) == "classes" else tried
    report = replace(
        report,
        summary={**report.summary, **_gap_summary(gap), "held_out": _trial_summary(tried)},
        findings=[*gap_findings(gap), *(trial_findings(shown, _method(aligner)) if shown else ())],
        grids=grids(gap, shown),
        notes=notes,
        sections=lambda: sections(gap, tried),
    )
    return Comparison(gap, report)


def adapt_tables(
    source: Table,
    target: Table,
    aligner: Any,
    options: GapOptions,
    *,
    classes: str | None = None,
    measure: bool = True,
) -> Adaptation:
    """Fit the aligner on all rows and move the source. The report says whether that helped."""
    matched, report = _introduced(source, target, aligner)
    labels = class_labels(source, target, classes, options.groups)
    complete = labels.source if labels.source is not None and labels.source.min() >= 0 else None
    moved = aligner.fit(source.values, complete, target=matched).transform(source.values)
    if isinstance(aligner, SubspaceAligner):
        moved = aligner.to_target_units(moved)
    if measure:
        report = compare_tables(source, target, aligner, options, classes=complete).report
        choices = {x: make_aligner(x, aligner.preprocess) for x in ("mean", "auto", *METHODS)}
        verdict = judge(source.values, matched, labels, choices, _method(aligner), aligner)
        report = _with_verdict(report, verdict)
    report = replace(
        report,
        title=f"{source.name} adapted to {target.name}",
        summary={**report.summary, "aligner": _aligner_summary(aligner)},
        notes=[*report.notes, *labels.notes, *_aligner_notes(aligner, source.values.columns)],
    )
    rows = pd.DataFrame(np.asarray(moved), source.values.index, source.values.columns, copy=False)
    return Adaptation(aligner, rows, source.labels, report, row_format(source))


def _with_verdict(report: Report, verdict: Verdict) -> Report:
    """The verdict comes first. Where accuracies decide it, other measures of it are left out."""
    findings, grids = report.findings, report.grids
    if verdict.grid is not None:
        findings = [x for x in findings if x.topic not in ("held_out", "classifier")]
        grids = [verdict.grid, *grids[:GAP_GRIDS]]
    summary = {**report.summary, "verdict": verdict.answer, "accuracy": verdict.accuracies}
    return replace(report, summary=summary, findings=[verdict.finding, *findings], grids=grids)


def _introduced(source: Table, target: Table, aligner: Any) -> tuple[pd.DataFrame, Report]:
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
        "preprocess": aligner.preprocess,
        "method": _method(aligner),
    }
    subtitle = (
        f"{counted(len(source.values), 'source row')}, {counted(len(matched), 'target row')}, "
        f'{counted(len(names), "column")}; preprocessed by "{Recipe.parse(aligner.preprocess)}"'
    )
    between = "two parts of" if source.name == target.name else f"{source.name} and"
    title = f"Domain gap between {between} {target.name}"
    return matched, Report(title, subtitle, summary, notes=notes)


def _method(aligner: Any) -> str:
    return str(getattr(aligner, "method", getattr(aligner, "extent", "subspace")))


def _gap_summary(gap: DomainGap) -> dict[str, Any]:
    return {
        "n_components": gap.n_components,
        "n_permutations": gap.n_permutations,
        "block": gap.block,
        "suggested_block": gap.suggested_block,
        "p_value": gap.p_value,
        "angles_deg": gap.angles_deg,
        "baseline_angles_deg": gap.baseline_angles_deg,
        "mean_angle_deg": gap.mean_angle_deg,
        "baseline_deg": gap.baseline_deg,
        "mean_shift": gap.mean_shift,
        "covariance_distance": gap.covariance_distance,
        "frechet_distance": gap.frechet_distance,
        "measures": gap.measures.to_dict("index"),
        "features": gap.features.head(_SUMMARY_FEATURES).reset_index().to_dict("records"),
    }


def _trial_summary(trial: HoldOutEvaluation | None) -> dict[str, Any] | None:
    def figures(stage: StageResult) -> dict[str, Any]:
        return {**stage.gap.measures["value"].to_dict(), "classifier_accuracy": stage.accuracy}

    if trial is None:
        return None
    return {
        "n_source": len(trial.before.rows),
        "n_target": len(trial.target),
        "before": figures(trial.before),
        "after": figures(trial.after),
        "baseline": {**trial.after.gap.measures["baseline"].to_dict(), "classifier_accuracy": 0.5},
        "chance_limit": trial.chance_limit,
    }


def _aligner_summary(aligner: Any) -> dict[str, Any]:
    if isinstance(aligner, SubspaceAligner):
        return {"n_components": aligner.n_components_}
    if isinstance(aligner, Aligner):
        return {"extent": aligner.extent_, "covariance_share": aligner.covariance_share_}
    return {
        "source_shrinkage": aligner.source_shrinkage_,
        "target_shrinkage": aligner.target_shrinkage_,
    }


def _aligner_notes(aligner: Any, columns: pd.Index) -> list[str]:
    notes = ["The aligner learnt its recipe for each table apart, and wrote the target's units."]
    if isinstance(aligner, Aligner):
        notes = extent_notes(aligner)
    if kept := [step for step in aligner.recipe_.steps if step in ROW_STEPS]:
        notes.append(
            f"The rows written stay normalised by {listed(kept)}; treat target rows alike before "
            "comparing them."
        )
    if isinstance(aligner, SubspaceAligner):
        kept_count = counted(aligner.n_components_, "component")
        notes.append(f"The rows written vary only along the target's leading {kept_count}.")
    elif (
        flat := aligner.recipe_.columns.constant & ~aligner.target_recipe_.columns.constant
    ).any():
        notes.append(
            f"Constant in the source, so short of the target's spread: {listed(columns[flat])}."
        )
    return notes


def write_gap(comparison: Comparison, out: Path) -> None:
    """Write the page, or ``GAP_FILES`` in a folder."""
    with writing_results(out, lambda: comparison.report) as temporary:
        if temporary:
            write_csv(comparison.gap.features, temporary(GAP_FILES[-1]))


def check_adapt_files(files: list[Path]) -> None:
    """Refuse, before any work, names that cannot be written. The rows' file comes first."""
    check_row_file(files[0])
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two of --out, --report and --model name one file; give each its own")


def write_adaptation(
    adaptation: Adaptation, out: Path, page: Path | None, model: Path | None
) -> None:
    """Write the rows, and the page and the aligner if they are wanted."""

    def write_rows(temporary: Path) -> None:
        if out.suffix.lower() in (".csv", ""):
            write_csv(pd.concat([adaptation.labels, adaptation.rows], axis=1), temporary)
            return
        with row_blocks(temporary, adaptation.form) as write:
            write(adaptation.rows, adaptation.labels)

    write_files(
        {
            out: write_rows,
            page: partial(write_page, adaptation.report),
            model: partial(save, adaptation.aligner),
        }
    )
