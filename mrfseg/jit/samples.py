"""Lanes in memory, and views that let a model read many labellings as if they were one."""

import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload

from mrfseg._arrays import Ints, Labels
from mrfseg.jit.kernels import INLINED, inline
from mrfseg.jit.lanes import Lanes, common

NARROW, WIDE = 8, 64


class Narrow(NamedTuple):
    """`view[site]` is row `rows[site]` of `table`, as NARROW lanes."""

    rows: Ints
    table: Labels


class Wide(NamedTuple):
    """`view[site]` is row `rows[site]` of `table`, as WIDE lanes."""

    rows: Ints
    table: Labels


class _Single(NamedTuple):
    """`view[site]` is one lane of such a row."""

    rows: Ints
    table: Labels
    lane: int


_WIDTHS: dict[Any, int] = {Narrow: NARROW, Wide: WIDE}


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: Lanes) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), lanes.vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, start: Any, width: Any) -> Any:
    """Return `array.ravel()[start : start + width]` as lanes; booleans come as bytes."""
    lanes = Lanes(types.uint8 if array.dtype == types.boolean else array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], lanes), align=1)

    return lanes(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """Write lanes to `array.ravel()[start:]`."""
    lanes = Lanes(array.dtype, values.width)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        address = _address(context, builder, array, operands[0], operands[1], lanes)
        builder.store(context.cast(builder, operands[2], values, lanes), address, align=1)

    return types.void(array, types.intp, values), emit


@intrinsic(prefer_literal=True)
def spread(_: Any, value: Any, width: Any) -> Any:
    """Return `width` lanes that all hold `value`, as a float."""
    lanes = Lanes(types.float32, width.literal_value)
    return lanes(value, width), lambda c, builder, _, v: c.cast(builder, v[0], value, lanes)


@intrinsic
def _with_lane(_: Any, lanes: Any, lane: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.insert_element(
            values[0], values[2], builder.trunc(values[1], ir.IntType(32))
        )

    return lanes(lanes, types.int64, types.float32), emit


@overload(operator.getitem, jit_options=INLINED, strict=False)
def _read(view: Any, site: Any) -> Any:
    kind = getattr(view, "instance_class", None)
    if kind is _Single:
        return lambda view, site: np.int32(view.table[view.rows[site], view.lane])
    if kind in _WIDTHS and not isinstance(site, types.Literal):
        width = _WIDTHS[kind]
        return lambda view, site: load(view.table, view.rows[np.uint32(site)] * width, width)
    return None


@overload(operator.getitem, jit_options=INLINED, strict=False)
def _index(array: Any, index: Any) -> Any:
    indices = index.types if isinstance(index, types.BaseTuple) else [index]
    if not (isinstance(array, types.Array) and any(isinstance(each, Lanes) for each in indices)):
        return None
    if isinstance(index, Lanes):
        return lambda array, index: _look_up(array, (index,))
    return lambda array, index: _look_up(array, index)


@intrinsic
def _look_up(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` in each lane, where some of the indices are lanes.

    Gathering is slow. But samples mostly offer a site just two labels, and then a few entries,
    blended by comparisons, fill all the lanes.
    """
    kinds = [kind.dtype if isinstance(kind, Lanes) else types.unliteral(kind) for kind in index]
    if len(kinds) != array.ndim or not all(isinstance(kind, types.Integer) for kind in kinds):
        return None
    axes = [axis for axis, kind in enumerate(index) if isinstance(kind, Lanes)]
    lanes = common(array.dtype, Lanes(types.boolean, index[axes[0]].width))
    if lanes is None:
        return None
    plain = array.dtype(array, types.Tuple(kinds))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        indices = cgutils.unpack_tuple(builder, values[1])

        def entry(chosen: Any, kind: Any) -> Any:
            at = dict(enumerate(indices)) | dict(zip(axes, chosen, strict=True))
            at = context.make_tuple(builder, plain.args[1], list(at.values()))
            value = context.get_function(operator.getitem, plain)(builder, (values[0], at))
            return context.cast(builder, value, array.dtype, kind)

        def blend(*chosen: Any) -> Any:
            if len(chosen) == len(axes):
                return entry(chosen, lanes)
            first, second, differs, _ = splits[len(chosen)]
            return builder.select(differs, blend(*chosen, second), blend(*chosen, first))

        def gather() -> Any:
            result = cgutils.alloca_once_value(builder, lanes.vector(None))
            with cgutils.for_range(builder, cgutils.int32_t(lanes.width)) as loop:
                chosen = [builder.extract_element(indices[axis], loop.index) for axis in axes]
                value = entry(chosen, lanes.dtype)
                builder.store(
                    builder.insert_element(builder.load(result), value, loop.index), result
                )
            return builder.load(result)

        splits = [_split(context, builder, index[axis], indices[axis]) for axis in axes]
        others = reduce(builder.or_, (split[-1] for split in splits))
        result = cgutils.alloca_once(builder, lanes.vector)
        with builder.if_else(cgutils.is_null(builder, others), likely=True) as (few, many):
            with few:
                builder.store(blend(), result)
            with many:
                builder.store(gather(), result)
        return builder.load(result)

    return lanes(array, index), emit


def _split(context: Any, builder: Any, kind: Lanes, values: Any) -> tuple[Any, Any, Any, Any]:
    """Return the first two values, the lanes that differ from the first, and bits for any third."""
    word = ir.IntType(kind.width)

    def unlike(lane: Any) -> tuple[Any, Any]:
        value = builder.extract_element(values, lane)
        return value, builder.icmp_unsigned(
            "!=", values, context.cast(builder, value, kind.dtype, kind)
        )

    first, differs = unlike(word(0))
    marks = builder.bitcast(differs, word)
    second, again = unlike(
        builder.cttz(builder.or_(marks, word(1 << kind.width - 1)), cgutils.true_bit)
    )
    return first, second, differs, builder.and_(marks, builder.bitcast(again, word))


def method(name: str) -> Callable[..., Any]:
    """Return `call(model, labels, site)`, which runs that method of a named tuple in a kernel.

    On a view it returns lanes. A method that branches on a label, or does anything else that
    lanes cannot, is run on one lane after another.
    """

    def call(model: Any, labels: Any, site: int) -> Any: ...

    @overload(call, jit_options=INLINED, strict=False)
    def compile_call(model: Any, labels: Any, site: Any) -> Any:
        body = _inline_once(getattr(model.instance_class, name))
        width = _WIDTHS.get(getattr(labels, "instance_class", None))
        if width is None:
            return lambda model, labels, site: body(model, labels, site)
        if _compiles(body, (model, labels, site)):
            return lambda model, labels, site: spread(body(model, labels, site), width)

        def lane_by_lane(model: Any, labels: Any, site: Any) -> Any:
            lanes = spread(0.0, width)
            for lane in range(width):
                single = _Single(labels.rows, labels.table, lane)
                lanes = _with_lane(lanes, lane, body(model, single, site))
            return lanes

        return lane_by_lane

    return call


_inline_once = cache(inline)


def _compiles(function: Any, signature: tuple[Any, ...]) -> bool:
    context = cpu_target.typing_context
    context.refresh()
    try:
        context.resolve_function_type(context.resolve_value_type(function), signature, {})
    except errors.TypingError:
        return False
    return True


def instance_test(kind: type) -> Callable[[Any], bool]:
    """Return `test(value)`: `isinstance(value, kind)` for a named tuple, usable in a kernel."""

    def test(value: Any) -> bool:
        return isinstance(value, kind)

    @overload(test, jit_options=INLINED, strict=False)
    def compile_test(value: Any) -> Any:
        answer = issubclass(value.instance_class, kind)
        return lambda value: answer

    return test
