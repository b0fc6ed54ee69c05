"""Eight of TI's published loops for the C66x, written in intrinsics and priced as written, against TI's cycles.

    python -m benchmarks.intrinsic_loops

The operands lie in L2, and the chip is that of `benchmarks.loops`. Each result is also held against NumPy's.
"""

import csv
import statistics
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import emu
from benchmarks.loops import TABLE, flat_memory_chip

X, H, Y = (0x10810000 + 0x4000 * index for index in range(3))
"""In core 0's L2."""


def cases():
    """Each loop's name, its two inputs, its arguments at the table's sizes, and its result."""
    rng = np.random.default_rng(0)
    x, h = rng.standard_normal((2, 1024), np.float32)
    words, other_words = rng.integers(-(2**31), 2**31, (2, 256), np.int32)
    samples, taps = rng.integers(-(2**12), 2**12, (2, 256), np.int16)

    def numbers(parts):
        return parts[1::2] + 1j * parts[::2]

    filtered = np.convolve(numbers(x[: 2 * 143]), numbers(h[:32]), "valid")
    sums = sliding_window_view(samples[:143].astype(int), 16) @ taps[:16]
    yield "DSPF_sp_dotprod", x, h, (X, H, 256), x[:256] @ h[:256]
    yield "DSPF_sp_w_vec", x, h, (X, H, Y, 0.5, 256), 0.5 * x[:256] + h[:256]
    yield "DSPF_sp_fir_cplx", x, h, (X + 8 * 15, H, Y, 128, 16), np.stack([filtered.imag, filtered.real], 1).ravel()
    yield "DSPF_sp_mat_trans", x, h, (X, Y, 32, 32), x.reshape(32, 32).T.ravel()
    yield "DSP_mul32", words, other_words, (X, H, Y, 256), (words.astype(int) * other_words >> 32).astype(np.int32)
    yield "DSP_maxval", samples, taps, (X, 256), samples.max()
    yield "DSP_fltoq15", x, h, (X, Y, 256), np.clip(np.rint(32768 * x[:256]), -32768, 32767).astype(np.int16)
    yield "DSP_fir_r4", samples, taps, (X, H, Y, 128, 16), (sums >> 15).astype(np.int16)


def compare():
    """Each loop's name, TI's cycles and ours."""
    published = {row["kernel"]: int(row["cycles"]) for row in csv.DictReader(TABLE.read_text().splitlines())}
    device, library = emu.Device(flat_memory_chip()), emu.compile_c(Path(__file__).with_suffix(".c"))
    for name, x, h, arguments, expected in cases():
        device.write(X, x)
        device.write(H, h)
        local = [each - 0x10000000 if each >= X else each for each in arguments]
        run = device.launch(library[name], *local, core_mask=1)
        result = device.read(Y, expected.size, expected.dtype) if expected.ndim else run.returned[0]
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4, err_msg=name)
        yield name, published[name], run.report.cores[0].compute_cycles


def main():
    print(f"{'Loop':<20}{'TI':>8}{'Priced':>9}{'Error':>8}")
    errors = []
    for name, theirs, ours in compare():
        errors.append(abs(ours / theirs - 1))
        print(f"{name:<20}{theirs:>8,}{ours:>9,}{ours / theirs - 1:>+8.0%}", flush=True)
    print(f"Mean error {statistics.mean(errors):.1%}, worst {max(errors):.0%}")


if __name__ == "__main__":
    main()
