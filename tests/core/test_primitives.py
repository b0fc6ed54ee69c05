import numpy as np
import pytest

import emu
from emu.compiler.decorators import compiled
from emu.core import half

SIZE = 1003


@emu.kernel
def every_primitive(core, x, y, out, masks, scalar):
    a, b = core.alloc(x.size, x.dtype), core.alloc(x.size, x.dtype)
    rows, tests = core.alloc((9, x.size), x.dtype), core.alloc((6, x.size), np.bool_)
    core.load(a, x, 0)
    core.wait(core.load(b, y, 0))
    core.add(rows[0], a, b)
    core.subtract(rows[1], a, b)
    core.multiply(rows[2], a, b)
    core.multiply(rows[3], a, scalar)
    core.minimum(rows[4], a, b)
    core.maximum(rows[5], a, b)
    core.equal(tests[0], a, b)
    core.not_equal(tests[1], a, b)
    core.less(tests[2], a, b)
    core.less_equal(tests[3], a, b)
    core.greater(tests[4], a, scalar)
    core.greater_equal(tests[5], a, b)
    core.select(rows[6], tests[2], a, scalar)
    core.copy(rows[7], a)
    core.fill(rows[8], core.sum(a))
    core.fill(rows[8, :1], core.min(a))
    core.fill(rows[8, 1:2], core.max(a))
    core.store(masks, 0, tests)
    core.wait(core.store(out, 0, rows))


@pytest.mark.parametrize(("dtype", "scalar"), [(np.float16, 0.1), (np.float32, 0.1), (np.int16, 3)])
def test_primitives_give_numpys_bits(mt, dtype, scalar):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((2, SIZE)) * 10.0 ** rng.integers(-6, 3, (2, SIZE))).astype(dtype)
    b[::7] = a[::7]
    out, masks = np.empty((9, SIZE), dtype), np.empty((6, SIZE), bool)
    mt.launch(every_primitive, a, b, out, masks, scalar, core_mask=1)

    with np.errstate(over="ignore"):
        reductions = np.array([a.min(), a.max(), *[a.sum()] * (SIZE - 2)]).astype(dtype)
        wanted = [a + b, a - b, a * b, a * scalar, np.minimum(a, b), np.maximum(a, b), np.where(a < b, a, scalar)]
    for got, row in zip(out, [*wanted, a, reductions], strict=True):
        assert got.dtype == row.dtype
        np.testing.assert_array_equal(got, row)
    np.testing.assert_array_equal(masks, [a == b, a != b, a < b, a <= b, a > scalar, a >= b])


@emu.kernel
def widen_divide_gather(core, x, order, wide, narrow):
    a, places = core.alloc(x.size, np.float16), core.alloc(x.size, np.int32)
    b, c = core.alloc(x.size, np.float32), core.alloc(x.size, np.float16)
    core.load(a, x, 0)
    core.wait(core.load(places, order, 0))
    core.copy(b, a)
    core.gather(c, a, places)
    core.divide(c, c, a)
    core.store(wide, 0, b)
    core.wait(core.store(narrow, 0, c))


def test_conversion_division_and_gather_in_fp16(mt):
    x = np.arange(0, 2**16, 5, dtype=np.uint16).view(np.float16)
    order = np.random.default_rng(0).permutation(x.size).astype(np.int32)
    wide, narrow = np.empty(x.size, np.float32), np.empty_like(x)
    mt.launch(widen_divide_gather, x, order, wide, narrow, core_mask=1)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, x.astype(np.float32))
        np.testing.assert_array_equal(narrow, x[order] / x)

    order[5] = x.size
    with pytest.raises(emu.KernelFault, match=f"index {x.size} is outside"):
        mt.launch(widen_divide_gather, x, order, wide, narrow, core_mask=1)


encode, decode = half.encode.body[0], half.decode.body[0]


@compiled
def convert_all(values, bits, back):
    for i in range(values.size):
        bits[i] = encode(values[i])
        back[i] = decode(bits[i])


def test_half_rounds_as_numpy_at_every_value_and_every_tie():
    exact = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = np.append((exact[:-2] + exact[1:-1]) / 2, 65520.0)
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e300, 1e-300, np.nan]])
    values = np.concatenate([values, -values])
    bits, back = np.empty(values.size, np.uint16), np.empty(values.size, np.float32)
    convert_all(values, bits, back)
    with np.errstate(over="ignore"):
        wanted = values.astype(np.float16)
    assert bits.tobytes() == wanted.tobytes()
    assert back.tobytes() == wanted.astype(np.float32).tobytes()


@emu.kernel
def priced(core, size, other, cycles):
    a = core.alloc(size, np.float32)
    core.fill(a, 1.0)
    core.add(a, a, a[:other])
    for _ in range(1000):
        core.charge(cycles)


def test_a_primitive_is_priced_from_the_chip_file(toy):
    # fill writes 400 bytes; add reads 800 and writes 400; each call costs 7 more.
    chip = toy(core_call_cycles=7.0, core_vector_bytes=20.0)
    run = emu.Device(chip).launch(priced, 100, 100, 2, core_mask=1)
    assert run.report.cycles == (7 + 40) + (7 + 40 + 40) + 2000
    assert len(run.log.events) == 3


@pytest.mark.parametrize(
    ("other", "cycles", "cause"), [(99, 0, "100 elements, and got one of 99"), (100, -1, "-1 is too small")]
)
def test_unequal_sizes_and_negative_charges_fault(dev, other, cycles, cause):
    with pytest.raises(emu.KernelFault, match=cause):
        dev.launch(priced, 100, other, cycles)


@emu.kernel
def there_and_back(core, indices, extents, rows, room):
    """Calls the primitives that one_hot and where define as methods of the core."""
    lines, shape, found = core.alloc(3, np.int32), core.alloc(2, np.uint32), core.alloc((3, 2), np.int64)
    hot, marks = core.alloc(12, np.int8), core.alloc((1, 2), np.uint32)
    core.load(lines, indices, 0)
    core.wait(core.load(shape, extents, 0))
    core.wrap(lines, 4)
    core.select_equal(hot, lines, (3, 4, 1), first=0, on=1, off=0)
    count, _ = core.mark_nonzero(marks, hot, 0)
    _, written = core.unravel(found, marks[:count], shape)
    hits = core.ravel(lines[:room], lines, (3, 4, 1), 0)
    found[0, 0] = written * 100 + hits * 10 + lines[1]
    core.wait(core.store(rows, 0, found))


def test_an_operators_primitives_are_methods_of_the_core(dev):
    operands = np.array([2, -1, 0], np.int32), np.array([3, 4], np.uint32), np.zeros((3, 2), np.int64)
    assert dev.launch(there_and_back, *operands, 3, core_mask=1, check=True).report.warnings == []
    assert operands[2].tolist() == [[337, 2], [1, 3], [2, 0]]
    with pytest.raises(emu.KernelFault, match=r"(?s)buffer of 3 elements, and got one of 2.*core\.ravel"):
        dev.launch(there_and_back, *operands, 2, core_mask=1, check=True)


@emu.kernel
def on_a_view(core, which):
    x = core.alloc((4, 4), np.float32)
    core.fill(x, 1)
    if which == 0:
        core.add(x[0], x[1], x[:, 0])
    core.add(x[0], x[1], x[2:3, :])


def test_a_view_with_gaps_is_named_with_its_line(dev):
    with pytest.raises(emu.KernelFault, match=r"(?s)operand `b` is a view with gaps.*x\[:, 0\]"):
        dev.launch(on_a_view, 0)
    assert dev.launch(on_a_view, 1).report.cycles


@emu.kernel
def wrapping_a_view(core, which):
    x = core.alloc((4, 4), np.int32)
    core.fill(x, 1)
    core.wrap(x[:, :2] if which == 0 else x[:2, :], 4)


def test_an_operators_primitive_refuses_a_view_with_gaps_in_the_same_words(dev):
    with pytest.raises(emu.KernelFault, match=r"operand is a view with gaps.*Pass whole rows"):
        dev.launch(wrapping_a_view, 0)
    assert dev.launch(wrapping_a_view, 1).report.cycles
