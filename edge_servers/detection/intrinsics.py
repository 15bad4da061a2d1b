"""The processor's instructions that kernels need, and that Numba does not choose by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from edge_servers.kernels import Records, inlined

_CACHE_LINE = 64


@inlined
def prefetch(array: Records, row: int, rows: int = 1) -> None:
    """Ask the processor for rows that will soon be needed, and go on without waiting.

    Once the tables outgrow its cache, most of a packet's cost is waiting for memory.
    """
    size = rows * array.itemsize * (array.shape[-1] if array.ndim > 1 else 1)
    start = np.int64(array.ctypes.data) + row * array.strides[0]
    for offset in range(0, size, _CACHE_LINE):
        _prefetch_line(start + offset)
    _prefetch_line(start + size - 1)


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


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(typing_context: Any, address: Any = None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        to_read, every_level, as_data = word(0), word(3), word(1)
        builder.call(call, [builder.inttoptr(arguments[0], pointer), to_read, every_level, as_data])

    return types.void(types.int64), generate
