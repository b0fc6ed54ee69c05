"""A user's own operator."""

import numpy as np
import pytest

import emu
from emu.operators.compare import mismatch
from emu.operators.registry import find_operator

SOURCE = '''
import emu

@emu.kernel
def add_tiles(core, x, y, out, tiling):
    size = tiling.tile_bytes // x.itemsize
    a, b = core.alloc(size, x.dtype), core.alloc(size, x.dtype)
    for tile in core.tiles(x.size, size, tiling):
        core.load(a[: tile.size], x, tile.start)
        core.wait(core.load(b[: tile.size], y, tile.start))
        core.add(a[: tile.size], a[: tile.size], b[: tile.size])
        core.wait(core.store(out, tile.start, a[: tile.size]))

@emu.operator(inputs=["x", "y"], reference=lambda x, y: x + y)
def add(job, x, y, in_place: bool = False):
    """x + y"""
    out = x if in_place else job.output(x.shape, x.dtype)
    job.phase(add_tiles, x, y, out, job.tiling())
    return out
'''


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "adding.py").write_text(SOURCE)
    return f"{tmp_path / 'adding.py'}:add"


def test_it_gets_masks_memory_forms_tilings_and_a_report(dev, spec):
    add, x = find_operator(spec), np.arange(1000, dtype=np.float32)
    run = add(dev, x, y=x[::-1], core_mask=0b110, tiling=emu.Tiling(400, "cyclic"), check=True)
    assert run.output.tolist() == [999] * 1000
    assert [(core.core, core.tiles) for core in run.report.cores] == [(1, 5), (2, 5)]
    assert (run.report.op, run.report.dtype, run.report.parameters) == ("add", "fp32", {"in_place": False})
    assert add(dev, x, x, memory="private").report.ddr_read_bytes == 0


def test_a_good_call_does_not_let_a_bad_one_through(dev, spec):
    add, x = find_operator(spec), np.ones(4, np.float32)
    assert add(dev, y=2 * x, x=x).output.tolist() == [3] * 4
    for args, kwargs, cause in [((), {"y": x}, "missing"), ((x,), {"y": x, "x": x}, "multiple values")] * 2:
        with pytest.raises(emu.EmuError, match=cause):
            add(dev, *args, **kwargs)


def test_its_inputs_cannot_be_changed(dev, spec):
    x = np.ones(4, np.float32)
    with pytest.raises(emu.KernelFault, match="read-only"):
        find_operator(spec)(dev, x, x, in_place=True)
    assert x.tolist() == [1] * 4


def test_each_input_is_named_on_the_command_line(cli, spec):
    assert "[11.5 22. ]" in cli("run", spec, "--input", "x=[1.5,2]", "--input", "y=[10.0,20]").stdout
    assert "--input x=FILE" in cli("run", spec, "--input", "[1]").stderr
    assert "missing a required argument: 'y'" in cli("run", spec, "--input", "x=[1]").stderr
    assert "It has add." in cli("run", spec.replace(":add", ":sub")).stderr
    assert cli("run", spec, "--in-place").returncode == 1


def test_an_entry_point_gives_it_a_name(cli, spec, tmp_path, monkeypatch):
    metadata = tmp_path / "adding-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: adding\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[emu.operators]\nadd = adding:add\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("run", "add", "--shape", 10, "--json").json["inputs"]["y"] == {"shape": [10], "dtype": "fp32"}


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda job, a: a, "then its inputs"),
        (lambda job, x, memory: x, "the option memory"),
        (lambda job, x, **more: x, "must name each parameter"),
    ],
)
def test_a_bad_declaration_is_refused(function, cause):
    with pytest.raises(emu.EmuError, match=cause):
        emu.operator(inputs=["x"], reference=abs)(function)


def test_results_are_compared_bit_for_bit_unless_there_is_a_tolerance():
    wanted = np.array([[np.nan, 0.0], [1.0, 2.0]], np.complex128)
    assert mismatch(wanted.copy(), wanted, None) is None
    assert "element [0, 1]" in mismatch(np.where(wanted == 0, -0.0, wanted), wanted, None)
    assert mismatch(wanted * 1.001, wanted, 0.01) is None
    assert "element [1, 0]" in mismatch(wanted * 1.001, wanted, (1e-4, 0))
    assert "shape" in mismatch(wanted.ravel(), wanted, 1)
    assert "dtype" in mismatch(wanted.astype(np.complex64), wanted, None)
