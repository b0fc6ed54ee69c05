"""The vendor's other functions: each against NumPy, from C and from Python, and what each refuses."""

from dataclasses import replace

import numpy as np
import pytest

import emu
from emu import cabi
from emu.chips import load_chip, shipped_chips
from emu.library import CFunction, dtypes, seeded

X, Y, Z, OUT = (0xA0000000 + 0x100000 * place for place in range(4))


def pair(expected):
    def case(put, make, ft78):
        x, y = make(300), make(300)
        return [put(x), put(y), "out", 300], [expected(x, y)]

    return case


def div(put, make, ft78):
    x, y = make(300), make(1 if ft78 else 300)
    y[y == 0] = 3
    return [put(x), put(y), "out", 300, *[1, 0] * ft78], [
        np.trunc(x / y).astype(x.dtype) if x.dtype.kind == "i" else x / y
    ]


def exp(put, make, ft78):
    x = make(300)
    return [put(x), "out", 300, 0.5, -2.0, 1], [-2 * np.exp(0.5 * x)]


def matmulfusion(put, make, ft78):
    a, b, bias, sizes = make(5, 70), make(70, 9), make(5, 9), [5, 9, 70, 1]
    wide = a.astype(complex) @ b + bias
    wide.real = wide.real.clip(0, np.iinfo(a.dtype).max if a.dtype.kind == "i" else None)
    expected = (wide if a.dtype.kind == "c" else wide.real).astype(a.dtype)
    return [put(a), put(b), "out", put(bias), *([sizes] if ft78 else sizes)], [expected]


def softmax(put, make, ft78):
    x = make(3, 50, 2)
    terms = np.exp(x.astype(float) - x.max(1, keepdims=True)).astype(np.float32)
    return [put(x), "out", "out", [1, 3, 2, 3, 50]], [terms / terms.sum(1, keepdims=True), terms.sum(1)]


def greater_equal(put, make, ft78):
    a, b = make(4, 1, 3), make(1, 5, 3)
    return [put(a), put(b), "out", [a.shape, b.shape, (4, 5, 3), 0, 0, 0, 3]], [a >= b]


CASES = {
    "add": pair(np.add),
    "sub": pair(np.subtract),
    "mul": pair(np.multiply),
    "range": lambda put, make, ft78: (["out", -7, 3, 40], [np.arange(-7, 113, 3).astype(make().dtype)]),
    "linspace": lambda put, make, ft78: (["out", -1.5, 2, 99], [np.linspace(-1.5, 2, 99).astype(make().dtype)]),
    **{case.__name__: case for case in (div, exp, matmulfusion, softmax, greater_equal)},
}
SLOW = {"fp_sub", "fp_mul", "hp_range", "i8_softmax", "i16_matmulfusion"}


def cases():
    for name in CASES:
        for row in (row for row in dtypes.TABLE if hasattr(cabi, f"{row.c_prefix}_{name}_s")):
            pair = f"{row.c_prefix}_{name}"  # each is a compilation
            marks = pytest.mark.slow if pair in SLOW else () if row.name == "fp32" else pytest.mark.exhaustive
            yield pytest.param(name, row, id=pair, marks=marks)


@pytest.mark.parametrize(("name", "row"), list(cases()))
def test_a_function_writes_numpys_result_and_nothing_else(name, row):
    for chip in (chip for chip in shipped_chips() if row.name in chip.dtypes):
        for form, base, mask in (("s", X, [0xD]), ("p", chip["l2.address"], [])):
            device, rng, places = emu.Device(chip), np.random.default_rng(0), iter(range(base, base + 0x10000, 0x4000))

            def put(array, device=device, places=places):
                device.write(address := next(places), array)
                return address

            make = lambda *shape, rng=rng: seeded(rng, shape, row.numpy)  # noqa: E731
            arguments, expected = CASES[name](put, make, chip.name == "FT78NE")
            outputs = [next(places) for _ in expected]
            before, left = device.read(base, 0x10000, "uint8"), iter(outputs)
            arguments = [next(left) if each == "out" else each for each in arguments]
            run = getattr(cabi, f"{row.c_prefix}_{name}_{form}")(device, *arguments, *mask)
            assert (run.report.core_mask, run.report.dtype, run.report.warnings) == (*(mask or [1]), row.name, [])
            for address, array in zip(outputs, expected, strict=True):
                close = 50 * np.finfo(array.dtype).eps if array.dtype.kind in "fc" else 0
                np.testing.assert_allclose(device.read(address, array.shape, array.dtype), array, close, close)
                device.view(address, array.shape, array.dtype)[...] = 0
            assert np.array_equal(device.read(base, 0x10000, "uint8"), before)


PROGRAM = """#include <stdbool.h>
#include <stdio.h>
float *x = (float *)0xA0000000, *y = (float *)0xA0001000, *z = (float *)0xA0002000, *w = (float *)0xA0003000;
void show(float *p, int n) { while (n--) printf("%g ", (int)(*p++ * 1000 + 1e4 + 0.5) / 1000.0 - 10); puts(""); }
int main(void) {
    int whole[] = {2, 2}, row[] = {1, 2}, scratch[2];
    unsigned long long param[] = {(long)whole, (long)row, (long)whole, (long)scratch, (long)scratch, (long)scratch, 2};
    bool *flags = (bool *)w;
    fp_range_s(x, -1, 1.5, 4, 3); show(x, 4);
    fp_linspace_s(y, 2, -1, 4, 3); show(y, 4);
    fp_exp_s(y, z, 3, 0.69314718, 0.25, 1, 3); show(z, 3);
    fp_greater_equal_s(x, y, flags, param, 3); printf("%d%d%d%d\\n", flags[0], flags[1], flags[2], flags[3]);
    fp_softmax_s(y, z, w, (int[]){0, 0, 1, 1, 2}, 3); show(z, 2); show(w, 1);
#ifdef MT
    fp_div_s(x, y, z, 2, 3); show(z, 2);
    fp_matmulfusion_s(x, y, z, NULL, 2, 2, 2, 1, 3); show(z, 4);
#else
    fp_div_s(x, y, z, 2, 1, 1, 3); show(z, 2);
    fp_matmulfusion_s(x, y, z, NULL, (int[]){2, 2, 2, 1}, 3); show(z, 4);
    c64_getw_s(w, 2, 3); c64_fft_s(x, w, z, 2, 3); show(z, 4);
#endif
}"""


@pytest.mark.parametrize(
    ("chip", "own"), [("MT7004", ["-0.5 0.5", "0 0 4 0"]), ("FT78NE", ["-0.5 -1", "0 0 4 0", "1 4 -3 -3"])]
)
def test_from_c_with_floats_null_and_addresses_in_arrays(cc, chip, own):
    done = cc(PROGRAM, "--quiet", f"-D{chip[:2]}", chip=chip)
    assert (done.returncode, done.stderr) == (0, "")
    shared = ["-1 0.5 2 3.5", "2 1 0 -1", "1 0.5 0.25", "0011", "0.731 0.269", "1.368"]
    assert [line.strip() for line in done.stdout.splitlines()] == shared + own
    assert [report["op"] for report in done.reports[:5]] == ["range", "linspace", "exp", "greater_equal", "softmax"]


@pytest.mark.parametrize(("form", "base", "n"), [("s", X, 1), ("s", X, 65536), ("p", 0x13800000, 16384)])
def test_an_fft_needs_the_table_for_its_length(form, base, n):
    device, x, mask = emu.Device("FT78NE"), seeded(np.random.default_rng(0), (n,), "cplx64"), [0xFF] * (form == "s")
    getw, fft = (getattr(cabi, f"c64_{name}_{form}") for name in ("getw", "fft"))
    out, w = base + 8 * n, base + 16 * n
    device.write(base, x)
    getw(device, w, n // 2, *mask) if n > 1 else None
    with pytest.raises(emu.EmuError, match=f"is not the table for n = {n}. Fill it first"):
        fft(device, base, w, out, n, *mask)
    getw(device, w, n, *mask)
    fft(device, base, w, out, n, *mask)
    np.testing.assert_allclose(device.read(out, n, "cplx64"), np.fft.fft(x), atol=1e-5 * n**0.5)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("fp_add_s", (X, Y, OUT, -1, 1), "length is -1"),
        ("fp_add_s", (X, Y, OUT, 1.5, 1), "length must be an integer"),
        ("fp_add_s", (X, Y, Y + 12, 4, 1), "out at 0xa010000c.*overlaps y"),
        ("fp_sub_s", (X, 0x800000, OUT, 4, 1), "y at 0x800000 is in L2"),
        ("fp_mul_p", (0x800000, 0x11800000, 0x800100, 4), "y at 0x11800000 is in core 1's L2"),
        ("dp_mul_s", (X, Y + 4, OUT, 4, 1), "y at 0xa0100004 is misaligned"),
        ("fp_div_s", (X, Y, OUT, 4, 1), r"on FT78NE as fp_div_s\(device, x, y, out, length, optimize"),
        ("fp_exp_s", (X, 0xFFFFFFF0, 5, 1, 1, 1, 1), "out at 0xfffffff0 runs off the end"),
        ("hp_linspace_s", (OUT, 0, 1, 4, 1), "FT78NE does not support fp16"),
        ("i8_range_s", (OUT, 300, 1, 4, 1), "int8 cannot hold start=300"),
        ("fp_matmulfusion_s", (X, Y, OUT, 0, [2, 2, 2, 3], 1), "act is 3. Use 0 to 2"),
        ("fp_matmulfusion_s", (X, Y, OUT, 0, [2, -2, 2, 0], 1), "N is -2"),
        ("fp_matmulfusion_s", (X, Y, OUT, OUT, [2, 2, 2, 0], 1), "C at .* overlaps bias"),
        ("fp_softmax_s", (X, OUT, OUT + 4, [0, 0, 1, 1, 2], 1), "sums at .* overlaps out"),
        ("fp_softmax_s", (X, OUT, Z, [0, 0, 1, 1, -2], 1), r"axis size \(param\[4\]\) is -2"),
        ("fp_greater_equal_s", (X, Y, OUT, [[2], [3], [3], 0, 0, 0, 1], 1), "do not broadcast"),
        ("fp_greater_equal_s", (X, Y, OUT, [[1], [3], [4], 0, 0, 0, 1], 1), r"out's shape .* broadcast to \(3,\)"),
        ("c64_getw_s", (OUT, 12, 1), "n is 12, which is no power of two"),
        ("c64_fft_s", (X, Y, OUT, 1 << 17, 1), "n is 131072. Use 1 to 65536"),
        ("c64_fft_s", (X, OUT - 64, OUT, 8, 1), r"overlaps w at .*\(448 bytes\)"),
    ],
)
def test_a_refused_call_is_named_and_writes_nothing(name, arguments, words):
    device = emu.Device("FT78NE")
    device.write(OUT, np.full(16, 7, np.int32))
    with pytest.raises(emu.EmuError, match=f"^{name}: .*{words}"):
        getattr(cabi, name)(device, *arguments)
    assert device.read(OUT, 16, "int32").tolist() == [7] * 16


def test_a_users_chip_has_the_library_of_the_one_that_it_is_like():
    device = emu.Device(replace(load_chip("MT7004"), name="BOARD"))
    assert cabi.fp_div_s(device, X, Y, OUT, 0, 1).output.shape == (0,)
    with pytest.raises(emu.EmuError, match="only FT78NE's library is known to have it"):
        cabi.c64_getw_s(device, OUT, 8, 1)


@pytest.mark.parametrize(
    ("fields", "words"),
    [(("T *x, long n", None, "seen"), "no prototype"), (("T *x", None, "sure"), "names 'sure'. Use one of documented")],
)
def test_a_bad_declaration(fields, words):
    with pytest.raises(emu.EmuError, match=words):
        CFunction("mine", *fields)
