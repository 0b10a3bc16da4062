"""What ``analyze`` was asked to do, and the command and the code that ask it again."""

import ast
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np

from eigenlens import __version__
from eigenlens.commands.pca import Method, PlainMethod
from eigenlens.core.errors import InputError
from eigenlens.core.parameters import check_choice, check_float
from eigenlens.core.wording import in_words, listed, shell_word
from eigenlens.report.content import Code, Section
from eigenlens.stats.recipe import Recipe

PLAIN_METHODS, METHODS = get_args(PlainMethod), get_args(Method)
_WORDS = {"true": True, "false": False, "none": None}
# The report describes the fit by these, so they are set in one way only.
_OWN_FLAGS = {"preprocess", "n_components"}


@dataclass(frozen=True, eq=False)
class Settings:
    """The parameters of ``analyze``. An empty ``preprocess`` is still to be chosen."""

    preprocess: str = ""
    n_components: int | float | None = None
    max_error: float | None = None
    recall: float | None = None
    method: str = "pca"
    options: Mapping[str, Any] = field(default_factory=dict)
    order: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    groups: Any = None
    quick: bool = False
    rotate: str | None = None
    adjust: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Refuse what is wrong whatever the data, before any of it is read."""
        Recipe.parse(self.preprocess or "center")
        if (method := self.method) not in METHODS:
            raise InputError(f'the method "{method}" is unknown; use one of {", ".join(METHODS)}')
        if sum(x is not None for x in (self.n_components, self.max_error, self.recall)) > 1:
            raise InputError(
                "a number of components, an error budget and a recall exclude each other; "
                "give only one"
            )
        if self.n_components == 0:
            raise InputError("0 components leave nothing to report; ask for at least 1")
        if self.recall is not None:
            check_float("recall", self.recall, 0, 1)
            if method != "pca" or self.adjust:
                raise InputError("a recall applies to plain PCA without --adjust; give a count")
        if self.rotate is not None:
            check_choice("rotate", self.rotate, ("varimax", "promax"))
        for name, value in (("rotation", self.rotate), ("an error budget", self.max_error)):
            if value is not None and method not in PLAIN_METHODS:
                raise InputError(f"{name} applies to plain PCA, not to {method}; leave it out")
        if self.adjust and method in ("mixed", "tensor"):
            raise InputError(f"the method {method} cannot adjust for a label; leave it out")

    @property
    def takes_a_scan(self) -> bool:
        """Whether the table need not be held in memory."""
        return self.method in PLAIN_METHODS and not self.adjust

    @property
    def recipe(self) -> str:
        """What a method still has to apply: an adjusted table has had the steps."""
        return Recipe.parse(self.preprocess).scaling if self.adjust else self.preprocess

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The options under their Python names. Text such as "0.5" or "4,3" becomes a value."""
        return {name.replace("-", "_"): _value(given) for name, given in self.options.items()}

    def configured(self, model: Any, *used: str) -> Any:
        """``model`` with the recipe, and with the options but those that a method has ``used``."""
        given = {name: value for name, value in self.parameters.items() if name not in used}
        allowed = sorted(model.get_params().keys() - _OWN_FLAGS)
        if unknown := [name for name in given if name not in allowed]:
            raise InputError(
                f"{type(model).__name__} has no option {listed(unknown)}; "
                f"it has {', '.join(allowed)}"
            )
        return model.set_params(preprocess=self.recipe, **given)


@dataclass(frozen=True, eq=False)
class Origin:
    """The table and the metadata as given; and how a file was read, as flags and as arguments."""

    table: Any
    metadata: Any = None
    flags: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    scanned: bool = False


def reproduce_section(origin: Origin, settings: Settings) -> Section:
    """The code, and the command too unless an argument lives only in Python."""
    usual = vars(Settings())
    given = {name: getattr(settings, name) for name in usual}
    given["order"] = {name: list(levels) for name, levels in settings.order.items()}
    given = {name: value for name, value in given.items() if _literal(value) != repr(usual[name])}
    # A page is passed on, and a path tells of the machine that made it.
    files = {
        name: Path(value).resolve().name if Path(value).name in ("", "..") else Path(value).name
        for name, value in (("table", origin.table), ("metadata", origin.metadata))
        if isinstance(value, str | os.PathLike)
    }
    texts = {name: repr(files[name]) if name in files else None for name in ("table", "metadata")}
    if origin.metadata is None:
        del texts["metadata"]
    texts |= {name: _literal(value) for name, value in given.items()}
    if not isinstance(settings.groups, str | None):
        texts["groups"] = None

    lead = f"With eigenlens {__version__}; the same input gives the same result."
    lead += " Run it in the folder that holds the input." * bool(files)
    if unwritten := [name for name, text in texts.items() if text is None]:
        lead += f" Set {in_words(unwritten)} to what was passed in Python."
    command = [] if unwritten else [Code(_command(files, origin.flags, given))]
    arguments = {name: text or name for name, text in texts.items()}
    return Section("Reproduce", [lead, *command, Code(_code(origin, settings.method, arguments))])


def _command(files: dict[str, str], flags: Sequence[str], given: dict[str, Any]) -> str:
    words = ["eigenlens", "analyze", files["table"], *flags]
    words += ["--metadata", files["metadata"]] if "metadata" in files else []
    for name, value in given.items():
        flag = {"n_components": "-k", "options": "--set"}.get(name, f"--{name.replace('_', '-')}")
        match name:
            case "options":
                values = [
                    f"{key}={x if isinstance(x, str) else _literal(x)}" for key, x in value.items()
                ]
            case "order":
                values = [f"{key}={','.join(map(str, levels))}" for key, levels in value.items()]
            case _:
                values = value if name == "adjust" else [value]
        words += [flag] if name == "quick" else [word for x in values for word in (flag, str(x))]
    return " ".join(map(shell_word, words))


def _code(origin: Origin, method: str, arguments: dict[str, str]) -> str:
    def call(function: str, first: str, others: Mapping[str, str]) -> str:
        return f"el.{function}({', '.join([first, *map('='.join, others.items())])})"

    lines, table = ["import eigenlens as el", ""], arguments.pop("table")
    if origin.options or origin.scanned:
        options = {name: repr(value) for name, value in origin.options.items()}
        if "metadata" in arguments and not origin.scanned:
            options["metadata"] = arguments.pop("metadata")
        options |= {"categories": "True"} if method == "mixed" else {}
        reader = "scan_table" if origin.scanned else "read_table"
        lines, table = [*lines, f"table = {call(reader, table, options)}"], "table"
    lines.append(f"analysis = {call('analyze', table, arguments)}")
    return "\n".join([*lines, "analysis.to_html('report.html')"])


def _literal(value: Any) -> str | None:
    """Python that gives this value, if it is a plain one."""
    with np.printoptions(legacy="1.25"):  # NumPy's scalars then print as Python's do.
        text = repr(value)
    return None if _value(text) is text else text


def _value(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        return ast.literal_eval(given)
    except (ValueError, SyntaxError):
        return _WORDS.get(given.lower(), given)
