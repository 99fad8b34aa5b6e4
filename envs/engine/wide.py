"""Operations on many numbers at once, for kernels alone. Numba compiles loops this short one number at a time.

They are LLVM's portable vectors, so they suit any CPU. They take contiguous arrays, and do not check bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..board import MAX_LOCATIONS

WIDTH = 8  # orders in one `copy_orders`
BLOCK = 64  # numbers in one comparison


def _is_row_of(dtype: Any, array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (dtype, 1, "C")


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, index: Any, length: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), length)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _repeat(builder: Any, value: Any, length: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, length)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), length)(None))


def _copy_orders(typing: Any, source: Any, start: Any, target: Any, place: Any, bits: Any) -> Any:
    """`target[place : place + WIDTH] = source[start : start + WIDTH] | bits`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        orders = builder.load(_vector_at(context, builder, source, values[0], values[1], WIDTH), align=4)
        orders = builder.or_(orders, _repeat(builder, values[4], WIDTH))
        builder.store(orders, _vector_at(context, builder, target, values[2], values[3], WIDTH), align=4)

    if _is_row_of(types.int32, source) and _is_row_of(types.int32, target):
        return types.void(source, types.intp, target, types.intp, types.int32), build
    return None


def _count_of(typing: Any, owners: Any, power: Any) -> Any:
    """How often a power appears in a field of a board."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = ir.IntType(64)(0)
        for start in range(0, MAX_LOCATIONS, BLOCK):
            length = min(BLOCK, MAX_LOCATIONS - start)
            block = builder.load(_vector_at(context, builder, owners, values[0], total.type(start), length), align=1)
            equal = builder.icmp_signed("==", block, _repeat(builder, values[1], length))
            total = builder.add(
                total, builder.zext(builder.ctpop(builder.bitcast(equal, ir.IntType(length))), total.type)
            )
        return total

    return (types.int64(owners, types.int8), build) if _is_row_of(types.int8, owners) else None


def _subsets(typing: Any, sets: Any, start: Any, whole: Any) -> Any:
    """Bit i says whether `sets[start + i]` is a subset of `whole`, for a BLOCK of them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = builder.load(_vector_at(context, builder, sets, values[0], values[1], BLOCK), align=8)
        outside = builder.and_(block, _repeat(builder, builder.not_(values[2]), BLOCK))
        return builder.bitcast(builder.icmp_unsigned("==", outside, block.type(None)), ir.IntType(BLOCK))

    return (types.int64(sets, types.intp, types.int64), build) if _is_row_of(types.int64, sets) else None


def _lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))


subsets: Any = intrinsic(_subsets)
lowest_bit: Any = intrinsic(_lowest_bit)
copy_orders: Any = intrinsic(_copy_orders)
count_of: Any = intrinsic(_count_of)
