"""Principal component analysis that is fast, right by default, and says how far to trust it.

Importing the package loads nothing heavy: each name brings its dependencies at first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenlens import cloud as cloud
    from eigenlens import image as image
    from eigenlens import plot as plot
    from eigenlens.adapt.adapted import Adapted as Adapted
    from eigenlens.adapt.aligner import Aligner as Aligner
    from eigenlens.adapt.covariance import CovarianceAligner as CovarianceAligner
    from eigenlens.adapt.gap.gap import DomainGap as DomainGap
    from eigenlens.adapt.gap.gap import domain_gap as domain_gap
    from eigenlens.adapt.subspace import SubspaceAligner as SubspaceAligner
    from eigenlens.adapt.whitener import Whitener as Whitener
    from eigenlens.commands.pca.analyze import analyze as analyze
    from eigenlens.commands.pca.result import Analysis as Analysis
    from eigenlens.core.errors import ConvergenceError as ConvergenceError
    from eigenlens.core.errors import EigenlensError as EigenlensError
    from eigenlens.core.errors import InputError as InputError
    from eigenlens.core.errors import MissingExtraError as MissingExtraError
    from eigenlens.core.errors import TooLargeError as TooLargeError
    from eigenlens.core.errors import UnsupportedRateWarning as UnsupportedRateWarning
    from eigenlens.core.errors import WrongDomainWarning as WrongDomainWarning
    from eigenlens.frames.table import Table as Table
    from eigenlens.image.monitor import ImageMonitor as ImageMonitor
    from eigenlens.io.models.file import load as load
    from eigenlens.io.models.file import save as save
    from eigenlens.io.tables.read import read_table as read_table
    from eigenlens.io.tables.scan.open import scan_table as scan_table
    from eigenlens.io.tables.scan.table import ScannedTable as ScannedTable
    from eigenlens.models.adjusted import Adjusted as Adjusted
    from eigenlens.models.autoencoder import Autoencoder as Autoencoder
    from eigenlens.models.incremental import IncrementalPCA as IncrementalPCA
    from eigenlens.models.kernel import KernelPCA as KernelPCA
    from eigenlens.models.latent import Posterior as Posterior
    from eigenlens.models.mixed import MixedPCA as MixedPCA
    from eigenlens.models.pca import PCA as PCA
    from eigenlens.models.probabilistic import ProbabilisticPCA as ProbabilisticPCA
    from eigenlens.models.resistant import ResistantPCA as ResistantPCA
    from eigenlens.models.robust import RobustPCA as RobustPCA
    from eigenlens.models.sparse import SparsePCA as SparsePCA
    from eigenlens.models.tensor import TensorPCA as TensorPCA
    from eigenlens.monitor.calibration import Calibration as Calibration
    from eigenlens.monitor.monitor import Monitor as Monitor
    from eigenlens.report.content import Finding as Finding
    from eigenlens.selection.choose_k import Choice as Choice
    from eigenlens.selection.choose_k import choose_k as choose_k
    from eigenlens.stats.angles import principal_angles as principal_angles
    from eigenlens.study.associate.associate import associate as associate
    from eigenlens.study.associate.confounding import Confounded as Confounded
    from eigenlens.study.associate.confounding import Confounding as Confounding
    from eigenlens.study.associate.confounding import confounding as confounding
    from eigenlens.study.interpret import Interpretation as Interpretation
    from eigenlens.study.interpret import Supplementary as Supplementary
    from eigenlens.study.interpret import interpret as interpret
    from eigenlens.study.recall import NeighbourRecall as NeighbourRecall
    from eigenlens.study.recall import neighbour_recall as neighbour_recall
    from eigenlens.study.rotate import Rotation as Rotation
    from eigenlens.study.rotate import rotate as rotate
    from eigenlens.study.routes import RouteComparison as RouteComparison
    from eigenlens.study.routes import compare_routes as compare_routes
    from eigenlens.study.six_views import six_views as six_views
    from eigenlens.study.stability.stability import Stability as Stability
    from eigenlens.study.stability.stability import stability as stability

__version__ = "0.2.0"

# Each public name, and the module that defines it. A subpackage names itself.
_HOMES = {
    "Adapted": "adapt.adapted",
    "Adjusted": "models.adjusted",
    "Aligner": "adapt.aligner",
    "Analysis": "commands.pca.result",
    "Autoencoder": "models.autoencoder",
    "Calibration": "monitor.calibration",
    "Choice": "selection.choose_k",
    "Confounded": "study.associate.confounding",
    "Confounding": "study.associate.confounding",
    "ConvergenceError": "core.errors",
    "CovarianceAligner": "adapt.covariance",
    "DomainGap": "adapt.gap.gap",
    "EigenlensError": "core.errors",
    "Finding": "report.content",
    "ImageMonitor": "image.monitor",
    "IncrementalPCA": "models.incremental",
    "InputError": "core.errors",
    "Interpretation": "study.interpret",
    "KernelPCA": "models.kernel",
    "MissingExtraError": "core.errors",
    "MixedPCA": "models.mixed",
    "Monitor": "monitor.monitor",
    "NeighbourRecall": "study.recall",
    "PCA": "models.pca",
    "Posterior": "models.latent",
    "ProbabilisticPCA": "models.probabilistic",
    "ResistantPCA": "models.resistant",
    "RobustPCA": "models.robust",
    "Rotation": "study.rotate",
    "RouteComparison": "study.routes",
    "ScannedTable": "io.tables.scan.table",
    "SparsePCA": "models.sparse",
    "Stability": "study.stability.stability",
    "SubspaceAligner": "adapt.subspace",
    "Supplementary": "study.interpret",
    "Table": "frames.table",
    "TensorPCA": "models.tensor",
    "TooLargeError": "core.errors",
    "UnsupportedRateWarning": "core.errors",
    "Whitener": "adapt.whitener",
    "WrongDomainWarning": "core.errors",
    "analyze": "commands.pca.analyze",
    "associate": "study.associate.associate",
    "choose_k": "selection.choose_k",
    "cloud": "cloud",
    "compare_routes": "study.routes",
    "confounding": "study.associate.confounding",
    "domain_gap": "adapt.gap.gap",
    "image": "image",
    "interpret": "study.interpret",
    "load": "io.models.file",
    "neighbour_recall": "study.recall",
    "plot": "plot",
    "principal_angles": "stats.angles",
    "read_table": "io.tables.read",
    "rotate": "study.rotate",
    "save": "io.models.file",
    "scan_table": "io.tables.scan.open",
    "six_views": "study.six_views",
    "stability": "study.stability.stability",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eigenlens' has no attribute {name!r}")
    module = import_module(f"eigenlens.{_HOMES[name]}")
    value = module if _HOMES[name] == name else getattr(module, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
