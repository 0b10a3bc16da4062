"""From a table, in whatever form, to a fitted model and its report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenlens.commands.pca.adjustment import adjusted_analysis
from eigenlens.commands.pca.describe import Request, analysis_of
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.search import search_analysis
from eigenlens.commands.pca.settings import Origin, Settings, reproduce_section
from eigenlens.commands.transform import row_format
from eigenlens.core.errors import InputError
from eigenlens.core.typing import Array, Data
from eigenlens.frames.pixels import is_pictures, picture_shape
from eigenlens.frames.table import (
    Table,
    matrix_frame,
    numbered_columns,
    numbered_rows,
    require_measurements,
)
from eigenlens.io.tables.formats.arrays import read_stack
from eigenlens.io.tables.metadata import join_metadata
from eigenlens.io.tables.read import read_table
from eigenlens.io.tables.row_writer import RowFormat, stored_types
from eigenlens.io.tables.scan.table import ScannedTable
from eigenlens.models.adjusted import batches_of
from eigenlens.study.associate import groups_in, require_labels
from eigenlens.study.recall import are_unit_vectors

# The sample of a scanned file: about 40 MB, within these bounds on its rows.
_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 5_000_000, 1000, 100_000


def analyze(
    table: Data,
    metadata: Any = None,
    preprocess: str | None = None,
    *,
    n_components: int | float | None = None,
    max_error: float | None = None,
    recall: float | None = None,
    method: str = "pca",
    options: Mapping[str, Any] | None = None,
    order: Mapping[str, Sequence[Any]] | None = None,
    groups: Data | None = None,
    quick: bool = False,
    rotate: str | None = None,
    adjust: str | Sequence[str] = (),
) -> Analysis:
    """Fit a PCA, study it, and say what the components mean and how far to trust them.

    Parameters
    ----------
    table : Table, ScannedTable, or anything that ``read_table`` takes
        A path, a frame, an Arrow table, an AnnData or a matrix. NaN marks a missing cell.
    metadata : path, Table or frame, optional
        A sample sheet, joined by ID.
    preprocess : str, optional
        The recipe, as for ``PCA``. By default ``"standardize"``, ``"center"`` for photos, a tensor
        or a ``recall``, and ``"uncentered"`` for vectors of unit length.
    n_components : int or float, optional
        A count or a share of the variance. By default, what ``choose_k`` recommends.
    max_error : float, optional
        Choose the count by an RMS error budget per cell, in the data's own units.
    recall : float, optional
        Choose the count by the share of each row's 10 nearest neighbours that a search still finds.
    method : str
        ``"pca"``, which turns ``"probabilistic"`` when cells are missing; or ``"mixed"``,
        ``"kernel"``, ``"robust"``, ``"resistant"``, ``"sparse"``, ``"autoencoder"``, ``"tensor"``.
    options : dict, optional
        Further parameters for that method's estimator.
    order : dict, optional
        Labels whose levels have an order: ``{"group": ["Control", "Mild", "Severe"]}``.
    groups : array or series of shape (n,), or a label's name, optional
        Rows with one value, such as the repeats of a subject, are not taken as independent. By
        default, a label named like a subject serves, and replicates and time order are detected.
    quick : bool
        Skip the resampling studies.
    rotate : {"varimax", "promax"}, optional
        Also rotate the kept components, and report the rotated loadings and scores.
    adjust : str or list of str, optional
        Labels whose effect is removed before the fit, such as a batch; see ``Adjusted``.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> import eigenlens as el
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> analysis = el.analyze(X, n_components=2, quick=True)
    >>> analysis.variance["share"].round(2).tolist()
    [0.73, 0.23]
    """
    if isinstance(metadata, Number):
        raise InputError(f"the metadata is the number {metadata}; write n_components={metadata}")
    settings = Settings(
        preprocess or "",
        n_components,
        max_error,
        recall,
        method,
        options or {},
        order or {},
        groups,
        quick,
        rotate,
        (adjust,) if isinstance(adjust, str) else tuple(adjust or ()),
    )
    return run(table, metadata, settings, Origin(table, metadata))


def run(data: Data, metadata: Any, settings: Settings, origin: Origin) -> Analysis:
    """``analyze``, on data that may have been read from its ``origin`` already."""
    scan = stack = None
    if settings.method == "tensor":
        table, stack = _stack(data, metadata)
    elif not isinstance(data, ScannedTable):
        table = _table(data, metadata, categories=settings.method == "mixed")
    elif settings.takes_a_scan:
        table, scan = _sample(data, metadata), data
    else:
        raise InputError("this method needs the whole table in memory; use read_table, or PCA")
    require_labels("order", settings.order, table.labels)
    groups_in(table.labels, settings.groups)  # Refuses a wrong name before the fit.
    if codes := [
        x for x, cells in table.labels.items() if x not in settings.order and _numbers_groups(cells)
    ]:
        table = replace(table, labels=table.labels.astype(dict.fromkeys(codes, "category")))

    plain = settings.method == "pca" and not settings.adjust
    embeddings = plain and are_unit_vectors(table.values)
    if not settings.preprocess:
        # Pixels and the cells of a matrix share a unit, and scaling would change the neighbours.
        unscaled = picture_shape(table.values.columns) or stack is not None or settings.recall
        recipe = "center" if unscaled else "standardize"
        if embeddings and not table.values.isna().any(axis=None):
            recipe = "uncentered"
            table = table.noting(
                "The rows have length 1, as embeddings do, so they were neither centred nor "
                "scaled, which keeps their cosines; see --preprocess."
            )
        settings = replace(settings, preprocess=recipe)
    form = RowFormat()
    if table.vector is not None:
        is_file = isinstance(origin.table, str | os.PathLike)
        form = row_format(table, types=stored_types(Path(origin.table)) if is_file else {})
    request = Request(table, settings, reproduce_section(origin, settings), form, scan, stack)
    if settings.adjust:
        return adjusted_analysis(request)
    if embeddings or settings.recall is not None:
        return search_analysis(request)
    return analysis_of(request)


def _numbers_groups(cells: pd.Series) -> bool:
    """Whether a label is a code such as study 1 to 4, whose effect need not be a trend."""
    if cells.dtype.kind not in "iuf" or cells.min() not in (0, 1):
        return False
    return len(batches_of(cells) or ()) == cells.max() - cells.min() + 1 > 2


def _table(data: Data, metadata: Any, *, categories: bool = False) -> Table:
    if isinstance(data, Table):
        table = data if metadata is None else join_metadata(data, metadata)
    else:
        table = read_table(data, metadata=metadata, categories=categories)
    return table if categories else require_measurements(table)


def _sample(scan: ScannedTable, metadata: Any) -> Table:
    """The rows of a scanned file that the studies and figures see."""
    count = min(_MOST_SAMPLED_ROWS, max(_SAMPLED_CELLS // len(scan.columns), _FEWEST_SAMPLED_ROWS))
    sample = scan.sample(count)
    if (rows := scan.shape[0]) > count:
        sample = sample.noting(
            f"The model and the scores cover all {rows:,} rows. The studies and figures see a "
            f"random {count:,}, so ties are judged cautiously and no intervals are given."
        )
    return require_measurements(
        sample if metadata is None else join_metadata(sample, metadata, partial=True)
    )


def _stack(data: Data, metadata: Any) -> tuple[Table, Array]:
    """An array with three or more axes, or a file of one; and the table of its unrolled samples."""
    is_path = isinstance(data, str | os.PathLike)
    if is_pictures(data):
        table = _table(data, metadata)
        shape = picture_shape(table.values.columns) or ()
        return table, table.values.to_numpy().reshape(-1, *shape)
    stack = read_stack(data) if is_path else np.asarray(data)
    if stack.ndim < 3 or not stack.size:
        raise InputError(
            f"tensor PCA needs a stack of matrices, and got the shape {stack.shape}; "
            "pass an array or a .npy file with three or more axes, the samples first"
        )
    flat = stack.reshape(len(stack), -1)
    values = matrix_frame(flat, numbered_rows(len(flat)), numbered_columns(flat.shape[1]))
    table = Table(values, values.iloc[:, :0], name=Path(data).name if is_path else "the array")
    return _table(table, metadata), stack
