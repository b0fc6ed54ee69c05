"""TI's published loops for the C66x, written as plain code from their descriptions, against the counted cycles.

    python -m benchmarks.loops

The table is from the test reports of TI's DSPLIB 3.4.0.0 and IMGLIB, measured on TI's simulator with flat memory. So
the chip is the FT78NE with stores as quick as loads.
"""

import csv
import inspect
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np

import emu
from emu.chips import load_chip

TABLE = Path(__file__).with_name("data") / "c66x_loops.csv"
DTYPES = {"fp32": np.float32, "fp64": np.float64, "c64": np.complex64, "int16": np.int16, "int32": np.int32}
ELEMENTS = 2048
f32 = np.float32


def dot(x, h, y, Nx):
    total = x[0] * h[0]
    for i in range(1, Nx):
        total += x[i] * h[i]
    y[0] = total


def add(x, h, y, Nx):
    for i in range(Nx):
        y[i] = x[i] + h[i]


def weighted_sum(x, h, y, Nx):
    m = h[Nx]
    for i in range(Nx):
        y[i] = m * x[i] + h[i]


def largest(x, h, y, Nx):
    best = x[0]
    for i in range(Nx):
        if x[i] > best:
            best = x[i]
    y[0] = best


def autocorrelation(x, h, y, Nx, Nr):
    for i in range(Nr):
        total = f32(0)
        for k in range(Nr, Nr + Nx):
            total += x[k] * x[k - i]
        y[i] = total


def biquad(x, h, y, Nx):
    b0, b1, b2, a1, a2, d0, d1 = h[0], h[1], h[2], h[3], h[4], h[5], h[6]
    for i in range(Nx):
        out = b0 * x[i] + d0
        d0 = b1 * x[i] - a1 * out + d1
        d1 = b2 * x[i] - a2 * out
        y[i] = out


def fir(x, h, y, Nr, Nh):
    for j in range(Nr):
        total = f32(0)
        for i in range(Nh):
            total += x[i + j] * h[i]
        y[j] = total


def complex_fir(x, h, y, Nr, Nh):
    for i in range(Nr):
        total = np.complex64(0)
        for j in range(Nh):
            total += h[j] * x[Nh + i - j]
        y[i] = total


def lms(x, h, y, Nx, Nh):
    rate, error = h[Nh], h[Nh + 1]
    for i in range(1, Nx + 1):
        for j in range(Nh):
            h[j] += rate * error * x[i + j - 1]
        total = f32(0)
        for j in range(Nh):
            total += h[j] * x[i + j]
        y[i] = total
        error = x[1024 + i] - total


def product(x, h, y, r1, c1, c2):
    for i in range(r1):
        for j in range(c2):
            total = f32(0)
            for k in range(c1):
                total += x[i * c1 + k] * h[k * c2 + j]
            y[i * c2 + j] = total


def gemm(x, h, y, r1, c1, c2):
    a, zero = h[-1], h[-2]
    for i in range(r1):
        for j in range(c2):
            total = zero
            for k in range(c1):
                total += x[i * c1 + k] * h[j * c1 + k]
            y[j * r1 + i] += a * total


def complex_gemm(x, h, y, r1, c1, c2):
    a = h[-1].real
    for i in range(r1):
        for j in range(c2):
            total = np.complex64(0)
            for k in range(c1):
                total += x[i * c1 + k] * h[j * c1 + k]
            y[j * r1 + i] = a * total


def transpose(x, h, y, R, C):
    for r in range(R):
        for c in range(C):
            y[c * R + r] = x[r * C + c]


def copy_block(x, h, y, R, C):
    for c in range(C):
        for r in range(R):
            y[c * (R + 8) + r] = x[c * (R + 16) + r]


def high_product(x, h, y, Nx):
    for i in range(Nx):
        y[i] = (np.int64(x[i]) * h[i]) >> 32


def move(x, h, y, Nx):
    for i in range(Nx):
        y[i] = x[i]


def to_q15(x, h, y, Nx):
    out = y.view(np.int16)
    for i in range(Nx):
        out[i] = min(max(np.int32(f32(32768) * x[i]), -32768), 32767)


def integer_fir(x, h, y, Nr, Nh):
    for j in range(Nr):
        total = 0
        for i in range(Nh):
            total += x[i + j] * h[i]
        y[j] = total >> 15


def integer_product(x, h, y, r1, c1, c2):
    for i in range(r1):
        for j in range(c2):
            total = 0
            for k in range(c1):
                total += x[i * c1 + k] * h[k * c2 + j]
            y[i * c2 + j] = total >> 15


def iir(x, h, y, Nx):
    for i in range(4, Nx + 4):
        total = h[0] * x[i]
        for j in range(1, 5):
            total += h[j] * x[i - j] - h[5 + j] * y[i - j]
        y[i] = y[1024 + i] = total >> 15


def window(x, h, y, N):
    pitch, shift = N + 2, h[9]
    for column in range(N):
        total = 0
        for i in range(3):
            for j in range(3):
                total += x[i * pitch + column + j] * h[3 * i + j]
        y[column] = total >> shift


def clip(x, h, y, N):
    low, high = h[0], h[1]
    for i in range(N):
        y[i] = min(max(x[i], low), high)


LOOPS = {
    **{"DSPF_sp_dotprod": dot, "DSPF_sp_vecadd": add, "DSPF_sp_w_vec": weighted_sum, "DSPF_sp_maxval": largest},
    **{"DSPF_sp_autocor": autocorrelation, "DSPF_sp_biquad": biquad, "DSPF_sp_fir_gen": fir, "DSPF_sp_fir_r2": fir},
    **{"DSPF_sp_fir_cplx": complex_fir, "DSPF_sp_lms": lms, "DSPF_sp_mat_mul": product, "DSPF_sp_mat_mul_gemm": gemm},
    **{"DSPF_dp_mat_mul_gemm": gemm, "DSPF_sp_mat_mul_gemm_cplx": complex_gemm, "DSPF_sp_mat_trans": transpose},
    **{"DSPF_sp_mat_submat_copy": copy_block, "DSP_add16": add, "DSP_mul32": high_product, "DSP_blk_move": move},
    **{"DSP_dotprod": dot, "DSP_maxval": largest, "DSP_fltoq15": to_q15, "DSP_fir_gen": integer_fir},
    **{"DSP_fir_r4": integer_fir, "DSP_mat_mul": integer_product, "DSP_iir": iir, "IMG_conv_3x3_i16s_c16s": window},
    "IMG_clipping_16s": clip,
}


def in_l2(loop):
    body = emu.kernel(loop)

    @emu.kernel
    def kernel(core, data, sizes):
        x, h, y = core.alloc(ELEMENTS, data.dtype), core.alloc(ELEMENTS, data.dtype), core.alloc(ELEMENTS, data.dtype)
        core.load(x, data, 0)
        core.load(h, data, 0)
        core.wait(core.load(y, data, 0))
        body(x, h, y, *sizes)
        core.wait(core.store(data, 0, y))

    return kernel


def flat_memory_chip():
    chip = load_chip("FT78NE")
    stores = replace(chip.figures["core.fill_bytes_per_cycle"], value=chip["core.vector_bytes"])
    return chip.with_figures({"core.fill_bytes_per_cycle": stores})


def compare():
    """Each row's name, TI's cycles, ours, and what bounds our costliest line."""
    device = emu.Device(flat_memory_chip())
    for row in csv.DictReader(TABLE.read_text().splitlines()):
        loop, given = LOOPS[row["kernel"]], dict(size.split("=") for size in row["sizes"].split())
        sizes = tuple(int(given[name]) for name in list(inspect.signature(loop).parameters)[3:])
        dtype = next(dtype for name, dtype in DTYPES.items() if row["dtype"].startswith(name))
        data = np.random.default_rng(0).standard_normal(ELEMENTS).astype(dtype)
        report = device.launch(in_l2(loop), data, sizes, core_mask=1).report
        yield row["kernel"], int(row["cycles"]), report.cores[0].compute_cycles, report.profile[0]["limit"]


def main():
    print(f"{'Loop':<28}{'TI':>8}{'Counted':>9}{'Error':>8}  Limit")
    ratios = []
    for name, theirs, ours, limit in compare():
        ratios.append(ours / theirs)
        print(f"{name:<28}{theirs:>8,}{ours:>9,}{ours / theirs - 1:>+8.0%}  {limit}", flush=True)
    errors, worst = [abs(ratio - 1) for ratio in ratios], max(max(ratios), 1 / min(ratios))
    print(f"Mean error {statistics.mean(errors):.1%}, median {statistics.median(errors):.1%}, worst factor {worst:.2f}")


if __name__ == "__main__":
    main()
