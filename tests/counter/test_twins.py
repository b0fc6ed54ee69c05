"""Each shipped primitive has a plain twin: the algorithm that its formula bills, as code that is counted.

The two must give the same values, and the formula must be within 25% of the twin's tuned cycles.
"""

import importlib
import pkgutil
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.cpython.unsafe.numbers import trailing_zeros

import emu
import kernels
from emu.core.arithmetic import Arithmetic
from emu.core.indexing import Indexing
from emu.core.plugin_primitives import NAMES
from emu.runtime.kernel import Kernel
from kernels import fourier, movement
from kernels.geometry import Window
from kernels.products import unfolded

N, SIDE = 4096, 64
RNG = np.random.default_rng(0)
FLOATS = RNG.standard_normal((2, N), np.float32)
TIES = RNG.integers(0, 3, (2, N)).astype(np.float32)
INDICES = RNG.integers(0, N, (2, N), np.int32)
LABELS = RNG.integers(-SIDE, SIDE, (2, N), np.int32)


class Pair(NamedTuple):
    """Both functions take the core, an output and two inputs of N elements, and N."""

    primitive: object
    twin: object
    inputs: np.ndarray = FLOATS
    out_dtype: object = None


PAIRS = {}


def twin_of(primitive, *data):
    def declare(twin):
        PAIRS[twin.__name__.removeprefix("plain_")] = Pair(primitive, twin, *data)

    return declare


def each_element(primitive, function, *data):
    function = numba.njit(function)

    def twin(core, out, a, b, n):
        for i in range(n):
            out[i] = function(a[i], b[i])

    return Pair(primitive, twin, *data)


MASKS = TIES, np.uint8
PAIRS |= {
    "fill": each_element(lambda core, out, a, b, n: core.fill(out, n), lambda x, y: N),
    "copy": each_element(lambda core, out, a, b, n: core.copy(out, a), lambda x, y: x, LABELS, np.float32),
    "add": each_element(lambda core, out, a, b, n: core.add(out, a, b), lambda x, y: x + y),
    "subtract": each_element(lambda core, out, a, b, n: core.subtract(out, a, b), lambda x, y: x - y),
    "multiply": each_element(lambda core, out, a, b, n: core.multiply(out, a, b), lambda x, y: x * y),
    "divide": each_element(lambda core, out, a, b, n: core.divide(out, a, b), lambda x, y: x / y),
    "minimum": each_element(lambda core, out, a, b, n: core.minimum(out, a, b), lambda x, y: min(x, y)),
    "maximum": each_element(lambda core, out, a, b, n: core.maximum(out, a, b), lambda x, y: max(x, y)),
    "equal": each_element(lambda core, out, a, b, n: core.equal(out, a, b), lambda x, y: x == y, *MASKS),
    "not_equal": each_element(lambda core, out, a, b, n: core.not_equal(out, a, b), lambda x, y: x != y, *MASKS),
    "less": each_element(lambda core, out, a, b, n: core.less(out, a, b), lambda x, y: x < y, *MASKS),
    "less_equal": each_element(lambda core, out, a, b, n: core.less_equal(out, a, b), lambda x, y: x <= y, *MASKS),
    "greater": each_element(lambda core, out, a, b, n: core.greater(out, a, b), lambda x, y: x > y, *MASKS),
    "greater_equal": each_element(
        lambda core, out, a, b, n: core.greater_equal(out, a, b), lambda x, y: x >= y, *MASKS
    ),
    "select": each_element(lambda core, out, a, b, n: core.select(out, a, b, 7), lambda x, y: y if x else 7, LABELS),
}


@twin_of(lambda core, out, a, b, n: core.fill(out[:1], core.sum(a)))
def plain_sum(core, out, a, b, n):
    total = np.float32(0)
    for i in range(n):
        total += a[i]
    out[0] = total


@twin_of(lambda core, out, a, b, n: core.fill(out[:1], core.min(a)), LABELS)
def plain_min(core, out, a, b, n):
    least = a[0]
    for i in range(n):
        least = min(least, a[i])
    out[0] = least


@twin_of(lambda core, out, a, b, n: core.fill(out[:1], core.max(a)), LABELS)
def plain_max(core, out, a, b, n):
    most = a[0]
    for i in range(n):
        most = max(most, a[i])
    out[0] = most


@twin_of(lambda core, out, a, b, n: core.fill(out[:1], core.count_nonzero(a)), LABELS)
def plain_count_nonzero(core, out, a, b, n):
    hits = 0
    for i in range(n):
        hits += a[i] != 0
    out[0] = hits


@twin_of(lambda core, out, a, b, n: core.fill(out[:1], core.prefix_sum(a, 0)), LABELS)
def plain_prefix_sum(core, out, a, b, n):
    carry = 0
    for i in range(n):
        a[i], carry = carry, carry + a[i]
    out[0] = carry


@twin_of(lambda core, out, a, b, n: core.scatter(out, a, 1), INDICES)
def plain_scatter(core, out, a, b, n):
    for i in range(n):
        out[a[i]] = 1


@twin_of(lambda core, out, a, b, n: core.gather(out, b, a), INDICES)
def plain_gather(core, out, a, b, n):
    for i in range(n):
        out[i] = b[a[i]]


@twin_of(lambda core, out, a, b, n: core.product(out.reshape(SIDE, -1), a.reshape(SIDE, -1), b.reshape(SIDE, -1)))
def plain_product(core, out, a, b, n):
    """Both factors are packed first. Then 4 rows of 2 vectors of sums stay in registers through the depth."""
    side, sums = n // SIDE, core.alloc(32, a.dtype)
    packed_a, packed_b = core.alloc(n, a.dtype), core.alloc(n, a.dtype)
    for i in range(n):
        packed_a[i], packed_b[i] = a[i], b[i]
    for top in range(0, side, 4):
        for left in range(0, side, 8):
            sums[:] = 0
            for k in range(side):
                for i in range(4):
                    factor = packed_a[(top + i) * side + k]
                    for j in range(8):
                        sums[8 * i + j] += factor * packed_b[k * side + left + j]
            for i in range(4):
                for j in range(8):
                    out[(top + i) * side + left + j] = sums[8 * i + j]


@twin_of(lambda core, out, a, b, n: core.wrap(a, SIDE), LABELS)
def plain_wrap(core, out, a, b, n):
    for i in range(n):
        a[i] += SIDE if a[i] < 0 else 0


@twin_of(lambda core, out, a, b, n: core.ravel(out, a, (n, SIDE, 1), 0), abs(LABELS) % SIDE)
def plain_ravel(core, out, a, b, n):
    found = 0
    for i in range(n):
        if np.uint32(a[i]) < SIDE:
            out[found] = i * SIDE + a[i]
            found += 1


@twin_of(lambda core, out, a, b, n: core.select_equal(out, a[:SIDE], (1, n // SIDE, SIDE), 0, 5, 2), LABELS)
def plain_select_equal(core, out, a, b, n):
    for position in range(n // SIDE):
        for line in range(SIDE):
            out[position * SIDE + line] = 5 if a[line] == position else 2


@twin_of(lambda core, out, a, b, n: core.mark_nonzero(out.reshape(-1, 2), a, 0), LABELS, np.uint32)
def plain_mark_nonzero(core, out, a, b, n):
    found = 0
    for first in range(0, n, 32):
        bits = 0
        for byte in range(4):
            for i in range(8):
                bits |= (a[first + 8 * byte + i] != 0) << 8 * byte + i
        if bits:
            out[2 * found], out[2 * found + 1] = first, bits
            found += 1


MARKS = np.zeros((2, N), np.uint32)
MARKS[0, 0:128:2], MARKS[0, 1:128:2], MARKS[1, :2] = np.arange(0, 2048, 32), 2**32 - 1, (32, SIDE)


@twin_of(lambda core, out, a, b, n: core.unravel(out.reshape(-1, 2), a[:128].reshape(-1, 2), b[:2]), MARKS, np.int32)
def plain_unravel(core, out, a, b, n):
    """One loop with a step for each hit, which divides by multiplying."""
    width, bits, mark, first = np.int64(b[1]), np.int32(0), 0, np.int32(0)
    inverse = np.int32(2**20 // width + 1)
    for hit in range(n // 2):
        if bits == 0:
            first, bits, mark = np.int32(a[2 * mark]), np.int32(a[2 * mark + 1]), mark + 1
        position = first + trailing_zeros(bits)
        row = position * inverse >> 20
        out[2 * hit], out[2 * hit + 1] = row, position - row * width
        bits = np.int32(bits & bits - 1)


@twin_of(lambda core, out, a, b, n: movement._pick(core, out, a, np.array([SIDE, SIDE]), (1, 1), (1, 0)))
def plain_pick(core, out, a, b, n):
    for i in range(n // SIDE):
        for j in range(n // SIDE):
            out[i * SIDE + j] = a[j * SIDE + i]


class Step(NamedTuple):
    start: tuple
    size: tuple


WINDOW, STEP = Window(33, 2, 1, 1, 0, 0, 32), Step((0, 0, 0, 0), (32, 32, 2, 2))


@twin_of(
    lambda core, out, a, b, n: unfolded._unfold(
        core, out.reshape(4, -1), a[: 33 * 33].reshape(1, 33, 33), WINDOW, WINDOW, STEP, np.float32(0)
    )
)
def plain_unfold(core, out, a, b, n):
    side = n // 128
    for tap in range(n // side**2):
        for y in range(side):
            for x in range(side):
                out[(tap * side + y) * side + x] = a[(y + tap // 2) * 33 + x + tap % 2]


SIGNALS = np.stack([FLOATS[0] + 1j * FLOATS[1], np.exp(-2j * np.pi * np.arange(N) / SIDE)]).astype(np.complex64)
COLUMNS = fourier.Pass(SIDE, True, True, 0)


@twin_of(lambda core, out, a, b, n: fourier._transform(core, out, a, b, COLUMNS, 0, np.float32(1)), SIGNALS)
def plain_transform(core, out, a, b, n):
    """Stockham's radix 4, down the columns. The last stage needs no roots of unity."""
    spare = core.alloc(n, a.dtype)
    radix_4(out, a, b, SIDE, n // SIDE, True)
    radix_4(spare, out, b, SIDE // 4, n // SIDE * 4, True)
    radix_4(out, spare, b, SIDE // 16, n // SIDE * 16, False)


@numba.njit
def radix_4(out, x, roots, length, width, turns):
    quarter = length // 4 * width
    for j in range(length // 4):
        w1, w2, w3 = roots[j * SIDE // length], roots[2 * j * SIDE // length], roots[3 * j * SIDE // length]
        for i in range(width):
            at, to = j * width + i, 4 * j * width + i
            even, odd = x[at] + x[at + 2 * quarter], x[at + quarter] + x[at + 3 * quarter]
            left, right = x[at] - x[at + 2 * quarter], x[at + quarter] - x[at + 3 * quarter]
            y1 = np.complex64(complex(left.real + right.imag, left.imag - right.real))
            y3 = np.complex64(complex(left.real - right.imag, left.imag + right.real))
            y2 = even - odd
            if turns:
                y1, y2, y3 = y1 * w1, y2 * w2, y3 * w3
            out[to], out[to + width], out[to + 2 * width], out[to + 3 * width] = even + odd, y1, y2, y3


def kernel_of(pair):
    primitive, twin = emu.kernel(pair.primitive), emu.kernel(pair.twin)

    @emu.kernel
    def kernel(core, inputs, result, n, which):
        a, b, out = core.alloc(N, inputs.dtype), core.alloc(N, inputs.dtype), core.alloc(N, result.dtype)
        core.load(a, inputs, 0)
        core.load(b, inputs, N)
        core.wait(core.load(out, result, 0))
        if which == 0:
            primitive(core, out, a, b, n)
        else:
            twin(core, out, a, b, n)
        core.store(inputs, 0, a)
        core.wait(core.store(result, 0, out))

    return kernel


def measured(pair):
    """For the primitive and for its twin: the report, and what it left in its first input and in its output."""
    kernel = kernel_of(pair)
    for which in range(2):
        inputs, out = pair.inputs.copy(), np.zeros(N, pair.out_dtype or pair.inputs.dtype)
        yield emu.Device("FT78NE").launch(kernel, inputs, out, N, which, core_mask=1).report, (inputs[0], out)


@pytest.mark.slow
@pytest.mark.parametrize("name", PAIRS)
def test_a_formula_is_near_its_twin(name):
    (formula, values), (counted, twins_values) = measured(PAIRS[name])
    for ours, theirs in zip(values, twins_values, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    assert counted.declared_cycles == 0
    assert formula.declared_cycles == pytest.approx(counted.cores[0].compute_cycles, rel=0.25)


def test_every_shipped_primitive_has_a_twin():
    of_the_core = {name for each in (Arithmetic, Indexing) for name in vars(each) if name[0].islower()}
    of_operators = {
        name.lstrip("_")
        for module in pkgutil.walk_packages(kernels.__path__, "kernels.")
        for name, value in vars(importlib.import_module(module.name)).items()
        if isinstance(value, Kernel) and not value.counted
    }
    assert set(PAIRS) == (of_the_core | of_operators | {"product", *NAMES}) - {"lanes", "charge"}
