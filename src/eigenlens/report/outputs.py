"""Where results go, and writing all of them or none.

``--out`` names either one page, or a folder for all the results.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eigenlens.core.atomic import atomic_folder, atomic_path
from eigenlens.report.content import Report
from eigenlens.report.summary import to_json

REPORT_FILES = ("report.html", "summary.json")


def names_a_page(out: Path) -> bool:
    """Whether ``out`` is the name of an HTML file."""
    return out.suffix.lower() in (".html", ".htm") and not out.is_dir()


def output_files(out: Path | None, names: Iterable[str]) -> list[Path]:
    """The files that are written to ``out``, where a folder would get these ``names``."""
    if out is None:
        return []
    return [out] if names_a_page(out) else [out / name for name in names]


@contextmanager
def writing_results(
    out: Path, report: Callable[[], Report]
) -> Iterator[Callable[[str], Path] | None]:
    """Give a function from a file's name to its temporary path in ``out``; None for a page.

    The report is asked for when the block ends. Then it and the other files are published together.
    """
    from eigenlens.report.page import write_page

    if names_a_page(out):
        yield None
        write_page(report(), out)
        return
    with writing_folder(out, report) as temporary:
        yield temporary


@contextmanager
def writing_folder(folder: Path, report: Callable[[], Report]) -> Iterator[Callable[[str], Path]]:
    """The same for a folder, whatever its name."""
    from eigenlens.report.page import write_page

    page, summary = REPORT_FILES
    with atomic_folder(folder) as temporary:
        yield temporary
        write_page(finished := report(), temporary(page))
        temporary(summary).write_text(to_json(finished), "utf-8")


def write_files(writers: Mapping[Path | None, Callable[[Path], object]]) -> None:
    """Run each writer on a temporary path, then publish them together. None is skipped."""
    with ExitStack() as stack:
        temporaries = {path: stack.enter_context(atomic_path(path)) for path in writers if path}
        for path, temporary in temporaries.items():
            writers[path](temporary)
