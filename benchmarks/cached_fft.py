"""Short FFTs on cold data in DDR, through 256 KiB of L2 cache, against cycles that were measured on an FT-M6678.

    python -m benchmarks.cached_fft

The measurements are of DSPLIB's routine, from table 3-1 of the thesis in qiujiandong/gp-sup. Ours is cached_fft.c.
"""

from pathlib import Path

import numpy as np

import emu

MEASURED = {16: (986, 582), 32: (1082, 663), 64: (1362, 897), 128: (2876, 2647), 256: (3746, 4167)}
"""By points: the cycles of one array, and the mean of 100 consecutive ones."""


def imaginary_first(values):
    return np.stack([values.imag, values.real], -1).astype(np.float32).view(np.float64).ravel()


def twiddles(points):
    """For each pass, the three of each butterfly."""
    table, span = [], points
    while span > 4:
        table += [np.exp(-2j * np.pi * j * power / span) for j in range(span // 4) for power in (1, 2, 3)]
        span //= 4
    return imaginary_first(np.pad(table, (0, points - len(table))))


def cycles(library, points, arrays):
    """Of one array, by the core's own clock."""
    signal = np.random.default_rng(0).standard_normal((arrays, 2 * points)).view(complex)
    x, y, w = imaginary_first(signal), np.zeros(arrays * points), np.zeros(points)
    device = emu.Device("FT78NE", l2_cache_bytes=256 * 1024)
    run = device.launch(library.timed, x, x, y, w, twiddles(points), points, arrays, core_mask=1)
    np.testing.assert_allclose(y.view(np.float32), imaginary_first(np.fft.fft(signal)).view(np.float32), atol=1e-4)
    return run.returned[0] / arrays


def main():
    library = emu.compile_c(Path(__file__).with_suffix(".c"), board=True)
    print(f"{'Points':>6}" + "".join(f"{each:>10}{'Measured':>10}{'Ratio':>7}" for each in ("One", "Of 100")))
    for points, measured in MEASURED.items():
        pairs = zip((cycles(library, points, arrays) for arrays in (1, 100)), measured, strict=True)
        print(f"{points:>6}" + "".join(f"{ours:>10,.0f}{theirs:>10,}{ours / theirs:>7.2f}" for ours, theirs in pairs))


if __name__ == "__main__":
    main()
