"""Each flag that a refusal names goes through the command's parser, and gives the right table."""

import io
import re
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from cyclopts import App
from numpy.testing import assert_array_equal

import eigenlens as el
from eigenlens.cli.reading import DEFAULT_READING, Reading
from eigenlens.frames import doubts
from eigenlens.frames.options import Options
from tests.io.exports import COUNTS, MATRIX, rows

WORD = r"""(?:"[^"]*"|'[^']*'|[^\s;]*[^\s,;]|,)"""
FLAG = rf"--samples-in-columns|--(?:no-)?header\b|--[a-z-]+[= ]{WORD}"
HEADER = "id,a,b,c,d\n"
TURNED = "--samples-in-columns"

app = App(result_action="return_value")


@app.default
def options_of(*, reading: Reading = DEFAULT_READING):
    return reading.options()


def read(contents, flags):
    data = contents if isinstance(contents, bytes) else contents.encode()
    return el.read_table(io.BytesIO(data), **app(shlex.split(flags), exit_on_error=False))


def changed(place, value, matrix=MATRIX):
    cells = matrix.astype(object)
    cells[place] = value
    return cells


def with_cells(place, value):
    return HEADER + rows(matrix=changed(place, value))


def archive(**arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


class Refusal(NamedTuple):
    """A file, the cause in its message, and the table after each way out, in order."""

    contents: str | bytes
    cause: str
    tables: list
    flags: str = ""


GAP, NO_B = changed((2, 1), np.nan), np.delete(MATRIX, 1, axis=1)
THOUSANDS = np.arange(1001, 1065).reshape(16, 4) * 7 % 900 + 1100
LONG = pd.DataFrame(MATRIX, columns=list("abcd")).rename_axis("site").reset_index().melt("site")
FAMILIES = "id,Score," + ",".join(f"{x} s{n}" for x in ("Peptides", "LFQ") for n in range(4))
PEPTIDES, SHARES = COUNTS % 9, np.arange(160).reshape(40, 4) % 11
CODES = [9425, 2018, 7008, 1000]
SHORT = HEADER + rows(end="").replace(f",{MATRIX[2, 3]}\n", "\n")

REFUSALS = {
    "a missing code": Refusal(with_cells((2, 1), -7999.0), "a code", [GAP, changed((2, 1), -7999)]),
    "a code in many columns": Refusal(
        "id,a,b,c,d,e,f,g,h\n" + rows(matrix=np.tile(changed(2, -999), 2)),
        "like a code",
        [np.tile(changed(2, value), 2) for value in (np.nan, -999)],
    ),
    "a word": Refusal(with_cells((2, 1), "Bad"), "cannot be read", [GAP, NO_B]),
    "a limit": Refusal(with_cells((2, 1), "<5"), "line 4", [GAP, changed((2, 1), 5), NO_B]),
    "a flagged value": Refusal(
        with_cells((2, 1), "97 b"), "97 b", [changed((2, 1), 97), GAP, NO_B]
    ),
    "shares": Refusal(
        HEADER + rows(matrix=[[f"{x}%" for x in row] for row in SHARES]),
        "cannot be read",
        [SHARES, np.empty((40, 0)), np.empty((40, 0))],
    ),
    "spans of years": Refusal(
        HEADER + rows(matrix=changed((slice(7), 1), [f"201{n}-201{n + 1}" for n in range(7)])),
        "7 cells",
        [NO_B, changed((slice(7), 1), np.nan)],
    ),
    "a point that may group": Refusal(
        "id;a;b;c;d\n" + rows(matrix=[[f"{x / 1000:.3f}" for x in r] for r in THOUSANDS], mark=";"),
        "thousands",
        [THOUSANDS / 1000, THOUSANDS],
    ),
    "a comma that may group": Refusal(
        "id;a;b;c;d\n" + rows(matrix=[[f"{x:,}" for x in r] for r in THOUSANDS], mark=";"),
        "thousands",
        [THOUSANDS, THOUSANDS / 1000],
    ),
    "a short row": Refusal(SHORT, "line 4", [changed((2, 3), np.nan), np.delete(MATRIX, 2, 0)]),
    "a long row": Refusal(with_cells((2, 1), "1,5"), "line 4", [np.delete(MATRIX, 2, 0)]),
    "a repeated ID": Refusal(
        HEADER + rows([*"abcdefghijklmnoa"]), "repeated", [MATRIX, MATRIX[:-1]]
    ),
    "a repeated name": Refusal("id,a,a,c,d\n" + rows(), "repeated", [MATRIX, NO_B]),
    "two tables": Refusal(
        f"Returns\n{HEADER}{rows()}\nFirms\n{HEADER}{rows(matrix=COUNTS)}",
        "a second table starts on line 21",
        [MATRIX, COUNTS],
    ),
    "two tables without a gap": Refusal(
        f"{HEADER}{rows()}id,x,y\n{rows(matrix=COUNTS[:, :2])}",
        "a second table starts on line 18",
        [MATRIX, COUNTS[:, :2]],
    ),
    "a first row of codes": Refusal(
        rows("", np.vstack([CODES, *[MATRIX] * 4])),
        "unlike those below",
        [np.vstack([MATRIX] * 4), np.vstack([CODES, *[MATRIX] * 4])],
    ),
    "fewer rows than declared": Refusal("20 4\n" + rows(mark=" "), "cut short", [MATRIX]),
    "a long table": Refusal(LONG.to_csv(index=False), "long", [MATRIX, LONG[["value"]]]),
    "two quantities": Refusal(
        FAMILIES + "\n" + rows("P{0},{0}.5", np.hstack([PEPTIDES, COUNTS])),
        "more than one quantity",
        [COUNTS.T, PEPTIDES.T, np.hstack([PEPTIDES, COUNTS]).T],
        TURNED,
    ),
    "a weight beside the samples": Refusal(
        "id,w,s1,s2,s3,s4\n" + rows("g{},1", COUNTS),
        "no sample",
        [COUNTS.T, np.vstack([np.ones(16), COUNTS.T])],
        TURNED,
    ),
    "a column unlike the samples": Refusal(
        "id,s1,s2,s3,s4,purity\n" + rows("g{}", COUNTS, end=MATRIX[:, 0]),
        "no sample",
        [COUNTS.T, np.vstack([COUNTS.T, MATRIX[:, 0]])],
        TURNED,
    ),
    "two arrays": Refusal(archive(train=MATRIX, test=COUNTS), "several", [MATRIX, COUNTS]),
    "two columns of vectors": Refusal(
        pd.DataFrame({"a b": list(MATRIX), "c": list(-MATRIX)}).to_parquet(),
        "several",
        [MATRIX, -MATRIX],
    ),
}


@pytest.mark.parametrize("order", "CF")
def test_a_code_is_found_in_any_tile(monkeypatch, order):
    monkeypatch.setattr(doubts, "_TILE_CELLS", 10)
    numbers = np.array(changed((13, 2), -999), float, order=order)
    assert doubts.missing_codes(numbers, list("abcd"), Options()) == [("-999", "c")]


@pytest.mark.parametrize("case", REFUSALS)
def test_each_way_out_gives_its_table(case):
    contents, cause, tables, flags = REFUSALS[case]
    with pytest.raises(el.InputError) as refusal:
        read(contents, flags)
    message = str(refusal.value)
    assert message.count(cause) == 1
    ways = re.findall(rf"(?:{FLAG})(?: (?:{FLAG}))*", message)
    for way, expected in zip(ways, tables, strict=True):
        assert_array_equal(read(contents, f"{flags} {way}").values, np.array(expected, float), way)
