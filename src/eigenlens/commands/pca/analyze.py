"""From a table to a fitted model and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from eigenlens.commands.pca.inputs import as_table, sample_of, stack_of
from eigenlens.commands.pca.reproduce import Origin
from eigenlens.commands.pca.request import Request
from eigenlens.commands.pca.result import Analysis
from eigenlens.commands.pca.search import run_for_search, with_search_recipe
from eigenlens.commands.pca.settings import PLAIN_METHODS, Settings, default_recipe
from eigenlens.commands.pca.studies import groups_of
from eigenlens.core.typing import Data
from eigenlens.frames.pixels import picture_shape
from eigenlens.io.tables.scan.table import ScannedTable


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
    groups: str | None = None,
    quick: bool = False,
    rotate: str | None = None,
    adjust: str | Sequence[str] = (),
    origin: Origin | None = None,
) -> Analysis:
    """Fit a PCA, study it, and say what the components mean and how far to trust them.

    Parameters
    ----------
    table : Table, ScannedTable, or anything that ``read_table`` takes
        A path, a frame, an Arrow table, an AnnData or a matrix. NaN marks a missing cell.
    metadata : path, Table or frame, optional
        A sample sheet, joined by ID.
    preprocess : str, optional
        The recipe, as for ``PCA``. By default ``"standardize"``, ``"center"`` for a tensor or a
        ``recall``, and ``"uncentered"`` for vectors of unit length.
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
    groups : str, optional
        A label whose rows are not independent, such as a subject measured several times. By
        default, a label named like a subject serves, and replicates and time order are detected.
    quick : bool
        Skip the resampling studies.
    rotate : {"varimax", "promax"}, optional
        Also rotate the kept components, and report the rotated loadings and scores.
    adjust : str or list of str, optional
        Labels whose effect is removed before the fit, such as a batch; see ``Adjusted``.
    origin : Origin, optional
        The files behind the table, for the report's section on reproducing it.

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
    settings = Settings(
        default_recipe(method) if preprocess is None else preprocess,
        n_components,
        max_error,
        method,
        options or {},
        order or {},
        groups,
        quick,
        rotate,
        (adjust,) if isinstance(adjust, str) else tuple(adjust or ()),
        recall,
    )
    request = _request(table, metadata, settings, origin or Origin.of(table, metadata))
    if preprocess is None and picture_shape(request.values.columns):  # Pixels share one unit.
        request = replace(request, settings=replace(settings, preprocess="center"))
    groups_of(request.labels, settings)  # Refuses a wrong name before the fit.
    if not settings.adjust:
        return run_for_search(with_search_recipe(request) if preprocess is None else request, _run)
    from eigenlens.commands.pca.adjustment import run_adjusted

    return run_adjusted(request, _run)


def _run(request: Request) -> Analysis:
    module = "pca" if request.settings.method in PLAIN_METHODS else request.settings.method
    return import_module(f"eigenlens.commands.pca.methods.{module}").run(request)


def _request(data: Data, metadata: Any, settings: Settings, origin: Origin | None) -> Request:
    if settings.method == "tensor":
        table, stack = stack_of(data, metadata)
        return Request(table, settings, origin, stack=stack)
    if isinstance(data, ScannedTable) and settings.takes_a_scan:
        return Request(sample_of(data, metadata), settings, origin, scan=data)
    return Request(
        as_table(data, metadata, categories=settings.method == "mixed"), settings, origin
    )
