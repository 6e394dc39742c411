"""Indexing an array with lanes, as in `table[labels[site], labels[other]]`.

Gathering lane by lane is slow. But samples mostly offer a site just two labels, and then a few
entries, blended by comparisons, fill all the lanes.
"""

import operator
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from mrfseg.jit.kernels import INLINED
from mrfseg.jit.lanes import Lanes, common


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
    kinds = [kind.dtype if isinstance(kind, Lanes) else types.unliteral(kind) for kind in index]
    axes = [axis for axis, kind in enumerate(index) if isinstance(kind, Lanes)]
    lanes = common(array.dtype, Lanes(types.boolean, index[axes[0]].width))
    whole = all(isinstance(kind, types.Integer) for kind in kinds)
    if lanes is None or len(kinds) != array.ndim or not whole:
        return None
    plain = array.dtype(array, types.Tuple(kinds))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        indices = cgutils.unpack_tuple(builder, values[1])
        splits = [_split(context, builder, index[axis], indices[axis]) for axis in axes]
        result = cgutils.alloca_once_value(builder, lanes.vector(None))

        def entry(chosen: Any, kind: Any) -> Any:
            at = dict(enumerate(indices)) | dict(zip(axes, chosen, strict=True))
            place = context.make_tuple(builder, plain.args[1], list(at.values()))
            value = context.get_function(operator.getitem, plain)(builder, (values[0], place))
            return context.cast(builder, value, array.dtype, kind)

        def blend(*chosen: Any) -> Any:
            if len(chosen) == len(axes):
                return entry(chosen, lanes)
            first, second, differs, _ = splits[len(chosen)]
            return builder.select(differs, blend(*chosen, second), blend(*chosen, first))

        others = reduce(builder.add, (split.others for split in splits))
        with builder.if_else(cgutils.is_null(builder, others), likely=True) as (few, many):
            with few:
                builder.store(blend(), result)
            with many, cgutils.for_range(builder, cgutils.int32_t(lanes.width)) as loop:
                chosen = [builder.extract_element(indices[axis], loop.index) for axis in axes]
                value = entry(chosen, lanes.dtype)
                builder.store(
                    builder.insert_element(builder.load(result), value, loop.index), result
                )
        return builder.load(result)

    return lanes(array, index), emit


class _Split(NamedTuple):
    first: Any  # the first lane's value
    second: Any  # the next that differs from it, if any does
    differs: Any  # the lanes that do
    others: Any  # how many hold neither. As a mask, this would take AVX2 twice the time.


def _split(context: Any, builder: Any, kind: Lanes, values: Any) -> _Split:
    word = ir.IntType(kind.width)

    def unlike(lane: Any) -> tuple[Any, Any]:
        value = builder.extract_element(values, lane)
        spread = context.cast(builder, value, kind.dtype, kind)
        return value, builder.icmp_unsigned("!=", values, spread)

    first, differs = unlike(word(0))
    marks = builder.bitcast(differs, word)
    lane = builder.cttz(builder.or_(marks, word(1 << kind.width - 1)), cgutils.true_bit)
    second, again = unlike(lane)
    others = builder.ctpop(builder.and_(marks, builder.bitcast(again, word)))
    return _Split(first, second, differs, others)
