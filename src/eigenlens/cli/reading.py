"""The flags that every command takes for reading a table."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from eigenlens.frames.options import Flags, flag

if TYPE_CHECKING:
    from eigenlens.frames.table import Table


@Parameter(name="*", group="Reading the table", show_default=False)
@dataclass(frozen=True)
class Reading(Flags):
    __doc__ = Flags.__doc__

    header: Annotated[bool | None, Parameter(negative="--no-header")] = None

    def read(self, path: Path, **more: Any) -> "Table":
        """Read ``path``, or standard input for ``-``. A flag that was given outranks ``more``."""
        from eigenlens.io.tables.read import read_table

        return read_table(path, **{**more, **self.options()})

    def options(self) -> dict[str, Any]:
        """The keyword arguments for ``read_table`` that differ from its defaults."""
        given = {x.name: getattr(self, x.name) for x in fields(self)}
        changed = {k: value for k, value in given.items() if value != getattr(Flags, k)}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in changed.items()}

    def flags(self) -> list[str]:
        """The same as words of a command line, not yet quoted for a shell."""
        words = []
        for name, value in self.options().items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
                continue
            for each in map(str, value if isinstance(value, list) else [value]):
                # On its own, a word that starts with a hyphen would be taken for a flag.
                words += [f"{flag(name)}={each}"] if each.startswith("-") else [flag(name), each]
        return words


DEFAULT_READING = Reading()
