"""Formats that a library reads whole: Arrow's own, JSON Lines, SPSS, Stata, SAS and R."""

import warnings
from dataclasses import replace
from importlib import import_module
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError, require
from eigenlens.core.wording import listed
from eigenlens.frames.lookup import find_all, unknown
from eigenlens.frames.options import Options
from eigenlens.frames.table import numbered_rows
from eigenlens.io.tables.formats.typed import read_typed
from eigenlens.io.tables.layout.assemble import RawTable

_ARROW_READERS = {
    "feather": ("pyarrow.feather", "read_table"),
    "orc": ("pyarrow.orc", "read_table"),
    "jsonl": ("pyarrow.json", "read_json"),
}


def read_with_pyarrow(kind: str, stream: IO[bytes], options: Options) -> RawTable:
    """A field of a nested JSON object is called ``name.field``."""
    if kind == "arrow":
        return read_typed(pa.ipc.open_stream(stream).read_all(), options)
    module, reader = _ARROW_READERS[kind]
    try:
        table = getattr(import_module(module), reader)(stream)
    except pa.ArrowInvalid as error:
        if kind != "jsonl":
            raise
        raise InputError(
            f"this is JSON, but not JSON Lines with one type in each field ({error}); write one "
            "object to a line, or save the table as CSV"
        ) from error
    while kind == "jsonl" and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return read_typed(table, options)


def read_with_readstat(kind: str, stream: IO[bytes], options: Options) -> RawTable:
    """A variable whose values all have labels is a label, unless it is a scale or ordinal."""
    reader = getattr(require("pyreadstat", "formats"), f"read_{kind}")
    frame, about = reader(stream, **({"encoding": options.encoding} if options.encoding else {}))
    names = list(frame.columns)
    wanted = {names[place] for place in find_all((*options.numeric, *options.columns), names)}
    coded = [
        name
        for name, labels in about.variable_value_labels.items()
        if name not in {*wanted, *options.features}
        and about.variable_measure.get(name) not in ("scale", "ordinal")
        and frame[name].dropna().isin(list(labels)).all()
    ]
    for name in coded:
        frame[name] = frame[name].map(about.variable_value_labels[name])
    raw = read_typed(pa.Table.from_pandas(frame), options)
    note = f"Read as the labels of their values: {listed(coded)}; --numeric COLUMN measures one."
    return replace(raw, table=raw.table.noting(note)) if coded else raw


def read_r(stream: IO[bytes], options: Options) -> RawTable:
    """The data frame or the matrix in an .rds or .RData file. No R code is run."""
    rdata = require("rdata", "formats")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about classes of which only the data is read.
        try:
            data = stream.read()
            parsed = rdata.parser.parse_data(
                data, extension=".rda" if data[:2] == b"RD" else ".rds"
            )
            contents = rdata.conversion.convert(
                parsed, default_encoding=options.encoding or "utf-8"
            )
        except NotImplementedError as error:
            raise InputError(
                f"this R object cannot be read ({error}); save a plain data frame or matrix"
            ) from error
    frames = _frames(contents, "")
    key = options.key or (next(iter(frames)) if len(frames) == 1 else None)
    if key is None:
        raise InputError(
            f"there are several tables; choose one with {' or '.join(f'--key {x}' for x in frames)}"
            if frames
            else "this R object is no data frame or matrix; save one with saveRDS"
        )
    if key not in frames:
        raise unknown("--key", key, frames, "table")
    frame = frames[key].rename(columns=str)
    numbers = numbered_rows(len(frame))
    if frame.index.astype(str).equals(numbers.astype(str)):
        frame = frame.reset_index(drop=True)
    return read_typed(pa.Table.from_pandas(frame), options)


def _frames(contents: Any, name: str) -> dict[str, pd.DataFrame]:
    """An item of a list is called ``name.item``."""
    if isinstance(contents, dict):
        inner = (_frames(value, f"{name}.{key}".lstrip(".")) for key, value in contents.items())
        return {key: frame for frames in inner for key, frame in frames.items()}
    if getattr(contents, "ndim", 0) != 2:
        return {}
    if isinstance(contents, np.ndarray):
        contents = pd.DataFrame(contents).rename(columns=lambda place: f"V{place + 1}")
    frame = contents if isinstance(contents, pd.DataFrame) else contents.to_pandas()
    return {name or "1": frame if frame is contents else frame.rename_axis(index=None)}
