"""The figures of docs/accuracy.md for both prices. If one moves, the page and the README must say so."""

import statistics

import pytest

from benchmarks import compiled_loops, loops


@pytest.mark.slow
def test_plain_c_against_ti_s_compiler():
    assert compiled_loops.figures(list(compiled_loops.compare())) == pytest.approx(
        {
            "median error": 0,
            "mean error": 0.083,
            "share within 25%": 26 / 27,
            "share within a factor of two": 1,
            "share in our range": 1,
            "median of the range's top over its bottom": 2.933,
        },
        abs=0.001,
    )


@pytest.mark.slow
def test_tuned_loops_against_ti_s_simulator():
    errors = [abs(ours / theirs - 1) for _, theirs, ours, _ in loops.compare()]
    assert (statistics.mean(errors), statistics.median(errors)) == pytest.approx((0.136, 0.121), abs=0.001)
