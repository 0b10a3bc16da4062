"""The flags that every command takes for reading a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    from eigenlens.io.table import Table


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True)
class Reading:
    """How to read a table."""

    def read(self, path: Path) -> "Table":
        """Read ``path`` as these flags say."""
        from eigenlens.io.table import read_table

        return read_table(path)


DEFAULT_READING = Reading()
