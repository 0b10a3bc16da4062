"""What ``analyze`` was asked to do."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_choice, check_float
from eigenlens.core.wording import listed
from eigenlens.stats.recipe import Recipe

_WORDS = {"true": True, "false": False, "none": None}
# The report describes the fit by these, so they are set in one way only.
_OWN_FLAGS = {"preprocess", "n_components"}

#: These run the studies, and take a file that is too large to hold.
PLAIN_METHODS = ("pca", "probabilistic")
METHODS = (
    *PLAIN_METHODS,
    "mixed",
    "kernel",
    "robust",
    "resistant",
    "sparse",
    "autoencoder",
    "tensor",
)


@dataclass(frozen=True)
class Settings:
    """The parameters of ``analyze``, with its defaults."""

    preprocess: str = "standardize"
    n_components: int | float | None = None
    max_error: float | None = None
    method: str = "pca"
    options: Mapping[str, Any] = field(default_factory=dict)
    order: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    groups: str | None = None
    quick: bool = False
    rotate: str | None = None
    adjust: tuple[str, ...] = ()
    recall: float | None = None

    def __post_init__(self) -> None:
        """Refuse what is wrong whatever the data, before any of it is read."""
        Recipe.parse(self.preprocess)
        if self.method not in METHODS:
            raise InputError(
                f'the method "{self.method}" is unknown; use one of {", ".join(METHODS)}'
            )
        if self.n_components is not None and self.max_error is not None:
            raise InputError(
                "a number of components and an error budget exclude each other; give one"
            )
        if self.recall is not None:
            check_float("recall", self.recall, 0, 1)
            if self.n_components is not None or self.max_error is not None:
                raise InputError("a recall chooses the number of components; give only one of them")
            if self.method != "pca" or self.adjust:
                raise InputError("a recall applies to plain PCA without --adjust; give a count")
        if self.rotate is not None:
            check_choice("rotate", self.rotate, ("varimax", "promax"))
            if self.method not in PLAIN_METHODS:
                raise InputError(
                    f"rotation applies to plain PCA, not to {self.method}; leave it out"
                )
        if self.adjust and self.method in ("mixed", "tensor"):
            raise InputError(f"the method {self.method} cannot adjust for a label; leave it out")
        if self.n_components == 0:
            raise InputError("0 components leave nothing to report; ask for at least 1")
        if self.max_error is not None and self.method not in PLAIN_METHODS:
            raise InputError(
                f"an error budget applies to plain PCA, not to {self.method}; give a count"
            )

    @property
    def takes_a_scan(self) -> bool:
        """Whether the table need not be held in memory."""
        return self.method in PLAIN_METHODS and not self.adjust

    @property
    def recipe(self) -> str:
        """What a method still has to apply: an adjusted table has had the steps."""
        return Recipe.parse(self.preprocess).scaling if self.adjust else self.preprocess


def default_recipe(method: str) -> str:
    """Scaling each cell of a matrix by itself would break the pattern that tensor PCA looks for."""
    return "center" if method == "tensor" else Settings.preprocess


def read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options under their Python names. Text such as ``"0.5"`` or ``"4,3"`` becomes a value."""
    return {name.replace("-", "_"): _value(given) for name, given in options.items()}


def with_options(model: Any, options: Mapping[str, Any]) -> Any:
    """``model`` with the options that ``read_options`` gave."""
    allowed = sorted(model.get_params().keys() - _OWN_FLAGS)
    if unknown := [name for name in options if name not in allowed]:
        raise InputError(
            f"{type(model).__name__} has no option {listed(unknown)}; it has {', '.join(allowed)}"
        )
    return model.set_params(**options)


def _value(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        return ast.literal_eval(given)
    except (ValueError, SyntaxError):
        return _WORDS.get(given.lower(), given)
