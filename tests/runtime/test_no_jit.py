"""With NUMBA_DISABLE_JIT=1, kernels are plain Python."""

from pathlib import Path

PLAIN = {"NUMBA_DISABLE_JIT": "1"}
TESTS = Path(__file__).parents[1]

EVERY_ALGORITHM = """
import json, zlib, numpy as np, emu
from kernels import one_hot, where
rng, results = np.random.default_rng(0), []
indices, condition = rng.integers(-9, 9, (5, 21)), rng.random((9, 11, 3)) < 0.4
workloads = [
    (one_hot, indices, dict(depth=7, axis=1, support_neg_index=True, dtype="fp16", off=-0.0)),
    (where, condition, {}),
    (where, np.where(condition, np.nan, -0.0).astype(np.float16), {}),
]
for operator, data, parameters in workloads:
    for algorithm in operator.algorithms:
        for tiling in (emu.Tiling(40, "cyclic", 2, algorithm), emu.Tiling(200, "block", 1, algorithm)):
            run = operator(emu.Device("MT7004"), data, **parameters, tiling=tiling, core_mask=0b1101, check=CHECK)
            results.append([zlib.crc32(run.output.tobytes()), run.report.to_dict()])
print(json.dumps(results))
"""


def test_the_same_outputs_and_reports(shell):
    compiled = shell("-c", f"CHECK = False{EVERY_ALGORITHM}").json
    for check in (False, True):
        plain = shell("-c", f"CHECK = {check}{EVERY_ALGORITHM}", env=PLAIN).json
        for _, report in plain:
            assert "plain code is not counted" in report["warnings"].pop()
        assert plain == compiled


def test_the_checker_and_the_kernel_api_keep_their_behaviour(shell):
    files = [TESTS / "check" / "test_checker.py", TESTS / "core" / "test_dma.py"]
    done = shell("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, env=PLAIN)
    assert done.returncode == 0, done.stdout


def test_the_block_pipeline_and_the_library_give_the_references_results(shell):
    tests = f"{TESTS / 'kernels' / 'test_library.py'}::test_the_result_is_the_references"
    done = shell("-m", "pytest", "-q", "-p", "no:cacheprovider", tests, env=PLAIN)
    assert done.returncode == 0, done.stdout


def test_a_dead_tensor_gives_its_room_back_at_once(shell):
    script = """
import gc, emu, numpy as np
from kernels import negative
gc.disable()
with emu.Device().job(core_mask=1) as job:
    x = np.ones(64, np.float32)
    for _ in range(9):
        x = negative(job, x)
print(job.report.peak_bytes)
"""
    assert shell("-c", script, env=PLAIN).stdout == f"{ {'ddr': 2 * 256} }\n"


def test_a_breakpoint_stops_inside_the_kernel(shell):
    script = "import emu\n@emu.kernel\ndef look(core):\n    breakpoint()\nemu.Device().launch(look, core_mask=8)"
    assert "(Pdb) 300" in shell("-c", script, env=PLAIN, input="p core.id * 100\nc\n").stdout


STORES = """
import numpy as np, emu

@emu.kernel
def store(core, out):
    cells = core.alloc(4, np.int32)
    core.fill(cells, 10**9)
    cells[0] = core.sum(cells)
    cells[1] = np.int64(2**32 + 7)
    cells[2], cells[3] = 1e10 * (core.rank + 1), np.nan
    core.wait(core.store(out, 0, cells))

for check in (False, True):
    emu.Device().launch(store, out := np.zeros(4, np.int32), core_mask=1, check=check)
    assert out.tolist() == [4 * 10**9 - 2**32, 7, 2**31 - 1, 0], out
"""


def test_a_store_wraps_or_saturates_as_when_compiled(shell):
    for env in (PLAIN, {}):
        done = shell("-c", STORES, env=env)
        assert done.returncode == 0, done.stderr
