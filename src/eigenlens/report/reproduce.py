"""The command that is running, as a page may state it: with the names of files, and no paths."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from eigenlens import __version__
from eigenlens.core.wording import shell_word
from eigenlens.report.content import Code, Section

_TITLE = "Reproduce"
_ATTACHED_FLAG = re.compile(r"^--[\w-]+=")
_arguments: ContextVar[Sequence[str]] = ContextVar("arguments", default=())


@contextmanager
def invoked_with(arguments: Sequence[str]) -> Iterator[None]:
    """Pages that are made inside this block end with this command."""
    token = _arguments.set(arguments)
    try:
        yield
    finally:
        _arguments.reset(token)


def with_command(sections: Sequence[Section]) -> Sequence[Section]:
    """The sections, and one with the running command unless they have their own."""
    if not (arguments := _arguments.get()) or any(x.title == _TITLE for x in sections):
        return sections
    values = [_ATTACHED_FLAG.sub("", word) for word in arguments]
    paths = {x: Path(os.path.normpath(Path(x).absolute())) for x in values if _is_path(x)}
    words = [
        word.removesuffix(x) + _shortest(paths[x], set(paths.values())) if x in paths else word
        for word, x in zip(arguments, values, strict=True)
    ]
    lead = f"With eigenlens {__version__}. Run it in a folder that holds the inputs."
    command = Code(" ".join(map(shell_word, ["eigenlens", *words])))
    return [*sections, Section(_TITLE, [lead, command])]


def _is_path(value: str) -> bool:
    """A column named "mg/l" is none, as there is no folder "mg"."""
    path = Path(value)
    return bool(path.name) and os.path.lexists(path.parts[0])


def _shortest(path: Path, paths: set[Path]) -> str:
    """Its name, with as many folders as it takes to tell it from the other paths."""
    count = 1
    while any(x.parts[-count:] == path.parts[-count:] for x in paths - {path}):
        count += 1
    return Path(*path.parts[-count:]).as_posix()
