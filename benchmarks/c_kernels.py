"""The host's time for C kernels, against the same C built with -O2 and memcpy for its DMA.

    python -m benchmarks.c_kernels

The native build is by CC, else cc, and runs the cores one after another, as the emulator does. The emulator's time
includes its report. Neither runs two threads at once, so the times are the processor's: other programs
disturb those less.
"""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path
from time import process_time

import numpy as np

import emu
from benchmarks.harness import host, race, seconds, table, verdict

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
CORES, MASK, ELEMENTS, ROUNDS = 8, 0xFF, 2**22, 5
NATIVE_DIALECT = """
#include <stdint.h>
#include <string.h>
int DNUM;
char l2[8 << 20];
enum { L2GADDOFFSET = 1 << 20, l2_space_size = 0xF0000 };
#define L2GADDBASE l2
#define GetCoreNum(mask) __builtin_popcount(mask)
#define GetLogicCoreId(mask, core) (core)
#define dma_trans(source, target, bytes) memcpy(target, source, bytes)
"""
TILED = """
#include "78NE/utils.h"
void fp_kernel_s(float *x, float *y, float *sums, int *param, int mask) {
    int n = param[3] * param[4], tile = param[4] * 32, side = param[4] / 4;
    float *in = (float *)(L2GADDBASE + DNUM * L2GADDOFFSET), *out = in + tile;
    for (int at = GetLogicCoreId(mask, DNUM) * tile; at < n; at += GetCoreNum(mask) * tile) {
        dma_trans(x + at, in, 4 * tile);
        %s
        dma_trans(out, y + at, 4 * tile);
    }
}
"""
WORK = {
    "scale": "for (int i = 0; i < tile; i++) out[i] = 2 * in[i] + 1;",
    "maximum, with a step": """float most = 0;
        for (int i = 0; i < tile; i += param[2]) if (in[i] > most) most = in[i];
        for (int i = 0; i < tile; i += param[2]) out[i] = in[i] / most;""",
    "FIR, 16 taps": """for (int i = 0; i < tile; i++) {
        float sum = 0;
        for (int k = 0; k < side / 8 && k <= i; k++) sum += in[k] * in[i - k];
        out[i] = sum; }""",
    "matrix product": """for (int i = 0; i < side; i++) for (int j = 0; j < side; j++) {
        float sum = 0;
        for (int k = 0; k < side / 4; k++) sum += in[i * side + k] * in[k * side + j];
        out[i * side + j] = sum; }""",
    "3 x 3 stencil": """memset(out, 0, 4 * tile);
        for (int i = 1; i < side - 1; i++) for (int j = 1; j < side - 1; j++) {
        float sum = 0;
        for (int a = -1; a < 2; a++) for (int b = -1; b < 2; b++) sum += in[(i + a) * side + j + b];
        out[i * side + j] = sum; }""",
    "histogram": """memset(out, 0, 4 * tile);
        for (int i = 0; i < tile; i++) out[(int)(in[i] * 256)] += 1;""",
    "compaction": """memset(out, 0, 4 * tile);
        for (int i = 0, kept = 0; i < tile; i++) if (in[i] > 0.99f) out[kept++] = in[i];""",
    "insertion sorts": """for (int first = 0; first < tile; first += 8) for (int i = first, j; i < first + 8; i++) {
        for (j = i; j > first && out[j - 1] > in[i]; j--) out[j] = out[j - 1];
        out[j] = in[i]; }""",
}
THROUGH_CACHES = {
    "scale": "for (int i = 0; i < n; i++) y[i] = 2 * x[i] + 1;",
    "FIR, 16 taps": """for (int i = 16; i < n / 4; i++) {
        float sum = 0;
        for (int k = 0; k < side / 8; k++) sum += x[k] * x[i - k];
        y[i] = sum; }""",
    "transpose": """for (int i = 0; i < n / side; i++)
        for (int j = 0; j < side; j++) y[j * (n / side) + i] = x[i * side + j];""",
}
IN_DDR = """
#include "78NE/utils.h"
void fp_kernel_s(float *x, float *y, float *sums, int *param, int mask) {
    int n = param[3] * param[4] / GetCoreNum(mask), side = param[4] / 4;
    x += n * DNUM, y += n * DNUM;
    %s
}
"""


def native(source: Path, name: str, folder: Path, flags: list[str]):
    """A function of the arrays that runs each core in turn."""
    built = Path(tempfile.mkdtemp(dir=folder), "native.so")
    command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", f"-I{folder / 'native'}", *flags]
    subprocess.run([*command, source, "-o", built, "-lm"], check=True)
    library = ctypes.CDLL(built)

    def run(*arrays):
        for core in range(CORES):
            ctypes.c_int.in_dll(library, "DNUM").value = core
            library[name](*(ctypes.c_void_p(array.ctypes.data) for array in arrays), MASK)

    return run


def main(folder: Path) -> None:
    (folder / "native" / "78NE").mkdir(parents=True)
    (folder / "native" / "78NE" / "utils.h").write_text(NATIVE_DIALECT)
    (folder / "native" / "c6x.h").touch()
    kernels = {"softmax": (EXAMPLES / "softmax.c", "fp_softmax_s", [])}
    kernels["softmax with expf"] = (EXAMPLES / "softmax.c", "fp_softmax_s", ["EXP=expf"])
    for number, (title, work) in enumerate(WORK.items()):
        (source := folder / f"{number}.c").write_text(TILED % work)
        kernels[title] = source, "fp_kernel_s", []

    dev, x = emu.Device(), np.random.default_rng(0).random(ELEMENTS, np.float32)
    sums, param = np.zeros(ELEMENTS // 512, np.float32), np.array([1, 2, 1, ELEMENTS // 512, 512], np.int32)
    rows, ratios, checked = [("Kernel", "Native, ms", "Emulated, ms", "Ratio", "Checked, s")], [], []
    for title, (source, name, macros) in kernels.items():
        ours, theirs, kernel = np.zeros_like(x), np.zeros_like(x), emu.compile_c(source, define=macros)[name]
        plain = native(source, name, folder, [f"-D{macro}" for macro in macros])
        emulated = functools.partial(dev.launch, kernel, x, ours, sums, param, MASK, core_mask=MASK)
        times = race(
            {"native": functools.partial(plain, x, theirs, sums, param), "emulated": emulated}, ROUNDS, process_time
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        dev.launch(kernel, x, ours, sums, np.array([1, 2, 1, 0, 512], np.int32), MASK, check=True)  # compiles it
        ratios.append(times["emulated"] / times["native"])
        checked.append(seconds(functools.partial(emulated, check=True), process_time))
        milliseconds = (f"{1000 * each:.1f}" for each in times.values())
        rows.append((title, *milliseconds, f"{ratios[-1]:.2f}", f"{checked[-1]:.1f}"))
    print(f"{host()}; {x.nbytes >> 20} MiB in, and as much out\n")
    table(*rows)
    verdict("the worst ratio", f"{max(ratios):.2f}", "at most 4", max(ratios) <= 4)
    verdict("the longest checked run", f"{max(checked):.1f} s", "seconds", max(checked) < 60)
    through_caches(folder, x, sums, param)


def through_caches(folder: Path, x, sums, param) -> None:
    dev, rows, rates = (
        emu.Device(l2_cache_bytes=2**18),
        [("Through the caches", "Native, ms", "Emulated, ms", "Million accesses/s")],
        [],
    )
    for number, (title, work) in enumerate(THROUGH_CACHES.items()):
        (source := folder / f"cached_{number}.c").write_text(IN_DDR % work)
        ours, theirs = np.zeros_like(x), np.zeros_like(x)
        plain = functools.partial(native(source, "fp_kernel_s", folder, []), x, theirs, sums, param)
        emulated = functools.partial(dev.launch, emu.compile_c(source).fp_kernel_s, x, ours, sums, param, MASK)
        times = race({"native": plain, "emulated": emulated}, ROUNDS, process_time)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        counts = emulated().report.cache
        rates.append((counts["l1d_hits"] + counts["l1d_misses"]) / times["emulated"] / 1e6)
        rows.append((title, *(f"{1000 * each:.1f}" for each in times.values()), f"{rates[-1]:.0f}"))
    print()
    table(*rows)
    verdict("the fewest accesses a second", f"{min(rates):.0f} million", "at least 50", min(rates) >= 50)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
