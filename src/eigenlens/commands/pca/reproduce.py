"""The command and the code that give an analysis again."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from eigenlens import __version__
from eigenlens.commands.pca.settings import Settings
from eigenlens.core.wording import shell_word
from eigenlens.report.content import Code, Section


@dataclass(frozen=True)
class Origin:
    """The files behind a table, and how they were read: as flags, and as keyword arguments."""

    path: str
    metadata: str | None = None
    flags: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    scanned: bool = False

    @classmethod
    def of(cls, table: object, metadata: object) -> "Origin | None":
        """The origin of arguments that are paths; None if either is in memory."""
        paths = (str, os.PathLike)
        if not (isinstance(table, paths) and (metadata is None or isinstance(metadata, paths))):
            return None
        return cls(str(table), None if metadata is None else str(metadata))


def reproduce_section(origin: Origin | None, settings: Settings) -> Section:
    """Without an ``origin``, the table was in memory and there is only code."""
    lead = f"With eigenlens {__version__}; the same input gives the same result."
    if origin is not None:
        # A page is passed on, and a path tells of the machine that made it.
        metadata = origin.metadata and _file_name(origin.metadata)
        origin = replace(origin, path=_file_name(origin.path), metadata=metadata)
        lead += " Run it in the folder that holds the input."
    command = [] if origin is None else [Code(_command(origin, settings))]
    return Section("Reproduce", [lead, *command, Code(_code(origin, settings))])


def _file_name(path: str) -> str:
    return Path(path).name or Path(path).resolve().name


def _changed(settings: Settings) -> dict[str, Any]:
    given = {x.name: getattr(settings, x.name) for x in fields(settings)}
    usual = Settings()
    return {k: v for k, v in given.items() if k == "preprocess" or v != getattr(usual, k)}


def _command(origin: Origin, settings: Settings) -> str:
    words = ["eigenlens", "analyze", origin.path, *origin.flags]
    words += ["--metadata", origin.metadata] if origin.metadata else []
    for name, value in _changed(settings).items():
        match name:
            case "quick":
                words.append("--quick")
            case "n_components":
                words += ["-k", str(value)]
            case "options":
                words += [x for key, each in value.items() for x in ("--set", f"{key}={each}")]
            case "adjust":
                words += [word for label in value for word in ("--adjust", label)]
            case "order":
                for key, levels in value.items():
                    words += ["--order", f"{key}={','.join(map(str, levels))}"]
            case _:
                words += [f"--{name.replace('_', '-')}", str(value)]
    return " ".join(map(shell_word, words))


def _code(origin: Origin | None, settings: Settings) -> str:
    def call(function: str, first: str, arguments: Mapping[str, Any]) -> str:
        return f"el.{function}({', '.join([first, *(f'{k}={v!r}' for k, v in arguments.items())])})"

    lines, arguments = ["import eigenlens as el", ""], _changed(settings)
    if origin is not None:
        metadata = {"metadata": origin.metadata} if origin.metadata else {}
        if origin.scanned or settings.method == "tensor":
            arguments = metadata | arguments
            table = repr(origin.path)
            table = call("scan_table", table, origin.options) if origin.scanned else table
        else:
            table = call("read_table", repr(origin.path), {**origin.options, **metadata})
        lines.append(f"table = {table}")
    lines.append(f"analysis = {call('analyze', 'table', arguments)}")
    return "\n".join([*lines, "analysis.to_html('report.html')"])
