"""An intrinsic costs its instruction: two units of each kind start one a cycle, and a chain waits for each latency."""

import re
import statistics
from pathlib import Path

import numpy as np
import pytest

import emu
from benchmarks import cached_fft, intrinsic_loops

L2 = 0x00810000
BODIES = {
    # Six independent instructions, and sums that the other units take.
    "multipliers": ("a += _dotp2(x, 1) + _dotp2(x, 2), b += _cmpyr(x, 3) + _bitr(x), c += _deal(x) + _shfl(x)", 3),
    "shifters": ("a += _sshl(x, 1), b += _sshl(x, 2), c += _ext(x, 3, 4), d += _spack2(x, x)", 2),
    "chain": ("a = _sadd(_dotp2(a, x), x)", 4 + 1),
    "chain_through_moves": ("a = _hill(_f2toll(_daddsp(_ftof2(_itof(a), 0), _itod(x, x))))", 3),
    "complex_product": ("a = _hi(_complex_mpysp(_itod(a, x), _itod(x, x)))", 4 + 3),
    "high_half_of_a_quad": ("a = _get32_128(_qmpy32(_dup32_128(a), _dup32_128(x)), 3)", 4),
}


@pytest.fixture(scope="module")
def loops(dev, tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "loops.c"
    functions = (
        f"void {name}(int *p, int n) {{ int a = 1, b = 2, c = 3, d = 4; "
        f"for (int i = 0; i < n; i++) {{ int x = p[i]; {body}; }} *p = a + b + c + d; }}"
        for name, (body, _) in BODIES.items()
    )
    path.write_text("\n".join(functions))
    return emu.compile_c(path)


@pytest.mark.parametrize("name", BODIES)
def test_a_trip_takes_what_its_units_or_its_chain_need(dev, loops, name):
    report = dev.launch(loops[name], L2, 1000, core_mask=1).report
    assert report.loops[0]["cycles_per_trip"] == BODIES[name][1]


def test_the_manuals_loop_gains_at_each_step_that_its_advice_names(dev):
    library = emu.compile_c(Path(emu.__file__).parents[1] / "docs" / "examples" / "mix.c")
    a, b = np.random.default_rng(0).integers(-32768, 32768, (2, 4096), np.int16)
    reports = []
    for kernel in library.plain, library.restricted, library.packed:
        dev.write(0x10820000, np.concatenate([a, b, 0 * a]))
        reports.append(dev.launch(kernel, 0x824000, 0x820000, 0x822000, 4096, core_mask=1).report)
        assert np.array_equal(dev.read(0x10824000, 4096, "int16"), np.clip(a.astype(int) + b, -32768, 32767))
    assert [report.loops[0]["cycles_per_trip"] for report in reports] == [7, 2, pytest.approx(2.25, abs=0.01)]
    assert "y restrict" in reports[0].advice
    assert "intrinsics" in reports[1].advice


@pytest.mark.slow
def test_tis_loops_in_intrinsics_are_priced_near_tis_cycles():
    errors = [abs(ours / theirs - 1) for _, theirs, ours in intrinsic_loops.compare()]
    assert len(errors) == 8
    assert statistics.mean(errors) <= 0.25


@pytest.mark.slow
def test_the_manuals_figures_for_an_fft_through_the_caches_are_current():
    library = emu.compile_c(Path(cached_fft.__file__).with_suffix(".c"), board=True)
    page = (Path(emu.__file__).parents[1] / "docs" / "accuracy.md").read_text()
    for points, (measured, _) in cached_fft.MEASURED.items():
        quoted = re.search(rf"\| {points} \| ([\d,]+) \| {measured:,} \|", page)[1]
        assert cached_fft.cycles(library, points, 1) == pytest.approx(int(quoted.replace(",", "")), rel=0.05)
