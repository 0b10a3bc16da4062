"""What a method is asked, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from eigenlens.commands.pca.page.exhibit import Outliers
from eigenlens.commands.pca.page.panels import Page
from eigenlens.commands.pca.settings import Settings
from eigenlens.commands.pca.studies import Studies
from eigenlens.core.typing import Array
from eigenlens.frames.table import Table
from eigenlens.io.tables.row_writer import RowFormat
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.report.content import Finding, Section


@dataclass(frozen=True, eq=False)
class Request:
    """A table and the settings, and the section that says how to ask for the same again.

    With a ``scan`` the table is a sample of its rows, and with a ``stack`` its unrolled samples.
    """

    table: Table
    settings: Settings
    reproduce: Section
    form: RowFormat
    scan: ScannedTable | None = None
    stack: Array | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's model and scores, and what it has to say about them.

    ``account`` is its part of the methods paragraph. ``loadings`` and ``variances`` (with their
    shares) replace the model's own, and ``values`` the table's, if labels took part too.
    """

    model: Any
    scores: Any
    account: str
    findings: Sequence[Finding]
    notes: Sequence[str]
    summary: Mapping[str, Any]
    sections: Callable[[Page], Sequence[Section | None]]
    tables: Mapping[str, Any] = field(default_factory=dict)
    loadings: pd.DataFrame | None = None
    variances: tuple[Array, Array] | None = None
    values: pd.DataFrame | None = None
    outliers: Outliers | None = None
    studies: Studies | None = None
