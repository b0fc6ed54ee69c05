import numpy as np
import pytest

from emu.compiler import vector
from emu.compiler.decorators import compiled
from emu.values import dtypes


@compiled
def call_all(buffer, start, count):
    bits = vector.nonzero_bits(buffer, start, count)
    return bits, vector.count_ones(bits), vector.lowest_one(bits | 1 << 40)


@pytest.mark.parametrize("dtype", ["bool", *dtypes.NAMES.values()])
def test_each_intrinsic_agrees_with_its_plain_twin(dtype):
    dtype, rng = dtypes.parse(dtype), np.random.default_rng(0)
    # Mostly zero bytes, with a sign bit or a lowest bit here and there.
    share = 0.4 / dtype.itemsize
    buffer = rng.choice(np.uint8([0, 0x80, 1]), 600 * dtype.itemsize, p=[1 - 2 * share, share, share]).view(dtype)
    as_compiled = buffer.view(np.dtype([("fp16_bits", np.uint16)], align=True)) if dtype == np.float16 else buffer
    for start in range(500):
        count = min(start % 64, vector.GROUP)
        bits = vector.plain_nonzero_bits(buffer, start, count)
        wanted = bits, vector.plain_count_ones(bits), vector.plain_lowest_one(bits | 1 << 40)
        assert call_all(as_compiled, start, count) == wanted


@compiled
def stream(target, source, nbytes):
    vector.stream_bytes(target, source, nbytes)
    vector.fence()


@pytest.mark.parametrize("lines", [0, 1, 7])
def test_streaming_copies_what_its_plain_twin_copies(lines):
    source, results = np.random.default_rng(0).integers(1, 256, 600, np.uint8), []
    for copy in (stream, vector.plain_stream_bytes):
        block = np.zeros(700, np.uint8)
        target = block[-block.ctypes.data % vector.LINE_BYTES :][:600]
        copy(target.ctypes.data, source[3:].ctypes.data, lines * vector.LINE_BYTES)
        results.append(target.tolist())
    assert results[0] == results[1]
