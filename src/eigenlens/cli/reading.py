"""The flags that every command takes for reading a table."""

from dataclasses import dataclass, fields, replace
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
        from eigenlens.frames.table import require_measurements
        from eigenlens.io.tables.read import read_table

        table = read_table(path, **{**more, **self.options()})
        lenient = more.get("categories") or "features" in more
        return table if lenient else require_measurements(table)

    def split_orders(self, metadata: Path | None) -> tuple["Reading", dict[str, list[str]]]:
        """These flags without the orders of a sample sheet's columns, and those orders.

        A scanned table or a tensor meets its sheet only after it has been read.
        """
        if metadata is None or not self.order:
            return self, {}
        from eigenlens.frames.scales import Order
        from eigenlens.io.tables.metadata import read_sheet

        names = read_sheet(metadata).header
        orders = {text: Order.of(text) for text in self.order}
        own = tuple(text for text, order in orders.items() if order.columns not in names)
        rest = {str(x.columns): list(x.levels) for text, x in orders.items() if text not in own}
        return replace(self, order=own), rest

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
