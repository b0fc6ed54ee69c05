import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emu.render.activity import CORE_STATES, Activity, Spans
from kernels import where


@given(st.lists(st.integers(0, 600), max_size=60), st.integers(0, 300), st.integers(1, 40), st.integers(1, 20))
def test_shares_equal_a_count_of_each_cycle(cuts, start, cycles_per_column, columns):
    starts, ends = np.sort(np.array(cuts[: len(cuts) // 2 * 2], np.int64)).reshape(-1, 2).T
    covered = np.zeros(2000)
    for first, stop in zip(starts, ends, strict=True):
        covered[first:stop] = 1
    edges = start + cycles_per_column * np.arange(columns + 1.0)
    expected = covered[start : int(edges[-1])].reshape(columns, -1).mean(axis=1)
    assert Spans(starts, ends).shares(edges) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"core_mask": 0b10110, "background_gbps": 5}, {"memory": "private"}])
def test_spans_and_the_ddr_curve_add_up_to_the_report(dev, options):
    run = where(dev, np.random.default_rng(0).random((90, 200)) < 0.1, **options)
    activity, report = Activity(run), run.report
    edges = np.linspace(0, report.cycles, 38)
    for core in report.cores:
        shares = {state: activity.spans[core.core][state].shares(edges) for state in CORE_STATES}
        assert sum(shares.values()) == pytest.approx(1)
        for state, share in shares.items():
            assert share.mean() * report.cycles == pytest.approx(getattr(core, f"{state}_cycles"))
    assert activity.gbps("ddr", edges).mean() == pytest.approx(report.bandwidth_gbps)
    assert activity.gbps("ddr", edges).max() <= report.peak_bandwidth_gbps - report.background_gbps
