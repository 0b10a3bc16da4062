"""Short vectors of float64 as values in Numba, so that a kernel handles 16 points at once.

Each operation is one portable LLVM instruction, which becomes AVX-512, AVX2 or NEON as the machine
allows. Numba's own vectoriser cannot keep such values in registers across a tree walk.

Arithmetic and comparisons work lane by lane, and a plain number stands for all lanes. A
comparison gives a mask, which supports ``&`` and ``|``.

Numba checks its cache against a kernel's own file only. After editing a part that other files
inline, delete this package's ``__pycache__``.
"""

# mypy: allow-untyped-calls

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from eigenlens.core.typing import Array

#: Points handled at once. Fewer share less of the walk; more share too few neighbours.
WIDTH = 16
#: A point's record: x, y, z and its position in the input.
RECORD = 4

Lanes: TypeAlias = Any
#: x, y and z, as numbers or as lanes.
Triple: TypeAlias = tuple[Lanes, Lanes, Lanes]
Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE_LINE = 64
# Callers allocate every array, so the kernels do without Numba's reference counts, which are
# atomic and would be shared between threads.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_njit: Any = numba.njit  # Its annotations leave out some of these options.


def kernel(function: Function) -> Function:
    """Compile at the first call, and cache beside the package or in the user's cache folder."""
    try:
        return _njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither folder can be written, so each process compiles for itself.
        return _njit(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a part of a kernel. Python cannot call it."""
    return _njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def aligned(*shape: int) -> Array:
    """An empty float64 array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.empty(size + _CACHE_LINE // 8)
    start = -room.ctypes.data % _CACHE_LINE // 8
    return room[start : start + size].reshape(shape)


def read_only(points: Array) -> Array:
    """A contiguous view, so that one compiled version serves any input."""
    view = np.ascontiguousarray(points).view()
    view.flags.writeable = False
    return view


class _Vector(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.ir = ir.VectorType(element, width)
        super().__init__(f"eigenlens {self.ir}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.ir)


_LANES = _Vector(ir.DoubleType(), WIDTH)
_MASK = _Vector(ir.IntType(1), WIDTH)
_RECORD = _Vector(ir.DoubleType(), RECORD)
_INDEX = ir.IntType(32)


def _define(name: Any, takes: tuple[Any, ...], gives: Any, emit: Callable[..., Any]) -> Any:
    """Teach Numba one signature of ``name``. A number is spread wherever lanes are taken."""

    def fits(given: Any, wanted: Any) -> bool:
        if isinstance(wanted, type):
            return isinstance(given, wanted)
        return given == wanted or (wanted == _LANES and isinstance(given, types.Number))

    def infer(*given: Any) -> Any:
        ours = name.__module__ == __name__ or any(isinstance(x, _Vector) for x in given)
        return gives if ours and len(given) == len(takes) and all(map(fits, given, takes)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def prepare(value: Any, given: Any, wanted: Any) -> Any:
            if wanted is types.Array:
                return context.make_array(given)(context, builder, value).data
            if wanted == _LANES and given != _LANES:
                return _spread(builder, context.cast(builder, value, given, types.float64))
            return value

        result = emit(builder, *map(prepare, values, signature.args, takes))
        return context.get_dummy_value() if gives == types.none else result

    # Numba reads a typer's parameters, so their number must be spelt out.
    typers: list[Any] = [
        lambda a: infer(a),
        lambda a, b: infer(a, b),
        lambda a, b, c: infer(a, b, c),
    ]
    type_callable(name)(lambda context: typers[len(takes) - 1])
    if name.__module__ == __name__:
        patterns = [tuple(types.Any if wanted == _LANES else wanted for wanted in takes)]
    else:  # Python's own operators keep their meaning for plain numbers.
        patterns = [takes]
        if takes == (_LANES, _LANES):
            patterns += [(_LANES, types.Number), (types.Number, _LANES)]
    for pattern in patterns:
        lower_builtin(name, *pattern)(lower)
    return name


def _new(takes: tuple[Any, ...], gives: Any, emit: Callable[..., Any]) -> Any:
    def operation(*values: Any) -> Any:
        raise TypeError("lanes exist only inside compiled kernels")

    return _define(operation, takes, gives, emit)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_LANES.ir(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, *values: _call(builder, f"llvm.{name}.v{WIDTH}f64", *values)


def _compare(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _pick(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _count(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.zext(builder.ctpop(bits), ir.IntType(64))


def _memory(kind: _Vector) -> tuple[Any, Any]:
    """Reading and writing the ``row``-th vector of a C-contiguous float64 array."""

    def address(builder: Any, data: Any, row: Any) -> Any:
        return builder.gep(builder.bitcast(data, kind.ir.as_pointer()), [row])

    def read(builder: Any, data: Any, row: Any) -> Any:
        return builder.load(address(builder, data, row), align=8)

    def write(builder: Any, data: Any, row: Any, value: Any) -> Any:
        return builder.store(value, address(builder, data, row), align=8)

    place = (types.Array, types.Integer)
    return _new(place, kind, read), _new((*place, kind), types.none, write)


for _operators, _emit in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
):
    for _operator in _operators:
        _define(_operator, (_LANES, _LANES), _LANES, _emit)
for _sign, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq"}.items():
    _define(getattr(operator, _name), (_LANES, _LANES), _MASK, _compare(_sign))
_define(operator.and_, (_MASK, _MASK), _MASK, ir.IRBuilder.and_)
_define(operator.or_, (_MASK, _MASK), _MASK, ir.IRBuilder.or_)

load, store = _memory(_LANES)
load_record, store_record = _memory(_RECORD)
#: The same number in every lane.
spread = _new((_LANES,), _LANES, lambda builder, value: value)
where = _new((_MASK, _LANES, _LANES), _LANES, ir.IRBuilder.select)
#: How many lanes of a mask are set.
count = _new((_MASK,), types.int64, _count)
sqrt = _new((_LANES,), _LANES, _math("sqrt"))
absolute = _new((_LANES,), _LANES, _math("fabs"))
#: ``a * b + c``, fused where the machine can.
multiply_add = _new((_LANES,) * 3, _LANES, _math("fmuladd"))
lower = _new((_LANES, _LANES), _LANES, _pick("<"))
upper = _new((_LANES, _LANES), _LANES, _pick(">"))
lower_record = _new((_RECORD, _RECORD), _RECORD, _pick("<"))
upper_record = _new((_RECORD, _RECORD), _RECORD, _pick(">"))


@inlined
def point(rows: Array, row: int) -> Triple:
    """The first three values of a row. An unsigned index spares the test for a negative one."""
    at = np.uint64(row)
    return rows[at, 0], rows[at, 1], rows[at, 2]


@inlined
def minus(a: Triple, b: Triple) -> Triple:
    """The difference."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def dot(a: Triple, b: Triple) -> Lanes:
    """The dot product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def mix(p: Lanes, a: Triple, q: Lanes, b: Triple) -> Triple:
    """``p a + q b``."""
    return p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]


@inlined
def squared(a: Triple) -> Lanes:
    """Squared length. Boxes and points share this rounding, so a box never hides its point."""
    return multiply_add(a[0], a[0], multiply_add(a[1], a[1], a[2] * a[2]))
