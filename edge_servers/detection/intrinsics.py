"""The processor's instructions that kernels need, and that Numba does not choose by itself."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, overload

from edge_servers.kernels import Records, inlined

_CACHE_LINE, _WORD = 64, 8


@inlined
def prefetch(array: Records, row: int, items: int = 1) -> None:
    """Ask the processor for the items from a row on, and go on without waiting.

    Once the tables outgrow its cache, most of a packet's cost is waiting for memory.
    """
    size = items * _item_size(array)
    start = np.int64(array.ctypes.data) + row * array.strides[0]
    for line in range((size + _CACHE_LINE - 1) // _CACHE_LINE):
        _prefetch_line(start + line * _CACHE_LINE)
    _prefetch_line(start + size - 1)


@inlined
def lowest_bit(bits: int) -> int:
    return trailing_zeros(bits)  # type: ignore[no-any-return]


def add_floats(row: Records, values: Records, count: int) -> None:
    """Add the first ``count`` of ``values``, which is a constant, with vector instructions."""
    row[:count] += values[:count]


@overload(add_floats, prefer_literal=True, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _compiled_add_floats(row: Any, values: Any, count: Any) -> Any:
    def add(row: Any, values: Any, count: Any) -> Any:
        _add_vector(row, values, count)

    return add


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _add_vector(typing_context: Any, row: Any, values: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), count.literal_value).as_pointer()
        sums, added = (
            builder.bitcast(context.make_array(kind)(context, builder, array).data, vector)
            for kind, array in zip((row, values), arguments, strict=False)
        )
        total = builder.fadd(builder.load(sums, align=4), builder.load(added, align=4))
        builder.store(total, sums, align=4)

    return types.void(row, values, count), generate


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def rows_that_begin(
    typing_context: Any, array: Any, first: Any, count: Any = None, word: Any = None
) -> Any:
    """A bit for each of ``count`` records, a constant, that is set if it begins with ``word``."""
    rows, width = count.literal_value, array.dtype.size // _WORD

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def picked(vector: Any, positions: Iterable[int]) -> Any:
            mask = ir.Constant(ir.VectorType(ir.IntType(32), rows), list(positions))
            return builder.shuffle_vector(vector, vector, mask)

        data = context.make_array(array)(context, builder, arguments[0]).data
        kind = ir.VectorType(ir.IntType(64), rows * width).as_pointer()
        words = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), kind), align=1)
        wanted = builder.bitcast(arguments[3], ir.VectorType(ir.IntType(64), 1))
        are_equal = builder.icmp_unsigned(
            "==", picked(words, range(0, rows * width, width)), picked(wanted, [0] * rows)
        )
        return builder.zext(builder.bitcast(are_equal, ir.IntType(rows)), ir.IntType(64))

    return types.int64(array, types.int64, count, types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _item_size(typing_context: Any, array: Any = None) -> Any:
    """As a constant, which an array's ``itemsize`` is not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.IntType(64)(context.get_abi_sizeof(context.get_data_type(array.dtype)))

    return types.int64(array), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(typing_context: Any, address: Any = None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, every_level, as_data = word(0), word(3), word(1)
        builder.call(call, [builder.inttoptr(arguments[0], pointer), to_read, every_level, as_data])

    return types.void(types.int64), generate
