"""Users' own kernels: the job, arguments, exceptions and compile errors."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

import emu


@emu.kernel
def scale(core, x, y, factor):
    buffer = core.alloc(4096, np.float32)
    for start in range(core.rank * 4096, x.size, core.group_size * 4096):
        tile = buffer[: min(4096, x.size - start)]
        core.wait(core.load(tile, x, start))
        tile *= factor
        core.charge(tile.size // core.lanes(tile))
        core.wait(core.store(y, start, tile))


def test_a_launch_writes_in_place_and_reports(dev):
    x, y = np.arange(20_000, dtype=np.float32), np.zeros(20_000, np.float32)
    report = dev.launch(scale, x, y, 2.0, core_mask=0x0F).report.to_dict()
    assert y.tolist() == (2 * x).tolist()
    assert (report["op"], report["dtype"], report["tiling"], report["parameters"]) == ("scale", None, None, None)
    assert (report["ddr_read_bytes"], report["ddr_write_bytes"]) == (80_000, 80_000)
    assert [core["tiles"] for core in report["cores"]] == [2, 1, 1, 1]
    assert sum(core["compute_cycles"] for core in report["cores"]) == 20_000 // 4


@emu.kernel
def remember(core, out, last):
    value = core.alloc(1, np.int64)
    if last:
        core.wait(core.store(out, core.rank, value))
    else:
        core.fill(value, 100 + core.id)


def test_each_core_keeps_its_own_l2_from_phase_to_phase(dev):
    out = np.zeros(3, np.int64)
    with dev.job(core_mask=0b10011) as job:
        job.phase(remember, out, False, name="keep")
        job.phase(remember, out, True, name="tell")
    assert out.tolist() == [100, 101, 104]
    assert job.run.log.phases == ("keep", "tell")
    assert {core.barrier_cycles for core in job.report.cores} == {dev.chip["sync.barrier_cycles"]}


class Settings(NamedTuple):
    flag: bool
    pair: tuple


@emu.kernel
def echo(core, out, settings, narrow, nothing, z, last=7):
    row = core.alloc(7, np.float64)
    row[0], row[1], row[2], row[3] = settings.flag, settings.pair[0], settings.pair[1], narrow
    row[4], row[5], row[6] = nothing is None, z.imag, last
    print("core", core.id, row[:2])
    core.wait(core.store(out, 0, row))


def test_arguments_of_every_kind_arrive_and_print_works(dev, capfd):
    out = np.zeros(7)
    dev.launch(echo, out, Settings(True, (-3, 0.5)), np.int8(-9), None, 1 + 4j, core_mask=4)
    assert out.tolist() == [1, -3, 0.5, -9, 1, 4, 7]
    assert "core 2 [ 1. -3.]" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("kernel", "args", "cause"),
    [
        (scale, (np.ones(1, np.float32),), r"takes \(x, y, factor\) after the core, but got 1"),
        (scale, ([1.0], [1.0], 2.0), "cannot take a list"),
        (scale, (np.ones(1, np.float16), np.ones(1, np.float16), 2.0), "does not support fp16"),
        (scale, (np.array(["a"]), np.ones(1), 2.0), "which no chip has"),
        (scale, (np.ones(1), np.ones(1), 2**70), "64 bits"),
        (scale.py_func, (), "Decorate it with @emu.kernel"),
    ],
)
def test_bad_launches_are_refused(dev, kernel, args, cause):
    with pytest.raises(emu.EmuError, match=cause):
        dev.launch(kernel, *args)


@emu.kernel
def raises(core, divisor):
    core.charge(10 // (divisor - core.id) ** 2)
    if core.id >= 6:
        raise ValueError("no good", core.id)


def test_an_exception_reaches_the_caller_with_its_core(dev):
    with pytest.raises(emu.KernelFault, match="ValueError.*no good', 6") as caught:
        dev.launch(raises, 99)
    assert (caught.value.kind, caught.value.core, caught.value.cores) == ("exception", 6, (6, 7))
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(emu.KernelFault, match="core 3.*ZeroDivisionError"):
        dev.launch(raises, 3)
    assert dev.launch(raises, 99, core_mask=0x3F).report.cycles > 0


def test_a_failed_phase_ends_its_job(dev):
    with dev.job() as job:
        with pytest.raises(emu.KernelFault):
            job.phase(raises, 99)
        with pytest.raises(emu.EmuError, match="Start another"):
            job.phase(raises, 99)
    with pytest.raises(emu.EmuError, match="no result"):
        _ = job.report


def undecorated(value):
    return value


@emu.kernel
def bad_helper(buffer):
    return buffer.nonsense


BROKEN = {
    "x[0]": "core.load",
    "x[:4] = 1": "core.load",
    "np.sum(x)": "core.load",
    "core.fill(x, 1)": "core.load",
    "core.load(x, a, 0)": "takes its target first",
    "core.load(h, x, 0)": "the buffer is float16 and the tensor float32",
    "core.load(a, x, 0.5)": "must be an integer",
    "core.load(a, x)": "wrong arguments",
    "core.lode(a, x, 0)": "The core has no lode",
    "core.add(a, a, h)": "works in one dtype",
    "core.divide(core.alloc(4, np.int32), 1, 2)": "works in one dtype",
    "core.alloc(4, 'fp32')": "must be a NumPy type",
    "h *= 2": "do not work on fp16",
    "h[0] = h[1] + h[2]": "do not work on fp16",
    "h[0] = 1": "do not work on fp16",
    "a[0] = h.sum()": "do not work on fp16",
    "a[:] = h": "do not work on fp16",
    "undecorated(1)": "Decorate a helper",
    "missing + 1": "'missing' is not defined",
    "import os": "unsupported opcode",
    "a + 'text'": "Nothing implements",
}


@pytest.mark.parametrize("line", BROKEN)
def test_a_kernel_that_does_not_compile_shows_its_line_and_one_cause(mt, tmp_path, line):
    path = tmp_path / "broken.py"
    path.write_text(
        f"def broken(core, x):\n    a, h = core.alloc(4, np.float32), core.alloc(4, np.float16)\n    {line}\n"
    )
    scope = {"np": np, "undecorated": undecorated, "__name__": "broken"}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    with pytest.raises(emu.EmuError) as caught:
        mt.launch(emu.kernel(scope["broken"]), np.ones(4, np.float32))
    first, second = str(caught.value).splitlines()
    assert first == f"{path}:3: {line}"
    assert BROKEN[line] in second


@emu.kernel
def calls_bad_helper(core):
    core.charge(bad_helper(core.alloc(1, np.int32)))


def test_an_error_in_a_helper_shows_the_helpers_line(dev):
    with pytest.raises(emu.EmuError, match=r"^\S+: return buffer.nonsense\n.*Unknown attribute 'nonsense'"):
        dev.launch(calls_bad_helper)


@emu.kernel
def endless(core):
    buffer = core.alloc(1, np.int64)
    while True:
        core.fill(buffer, 0)


def test_a_log_without_end_is_stopped_at_the_limit(dev):
    with pytest.raises(emu.EmuError, match="more than 16,777,216 events"):
        dev.launch(endless)


@numba.njit("int32(float64)")
def truncated(value):
    return value


@numba.njit(["float32(float32[:], int64)", "float64(float64[:], int64)"])
def third(values, place):
    return values[place] / 3


@numba.njit(locals={"narrow": numba.int8})
def wrapped(value):
    narrow = value
    return narrow


def test_a_helper_keeps_the_types_that_it_declares(dev):
    @emu.kernel
    def kernel(core, out):
        results, ones = core.alloc(3, np.float64), core.alloc(1, np.float32)
        ones[0] = 1
        results[0], results[1], results[2] = truncated(2.7), third(ones, place=0), wrapped(300)
        core.wait(core.store(out, 0, results))

    dev.launch(kernel, out := np.zeros(3), core_mask=1, check=True)
    assert out.tolist() == [2, float(np.float32(1 / 3)), 300 - 256]
