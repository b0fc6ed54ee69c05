"""C kernels in `emu cc`, in operators and in the cache."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import emu
from emu import cases
from emu.operators.registry import find_operator

ROOT = Path(__file__).parents[2]
PROGRAM = r"""
#include <stdio.h>
#include "78NE/utils.h"
int main(int argc, char **argv) {
    int cores = GetCoreNum(MASK), rank = GetLogicCoreId(MASK, DNUM), *shared = (int *)0x0C000000, sum = 0;
    shared[rank] = DNUM * atoi(argv[1]);
    if (argc < 3) C6678E_SyncN(cores, rank);
    for (int i = 0; i < cores; i++) sum += shared[i];
    printf("%s %d: %d\n", argv[0], DNUM, sum);
    return rank * (sum == 40);
}
"""
SCALE = """
#include "78NE/utils.h"
void scale(float *x, float *y, int n, int tile, int mask) {
    float *l2 = (float *)get_l2_addr(DNUM);
    for (int at = GetLogicCoreId(mask, DNUM) * tile * TIMES; at < n; at += GetCoreNum(mask) * tile * TIMES) {
        int count = n - at < tile * TIMES ? n - at : tile * TIMES;
        dma_trans(x + at, l2, 4 * count);
        for (int i = 0; i < count; i++) l2[i] *= 2;
        dma_trans(l2, y + at, 4 * count);
    }
}
"""
OPERATOR = """
from pathlib import Path
import emu

BUILDS = {times: emu.compile_c(Path(__file__).with_name("scale.c"), define={"TIMES": times}) for times in (1, 4)}

@emu.operator(inputs=["x"], reference=lambda x: 2 * x, knobs={"tile": (16, 1024), "times": (1, 4)})
def doubled(job, x, tile: int = 16, times: int = 1):
    y = job.output(x.shape, x.dtype)
    job.phase(BUILDS[times].scale, x, y, x.size, tile, job.core_mask)
    return y
"""
X = np.arange(40000, dtype=np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("c")
    for name, text in {"sum.c": PROGRAM, "scale.c": SCALE, "doubled.py": OPERATOR}.items():
        (made / name).write_text(text)
    return made


def test_cc_runs_main_on_each_masked_core(cli, folder, tmp_path):
    command = "cc", folder / "sum.c", "-DMASK=0xA", "-lm"
    done = cli(*command, "--mask", "0xa", "--trace", "--profile", "--report", tmp_path / "r.json", "--", "1")
    assert (done.returncode, done.stdout) == (0, "sum 1: 4\nsum 3: 4\n")
    assert all(words in done.stderr for words in ("mask 0xa", "core 3", "sum += shared[i]"))
    (report,) = json.loads((tmp_path / "r.json").read_text())
    assert (report["op"], report["smc_write_bytes"], report["smc_read_bytes"]) == ("main", 8, 2 * 64)  # L1D's lines
    done = cli(*command, "--cores", "1,3", "--quiet", "--", "10")
    assert (done.returncode, done.stdout) == (1, "sum 1: 40\nsum 3: 40\n")
    done = cli(*command, "--mask", "0xa", "--check", "--", "1", "without a barrier")
    assert (done.returncode, "fault: race" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("sum.c", "--mask 1", "undeclared identifier 'MASK'"),
        ("scale.c", "--mask 1 -DTIMES=1", "no function main"),
        ("absent.c", "--mask 1", "cannot be read"),
        ("sum.c", "--mask 1 -lz", "host's libraries"),
        ("sum.c", "--check", "Give --mask"),
        ("sum.c", "--mask 1 --cores 0", "Give one of them"),
    ],
)
def test_cc_refuses(cli, folder, source, flags, words):
    done = cli("cc", folder / source, *flags.split())
    assert done.returncode == 2
    assert words in " ".join(done.stderr.split())


def test_an_operator_is_swept_and_tuned_by_arguments_and_macros(folder):
    doubled = find_operator(f"{folder}/doubled.py:doubled")
    sweep = emu.sweep(doubled, X, tile=[16, 1024], times=[1, 4], core_mask=0x3, check=True)
    cycles = {(row.report.parameters["tile"], row.report.parameters["times"]): row.report.cycles for row in sweep}
    assert cycles[16, 1] > cycles[16, 4] > cycles[1024, 1] > cycles[1024, 4]
    assert emu.tune(doubled, X, core_mask=0x3).best.parameters == {"tile": 1024, "times": 4}


def test_an_operator_has_cases(folder, tmp_path):
    tensors = {"inputs": {"x": {"shape": [3, 70], "dtype": "float32"}}}
    tensors["outputs"] = {"output": tensors["inputs"]["x"]}
    (tmp_path / "suite.json").write_text(json.dumps({"cases": [{"id": "a", "params": {}, "tensors": tensors}]}))
    results = cases.run(tmp_path / "suite.json", f"{folder}/doubled.py:doubled", "FT78NE", masks=[0x1, 0xFF])
    assert results.ok, results
    assert "2 passed" in str(results)


@pytest.mark.slow
def test_a_function_travels_without_its_files(dev, tmp_path, shell):
    (source := tmp_path / "gone.c").write_text(SCALE)
    function = emu.compile_c(source, define=["TIMES=2"]).scale
    (tmp_path / "parcel").write_bytes(pickle.dumps(function))
    source.unlink()
    cycles = dev.launch(function, X, X.copy(), X.size, 512, 1, core_mask=1).report.cycles
    script = """if True:
        import logging, pickle, emu, numpy as np
        logging.basicConfig(level=logging.INFO)
        function, x = pickle.load(open("parcel", "rb")), np.ones(40000, np.float32)
        print(emu.Device().launch(function, x, x, x.size, 512, 1, core_mask=1).report.cycles, x.sum())"""
    done = shell("-c", script)
    assert done.stdout == f"{cycles} 80000.0\n", done.stderr
    assert "compiling" not in done.stderr


@pytest.mark.slow
def test_a_sweep_on_dask(folder):
    distributed = pytest.importorskip("distributed")
    doubled, grid = find_operator(f"{folder}/doubled.py:doubled"), {"times": [1, 4], "core_mask": 0x3}
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster:
        there = emu.sweep(doubled, X, **grid, scheduler=cluster.scheduler_address)
    assert there.to_list() == emu.sweep(doubled, X, **grid).to_list()


def test_an_edited_header_is_compiled_anew(dev, c, tmp_path):
    found = []
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        dev.launch(c('#include "value.h"\nvoid k(int *y) { *y = VALUE; }').k, y := np.zeros(1, np.int32), core_mask=1)
        found.append(y[0])
    assert found == [1, 2]


@pytest.mark.parametrize(("name", "newer"), [("value.h", "."), ("sub/value.h", "first")])
def test_a_new_header_takes_the_place_of_one_that_is_searched_later(dev, tmp_path, name, newer):
    (source := tmp_path / "k.c").write_text(f'#include "{name}"\nint k(void) {{ return VALUE; }}')
    for folder in ("first", "second"):
        (tmp_path / folder / "sub").mkdir(parents=True)
    for value, folder in enumerate(("second", newer)):
        (tmp_path / folder / name).write_text(f"#define VALUE {value}\n")
        library = emu.compile_c(source, include=[tmp_path / "first", tmp_path / "second"])
        assert dev.launch(library.k, core_mask=1).returned == {0: value}


def test_a_function_of_the_maths_library_has_one_address(dev, c):
    library = c("""#include <math.h>
        float (*f)(float) = sqrtf;
        int k(int n) { return (f == sqrtf) + 2 * (f == expf) + (n ? sqrtf : expf)(16) * sizeof "ptr @sqrtf"; }""")
    assert dev.launch(library.k, 1, core_mask=1).returned == {0: 1 + 4 * 11}


@pytest.mark.slow
def test_without_clang_the_error_names_the_extra(shell, folder):
    script = f"import sys, emu; sys.modules['ziglang'] = None; emu.compile_c({str(folder / 'sum.c')!r})"
    assert 'pip install ".[c]"' in shell("-c", script).stderr
