"""Lanes: one value for each of several samples, held in vector registers.

Lanes behave like numbers in a kernel, so an energy written for one labelling also evaluates
many side by side. Arithmetic is in int32 or float32, or in float64 on lanes that were loaded as
such; comparisons give lanes of booleans.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

_ELEMENTS = {
    types.boolean: ir.IntType(1),
    types.uint8: ir.IntType(8),
    types.int32: ir.IntType(32),
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
}
_BOOL, _BYTE, _INT, _FLOAT, _DOUBLE = _RANKED = tuple(_ELEMENTS)
_SCALARS = (types.Number, types.Boolean)
_FAST = ("reassoc", "contract", "nsz")


class Lanes(types.Type):
    """The numba type of `width` values of one kind."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.vector = ir.VectorType(_ELEMENTS[dtype], width)
        super().__init__(f"lanes({dtype}, {width})")

    def unify(self, context: Any, other: Any) -> "Lanes | None":
        """Let a variable start as a number and go on as lanes, as a running sum does."""
        return common(self, other)


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _element(kind: Any) -> Any:
    if isinstance(kind, Lanes):
        return kind.dtype
    kind = types.unliteral(kind)
    return _FLOAT if isinstance(kind, types.Float) else kind if kind in _RANKED else _INT


def common(*kinds: Any, least: Any = _BOOL) -> Lanes | None:
    """Return the lanes that can hold all of `kinds`, or None unless some are lanes."""
    widths = {kind.width for kind in kinds if isinstance(kind, Lanes)}
    if len(widths) != 1 or not all(isinstance(kind, (Lanes, *_SCALARS)) for kind in kinds):
        return None
    return Lanes(max(least, *map(_element, kinds), key=_RANKED.index), widths.pop())


@lower_cast(Lanes, Lanes)
@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _cast(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    if not isinstance(source, Lanes):
        value = context.cast(builder, value, source, target.dtype)
        value = builder.insert_element(target.vector(None), value, ir.IntType(32)(0))
        return builder.shuffle_vector(value, value, Lanes(_INT, target.width).vector(None))
    if source.dtype == _FLOAT:
        widen = builder.fpext
    elif target.dtype in (_FLOAT, _DOUBLE):
        widen = builder.sitofp if source.dtype == _INT else builder.uitofp
    else:
        widen = builder.zext
    return value if source == target else widen(value, target.vector)


def _define(
    function: Any,
    emit: Callable[..., Any],
    *,
    least: Any = _BOOL,
    result: Callable[[Lanes], Any] = lambda joint: joint,
    arity: int = 2,
) -> None:
    """Teach numba `function`; `emit(builder, kind, *values)` gets operands of one kind."""

    def returns(*kinds: Any) -> Any:
        joint = common(*kinds, least=least)
        return joint and result(joint)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        joint = common(*signature.args, least=least)
        operands = zip(values, signature.args, strict=True)
        return emit(builder, joint, *(context.cast(builder, *each, joint) for each in operands))

    if arity == 1:
        type_callable(function)(lambda _: lambda a: returns(a))
        lower_builtin(function, Lanes)(lower)
    else:
        type_callable(function)(lambda _: lambda a, b: returns(a, b))
        for pair in [(Lanes, Lanes), *(p for s in _SCALARS for p in ((Lanes, s), (s, Lanes)))]:
            lower_builtin(function, *pair)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Lanes, a: Any, b: Any) -> Any:
        if kind.dtype in (_FLOAT, _DOUBLE):
            return getattr(builder, f"f{name}")(a, b, flags=_FAST)
        return getattr(builder, name)(a, b)

    return emit


def _multiply(builder: Any, kind: Lanes, a: Any, b: Any) -> Any:
    """Multiply; a weight times a comparison, the usual term of an energy, becomes a mask."""
    for flag, other in ((a, b), (b, a)):
        if isinstance(flag, ir.CastInstr) and flag.operands[0].type.element == _ELEMENTS[_BOOL]:
            return builder.select(flag.operands[0], other, kind.vector(None))
    return _arithmetic("mul")(builder, kind, a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Lanes, a: Any, b: Any) -> Any:
        compare = {_INT: builder.icmp_signed} | dict.fromkeys(
            (_FLOAT, _DOUBLE), builder.fcmp_ordered
        )
        return compare.get(kind.dtype, builder.icmp_unsigned)(symbol, a, b)

    return emit


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: builder.select(
        _comparison(symbol)(builder, kind, a, b), a, b
    )


def _call(builder: Any, name: str, returns: Any, value: Any, **options: Any) -> Any:
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(returns, [value.type]), name
    )
    return builder.call(function, [value], **options)


def _whole(joint: Lanes) -> Lanes | None:
    return None if joint.dtype in (_FLOAT, _DOUBLE) else joint


def _flags(joint: Lanes) -> Lanes:
    return Lanes(_BOOL, joint.width)


for _name, _emit, _least in [
    ("add", _arithmetic("add"), _INT),
    ("sub", _arithmetic("sub"), _INT),
    ("mul", _multiply, _INT),
    ("truediv", _arithmetic("div"), _FLOAT),
]:
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _emit, least=_least)
for _name, _instruction, _least in [
    ("and", "and_", _BOOL),
    ("or", "or_", _BOOL),
    ("xor", "xor", _BOOL),
    ("lshift", "shl", _INT),
    ("rshift", "ashr", _INT),
]:
    for _prefix in ("", "i"):
        _operator = getattr(operator, f"__{_prefix}{_name}__")
        _define(_operator, _arithmetic(_instruction), least=_least, result=_whole)
for _name, _symbol in dict(eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=").items():  # noqa: C408
    _define(getattr(operator, _name), _comparison(_symbol), result=_flags)
_define(min, _choice("<"))
_define(max, _choice(">"))
_define(operator.invert, lambda builder, _, a: builder.not_(a), result=_whole, arity=1)


def popcount(bits: Any) -> Any:
    """Return how many of the low 32 bits are set, for a number or in each lane."""


def count(flags: Any) -> Any:
    """Return how many lanes are true; a plain boolean counts as one lane."""


def first_true(flags: Any) -> Any:
    """Return the first lane that is true, or else the number of lanes."""


def lowest(values: Any) -> Any:
    """Return the least of the lanes, which hold floats."""


def summed(values: Any) -> Any:
    """Return the sum of the lanes, which hold floats."""


def where(flags: Any, a: Any, b: Any) -> Any:
    """Return `a` where `flags` is true and `b` elsewhere."""


def _count_bits(builder: Any, value: Any) -> Any:
    kind = value.type
    suffix = f"v{kind.count}{kind.element}" if isinstance(kind, ir.VectorType) else kind
    return _call(builder, f"llvm.ctpop.{suffix}", kind, value)


def _count(builder: Any, kind: Lanes, flags: Any) -> Any:
    bits = builder.zext(builder.bitcast(flags, ir.IntType(kind.width)), ir.IntType(64))
    return _count_bits(builder, bits)


def _first_true(builder: Any, kind: Lanes, flags: Any) -> Any:
    place = builder.cttz(builder.bitcast(flags, ir.IntType(kind.width)), cgutils.false_bit)
    return builder.zext(place, ir.IntType(64))


def _lowest(builder: Any, kind: Lanes, values: Any) -> Any:
    name = f"llvm.vector.reduce.fmin.v{kind.width}f{kind.dtype.bitwidth}"
    return _call(builder, name, kind.vector.element, values, fastmath=("nnan", "nsz"))


def _summed(builder: Any, kind: Lanes, values: Any) -> Any:
    element, name = kind.vector.element, f"llvm.vector.reduce.fadd.v{kind.width}f32"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(element, [element, kind.vector]), name
    )
    return builder.call(function, [element(0), values], fastmath=_FAST)


_define(summed, _summed, result=lambda _: _FLOAT, arity=1)
_define(popcount, lambda builder, _, a: _count_bits(builder, a), least=_INT, arity=1)
_define(count, _count, result=lambda _: types.int64, arity=1)
_define(first_true, _first_true, result=lambda _: types.int64, arity=1)
_define(lowest, _lowest, result=lambda joint: joint.dtype, arity=1)
type_callable(popcount)(lambda _: lambda a: _INT if isinstance(a, types.Integer) else None)
type_callable(count)(lambda _: lambda a: types.int64 if a == _BOOL else None)


@lower_builtin(popcount, types.Integer)
def _popcount_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _count_bits(builder, context.cast(builder, values[0], signature.args[0], _INT))


@lower_builtin(count, types.Boolean)
def _count_boolean(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.zext(values[0], ir.IntType(64))


@type_callable(where)
def _type_where(context: Any) -> Any:
    return lambda flags, a, b: common(flags, a, b) or context.unify_types(a, b)


@lower_builtin(where, types.Any, types.Any, types.Any)
def _lower_where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    choices = zip(values[1:], signature.args[1:], strict=True)
    a, b = (context.cast(builder, *choice, signature.return_type) for choice in choices)
    return builder.select(values[0], a, b)
