"""Lanes in memory, and views that let a model read many labellings as if they were one."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import errors, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload

from mrfseg._arrays import Ints, Labels
from mrfseg.jit import tables  # noqa: F401 (it lets a model index its arrays with lanes)
from mrfseg.jit.kernels import INLINED, inline
from mrfseg.jit.lanes import Lanes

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
