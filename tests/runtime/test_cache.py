"""Compiled code on disk: reused, never stale, and never needed."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.compiler.cache import cache_folder

SCRIPT = """
import logging, numpy as np, emu, helpers
from constants import BASE
logging.basicConfig(level=logging.INFO)

@emu.kernel
def answer(core, out):
    value = core.alloc(1, np.int64)
    core.fill(value, helpers.bonus(BASE))
    core.wait(core.store(out, 0, value))

out = np.zeros(1, np.int64)
emu.Device().launch(answer, out, core_mask=1)
print(out[0])
"""
HELPERS = "import numba\n@numba.njit\ndef bonus(value):\n    return value + {}\n"


@pytest.fixture
def project(tmp_path, shell, dev):
    """A user's files, and a cache of their own that already holds the timing engine."""
    dev.launch(emu.kernel(lambda core: None))
    cache = tmp_path / "cache"
    cache.mkdir()
    for path in cache_folder().glob("*.emujit"):
        (cache / path.name).symlink_to(path)
    (tmp_path / "main.py").write_text(SCRIPT)
    (tmp_path / "helpers.py").write_text(HELPERS.format(1))
    (tmp_path / "constants.py").write_text("BASE = 10")

    def run(**env):
        done = shell("main.py", env={"EMU_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"} | env)
        assert done.returncode == 0, done.stderr
        run.compiled = set(re.findall(r"compiling (\w+)", done.stderr))
        return int(done.stdout), "answer" in run.compiled

    return run


def test_code_is_reused_until_a_helper_or_a_constant_in_another_file_changes(project, tmp_path):
    assert project() == (11, True)
    assert project() == (11, False)
    (tmp_path / "helpers.py").write_text(HELPERS.format(2))
    assert project() == (12, True)
    (tmp_path / "constants.py").write_text("BASE = 20")
    assert project() == (22, True)
    assert project.compiled == {"answer", "entry"}  # neither the helper nor any of emu's own routines


def test_a_kernel_that_asks_for_its_thread_is_reused(project, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS.format("1 + numba.get_thread_id()"))
    assert project() == (11, True)
    assert project() == (11, False)


LATE_SYMBOL = """
import ctypes, llvmlite.binding, numba

def bonus(value): ...

@numba.extending.overload(bonus)
def _(value):
    llvmlite.binding.add_symbol("magnitude", ctypes.cast(ctypes.CDLL(None).labs, ctypes.c_void_p).value)
    magnitude = numba.types.ExternalFunction("magnitude", numba.int64(numba.int64))
    return lambda value: magnitude(-value) + 1
"""


def test_code_whose_symbol_only_compiling_defines_is_compiled_again(project, tmp_path):
    (tmp_path / "helpers.py").write_text(LATE_SYMBOL)
    assert [project()[0] for _ in range(2)] == [11, 11]  # from the cache, LLVM would abort


def test_a_damaged_file_is_compiled_again_and_mended(project, tmp_path):
    project()
    for place, path in enumerate(path for path in (tmp_path / "cache").iterdir() if not path.is_symlink()):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0xFF
        path.write_bytes(data if place % 2 else data[:10])
    assert project() == (11, True)
    assert project() == (11, False)


def test_two_processes_fill_one_cache_at_once(project, tmp_path, monkeypatch):
    monkeypatch.setenv("EMU_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(Path(emu.__file__).parents[1]))
    both = [subprocess.Popen([sys.executable, "main.py"], cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)]
    assert [process.communicate()[0] for process in both] == [b"11\n"] * 2
    assert project() == (11, False)
    assert not list((tmp_path / "cache").glob("*.tmp"))


def test_a_cache_that_cannot_be_written_costs_only_time(project, tmp_path):
    assert project(EMU_CACHE_DIR=str(tmp_path / "main.py" / "cache")) == (11, True)


def test_an_upgrade_of_emu_never_runs_the_old_code(project, tmp_path):
    shutil.copytree(Path(emu.__file__).parent, tmp_path / "emu")
    assert project() == (11, True)
    source = tmp_path / "emu" / "core" / "arithmetic.py"
    source.write_text(source.read_text().replace("like(value, out))", "like(-value, out))"))
    assert project() == (-11, True)


OFFSET = 1


@emu.kernel
def charge_offset(core):
    core.charge(OFFSET)


def test_a_constant_bound_anew_in_the_same_process(dev, monkeypatch):
    assert dev.launch(charge_offset).report.cores[0].compute_cycles == 1
    monkeypatch.setitem(globals(), "OFFSET", 5)
    assert dev.launch(charge_offset).report.cores[0].compute_cycles == 5


def test_closures_of_one_function_do_not_share_code(dev):
    def charging(table):
        return emu.kernel(lambda core: core.charge(table[0]))

    assert [dev.launch(charging(np.array([n]))).report.cores[0].compute_cycles for n in (3, 4)] == [3, 4]


def test_a_kernel_shows_later_code_none_of_its_helpers(dev):
    """The optimiser may have dropped their parameters, so a call that was bound to one by name would crash."""

    @emu.primitive
    def helper(core, unused, cycles):
        core.charge(cycles)

    @emu.kernel
    def caller(core, n):
        helper(core, n, n)
        helper(core, n, 2 * n)

    caller.fingerprint.complete = False  # so that it is compiled, not loaded
    assert dev.launch(caller, 5).report.cores[0].compute_cycles == 15
    (compiled,) = helper.dispatcher.overloads.values()
    assert not compiled.library.codegen._engine.get_function_address(compiled.fndesc.llvm_func_name)
