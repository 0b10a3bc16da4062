"""Formats that a library reads whole: ORC, JSON Lines, SPSS, Stata, SAS and R."""

import warnings
from collections import Counter
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenlens.core.errors import InputError, require
from eigenlens.core.wording import listed
from eigenlens.frames.lookup import choose_key, find_all
from eigenlens.frames.options import Options
from eigenlens.frames.table import numbered_columns, numbered_rows
from eigenlens.io.tables.formats.detect import Opened
from eigenlens.io.tables.formats.typed import read_typed
from eigenlens.io.tables.layout.blocks import Contents


def read(file: Opened, options: Options) -> Contents:
    """The file's table."""
    if file.format == "orc":
        return read_typed(import_module("pyarrow.orc").read_table(file.stream), options)
    return {"jsonl": _read_json, "r": _read_r}.get(file.format, _read_stat)(file, options)


def _read_json(file: Opened, options: Options) -> Contents:
    """A field of a nested object is called ``name.field``."""
    try:
        table = import_module("pyarrow.json").read_json(file.stream)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"this is JSON, but not JSON Lines with one type in each field ({error}); write one "
            "object to a line, or save the table as CSV"
        ) from error
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return read_typed(table, options)


def _read_stat(file: Opened, options: Options) -> Contents:
    """A variable whose values all have labels is a label, unless it is ordinal.

    SPSS calls any number a scale by default, so that counts only for items that share their labels.
    """
    reader = getattr(require("pyreadstat", "formats"), f"read_{file.format}")
    told = {"encoding": options.encoding} if options.encoding else {}
    frame, about = reader(file.stream, **told)
    names, labels, measures = list(frame), about.variable_value_labels, about.variable_measure
    wanted = {names[place] for place in find_all((*options.numeric, *options.columns), names)}
    uses = Counter(map(str, labels.values()))
    coded = [
        name
        for name, levels in labels.items()
        if name not in {*wanted, *options.features} and measures.get(name) != "ordinal"
        if measures.get(name) != "scale" or uses[str(levels)] == 1
        if frame[name].dropna().isin(list(levels)).all()
    ]
    frame = frame.assign(**{name: frame[name].map(labels[name]) for name in coded})
    layout, parsed = read_typed(pa.Table.from_pandas(frame), options)
    note = f"Read as the labels of their values: {listed(coded)}; --numeric COLUMN measures one."
    return replace(layout, notes=(*layout.notes, note)) if coded else layout, parsed


def _read_r(file: Opened, options: Options) -> Contents:
    """The data frame or the matrix in an .rds or .RData file. No R code is run."""
    rdata, data = require("rdata", "formats"), file.stream.read()
    suffix, encoding = ".rda" if data[:2] == b"RD" else ".rds", options.encoding or "utf-8"
    try:
        # The warnings are about classes of which only the data is read.
        with warnings.catch_warnings(action="ignore"):
            parsed = rdata.parser.parse_data(data, extension=suffix)
            contents = rdata.conversion.convert(parsed, default_encoding=encoding)
    except NotImplementedError as error:
        raise InputError(
            f"this R object cannot be read ({error}); save a plain data frame"
        ) from error
    if not (frames := _frames(contents, "")):
        raise InputError("this R object is no data frame or matrix; save one with saveRDS")
    frame = frames[choose_key(options.key, list(frames), "table")].rename(columns=str)
    if frame.index.astype(str).equals(numbered_rows(len(frame)).astype(str)):
        frame = frame.reset_index(drop=True)
    return read_typed(pa.Table.from_pandas(frame), replace(options, key=None))


def _frames(contents: Any, name: str) -> dict[str, pd.DataFrame]:
    """An item of a list is called ``name.item``."""
    if isinstance(contents, dict):
        inner = (_frames(value, f"{name}.{key}".lstrip(".")) for key, value in contents.items())
        return {key: frame for frames in inner for key, frame in frames.items()}
    if getattr(contents, "ndim", 0) != 2:
        return {}
    if isinstance(contents, np.ndarray):
        contents = pd.DataFrame(contents, columns=numbered_columns(contents.shape[1]))
    elif not isinstance(contents, pd.DataFrame):
        contents = contents.to_pandas().rename_axis(index=None)
    return {name or "1": contents}
