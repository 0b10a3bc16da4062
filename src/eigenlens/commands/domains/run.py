"""From two tables to their gap, their alignment, and the report and files on both."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.adapt.block_length import Block
from eigenlens.adapt.covariance import CovarianceAligner
from eigenlens.adapt.gap.gap import PERMUTATIONS, DomainGap, domain_gap
from eigenlens.adapt.pair import in_domain
from eigenlens.adapt.subspace import SubspaceAligner
from eigenlens.adapt.trial import HoldOutEvaluation, StageResult, held_out_trial
from eigenlens.commands.domains.findings import gap_findings, trial_findings
from eigenlens.commands.domains.page import grids, sections
from eigenlens.core.errors import InputError, TooLargeError
from eigenlens.core.parameters import check_float
from eigenlens.core.wording import counted, listed
from eigenlens.frames.columns import match_table
from eigenlens.frames.table import Table, require_measurements
from eigenlens.io.models.file import save
from eigenlens.io.tables.csv_writer import write_csv
from eigenlens.io.tables.formats.arrays import write_npy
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


def make_aligner(method: str, preprocess: str, k: float | None, shrinkage: float | None) -> Any:
    """The aligner that the command line's flags describe."""
    Recipe.parse(preprocess)
    if method != "subspace":
        chosen = "auto" if shrinkage is None else check_float("--shrinkage", shrinkage, 0, 1)
        return CovarianceAligner(chosen, method=method, preprocess=preprocess)
    if shrinkage is not None:
        raise InputError("--method subspace has no shrinkage; leave out --shrinkage")
    return SubspaceAligner(k, preprocess=preprocess)


def compare_tables(
    source: Table,
    target: Table,
    aligner: Any,
    k: float | None = None,
    permutations: int = PERMUTATIONS,
    *,
    block: Block = "auto",
    trial: bool = True,
) -> Comparison:
    """Measure the gap under the aligner's recipe, and try the aligner on held-out rows."""
    matched, report = _introduced(source, target, aligner)
    gap = domain_gap(
        source.values,
        matched,
        k,
        preprocess=aligner.preprocess,
        n_permutations=permutations,
        block=block,
    )
    notes = [*report.notes, f"The gap is measured after {gap.recipe}, learnt from both together."]
    if gap.block > 1:
        notes.append(
            f"The rows are taken as a time series, and permuted in blocks of {gap.block:,}; "
            "see --block."
        )
    if gap.n_groups:
        notes.append(f"Near-identical rows were permuted together, in {gap.n_groups:,} sets.")
    tried = None
    if trial:
        try:
            tried = held_out_trial(aligner, source.values, matched, gap.n_components, block=block)
        except (InputError, TooLargeError) as error:
            notes.append(f"The aligner was not tried on held-out rows: {error}.")
    report = replace(
        report,
        summary={**report.summary, **_gap_summary(gap), "held_out": _trial_summary(tried)},
        findings=[*gap_findings(gap), *(trial_findings(tried, _method(aligner)) if tried else ())],
        grids=grids(gap, tried),
        notes=notes,
        sections=lambda: sections(gap, tried),
    )
    return Comparison(gap, report)


def adapt_tables(
    source: Table, target: Table, aligner: Any, k: float | None = None, *, measure: bool = True
) -> Adaptation:
    """Fit the aligner on all rows and move the source. The report judges it on held-out rows."""
    matched, report = _introduced(source, target, aligner)
    moved = aligner.fit(source.values, target=matched).transform(source.values)
    if isinstance(aligner, SubspaceAligner):
        moved = aligner.to_target_units(moved)
    if measure:
        report = compare_tables(source, target, aligner, k).report
    report = replace(
        report,
        title=f"{source.name} adapted to {target.name}",
        summary={**report.summary, "aligner": _aligner_summary(aligner)},
        notes=[*report.notes, *_aligner_notes(aligner, source.values.columns)],
    )
    rows = pd.DataFrame(np.asarray(moved), source.values.index, source.values.columns, copy=False)
    return Adaptation(aligner, rows, source.labels, report)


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
    return str(getattr(aligner, "method", "subspace"))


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
    return {
        "source_shrinkage": aligner.source_shrinkage_,
        "target_shrinkage": aligner.target_shrinkage_,
    }


def _aligner_notes(aligner: Any, columns: pd.Index) -> list[str]:
    notes = ["The aligner learnt its recipe for each table apart, and wrote the target's units."]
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
    if files[0].suffix.lower() not in (".csv", ".npy", ""):
        raise InputError(f"--out is {files[0]}; give a name that ends in .csv or .npy")
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two of --out, --report and --model name one file; give each its own")


def write_adaptation(
    adaptation: Adaptation, out: Path, page: Path | None, model: Path | None
) -> None:
    """Write the rows, and the page and the aligner if they are wanted."""

    def write_rows(temporary: Path) -> None:
        if out.suffix.lower() == ".npy":
            write_npy(adaptation.rows.to_numpy(), temporary)
        else:
            write_csv(pd.concat([adaptation.labels, adaptation.rows], axis=1), temporary)

    write_files(
        {
            out: write_rows,
            page: partial(write_page, adaptation.report),
            model: partial(save, adaptation.aligner),
        }
    )
