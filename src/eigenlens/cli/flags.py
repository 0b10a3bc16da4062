"""The flags that several commands share, apart from those for reading a table."""

from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter, Token

from eigenlens.core.errors import InputError


def shown_default(value: object) -> Any:
    """What the help gives as a flag's default: nothing for a flag that is simply absent."""
    return None if value is None or value is False or value == () else str(value)


def _number(_: type, tokens: Sequence[Token]) -> float | None:
    word = tokens[0].value.strip()
    if word.lower() == "auto":
        return None
    try:
        number = float(word.removesuffix("%"))
    except ValueError:
        raise InputError(f'"{word}" is no number; give one such as 0.5, 50% or auto') from None
    if word.endswith("%"):
        return number / 100
    return int(number) if number.is_integer() else number


def _share(_: type, tokens: Sequence[Token]) -> float:
    if (number := _number(_, tokens)) is None:
        raise InputError("a share is not chosen from the data; give one such as 0.5 or 50%")
    return number


#: A fraction or a percentage.
Share = Annotated[float, Parameter(converter=_share)]
#: A whole number as an int, any other or a percentage as a float, or None for ``auto``.
Number = Annotated[float | None, Parameter(converter=_number)]
Components = Annotated[Number, Parameter(alias="-k")]
