"""Plain code is priced from what it does. On the toy chip, each figure can be checked on paper.

There L2 moves 10 bytes a cycle and entering a loop is free. The units are the FT78NE's: in fp32, 8 products and 8
sums a cycle, with latencies of 4 and 3; exp takes 10 cycles in a vector, and 185 alone.
"""

import ctypes
import ctypes.util
import math
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emu

N = 1000
X = np.linspace(-1, 1, N, dtype=np.float32)


@pytest.fixture(scope="module")
def chip(toy):
    return toy(core_loop_cycles=0.0, core_branch_cycles=0.0)


def in_l2(loop):
    body = emu.kernel(loop)

    @emu.kernel
    def kernel(core, data, out, n):
        x, y = core.alloc(data.size, data.dtype), core.alloc(out.size, out.dtype)
        core.fill(y, 0)
        core.wait(core.load(x, data, 0))
        body(x, y, n)
        core.wait(core.store(out, 0, y))

    return kernel


def launch(chip, kernel, x=X, n=N, **options):
    """The run, and the cycles of its plain code on a core."""
    run = emu.Device(chip).launch(kernel, x, np.empty_like(x), n, **{"core_mask": 1} | options)
    return run, run.report.cores[0].compute_cycles - math.ceil(x.nbytes / 10)


@in_l2
def square(x, y, n):
    for i in range(n):
        y[i] = x[i] * x[i]


def test_a_loop_takes_as_long_as_its_busiest_resource(chip, toy):
    run, cycles = launch(chip, square)
    assert (cycles, run.report.operations) == (N * 8 / 10, {"fp32_multiply": N})
    assert run.report.profile[0]["limit"] == "memory"
    slow = run.retime(toy(fp32_multiply_per_cycle=0.5)).report
    assert (slow.profile[0]["cycles"], slow.profile[0]["limit"]) == (2 * N, "multiplier")


def test_trip_counts_come_from_the_run_and_cost_no_events(chip):
    (few, short), (many, long) = launch(chip, square, n=10), launch(chip, square, n=500)
    assert (short, long) == (8, 400)
    assert len(few.log.events) == len(many.log.events)


@in_l2
def smooth(x, y, n):
    state = np.float32(0)
    for i in range(n):
        state = state * np.float32(0.9) + x[i]
        y[i] = state


@in_l2
def smooth_in_memory(x, y, n):
    for i in range(1, n):
        y[i] = y[i - 1] * np.float32(0.9) + x[i]


@in_l2
def add_up(x, y, n):
    total = np.float32(0)
    for i in range(n):
        total += x[i]
    y[0] = total


def test_a_recurrence_costs_its_latency_and_a_reduction_does_not(chip):
    run, cycles = launch(chip, smooth)
    assert (cycles, run.report.profile[0]["limit"]) == (N * (4 + 3), "recurrence")
    assert launch(chip, smooth_in_memory)[1] == pytest.approx((N - 1) * (4 + 3), abs=6)
    assert launch(chip, add_up)[1] == N * 4 / 10 + 1  # and half a cycle for the last store


@numba.njit
def exp_of(value):
    return math.exp(value)


@in_l2
def exp_where_positive(x, y, n):
    for i in range(n):
        if x[i] > 0:
            y[i] = exp_of(x[i])


@pytest.mark.parametrize("positive", [0, 250, N])
def test_a_branch_costs_what_the_data_makes_it_run(chip, positive):
    run, cycles = launch(chip, exp_where_positive, np.float32(np.arange(N) < positive))
    assert run.report.operations.get("fp32_exp", 0) == positive
    assert cycles == N / 2 + 10 * positive  # two comparisons a cycle


@in_l2
def softmax(x, y, n):
    raised = np.exp(x - x.max())
    y[:] = raised / raised.sum()


def test_numpy_is_counted_alike_checked_or_not_and_on_any_cores(chip):
    run, cycles = launch(chip, softmax)
    assert (run.report.operations["fp32_exp"], run.report.operations["fp32_divide"]) == (N, N)
    assert (10 + 7) * N < cycles < (10 + 7 + 4) * N
    assert launch(chip, softmax, check=True)[1] == cycles
    assert launch(chip, softmax, core_mask=0b111)[1] == cycles
    assert run.report.cores[0].l2_peak_bytes > 3 * X.nbytes


@in_l2
def add_integers(x, y, n):
    for i in range(n):
        y[i] = x[i] * 3 + x[n - 1 - i]


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_an_operation_is_as_wide_as_its_data_and_addresses_are_free(chip, dtype):
    run, _ = launch(chip, add_integers, np.ones(N, dtype))
    assert run.report.operations == {f"{dtype}_add": N, f"{dtype}_multiply": N}


@in_l2
def product(x, y, n):
    for i in range(n):
        for j in range(n):
            total = np.float32(0)
            for k in range(n):
                total += x[i * n + k] * x[k * n + j]
            y[i * n + j] = total


@settings(max_examples=25)
@given(n=st.integers(1, 60), name=st.sampled_from(["FT78NE", "MT7004"]), mask=st.integers(1, 15), wide=st.booleans())
def test_no_run_beats_the_peak(toy, n, name, mask, wide):
    free_memory = toy(core_vector_bytes=1e5, core_fill_bytes_per_cycle=1e5, dma_setup_cycles=0.0)
    run, _ = launch(free_memory if wide else name, product, np.ones(n * n, np.float32), n, core_mask=mask)
    report, cores = run.report, mask.bit_count()
    assert report.operations == {"fp32_multiply": cores * n**3, "fp32_add": cores * n**3}
    assert report.peak_gflops == cores * (16 if wide or name == "FT78NE" else 96)
    assert 2 * n**3 / report.cores[0].compute_cycles <= report.peak_gflops / cores
    assert report.gflops == pytest.approx(2 * cores * n**3 / report.seconds / 1e9)


def test_a_compute_bound_run_says_so_and_names_its_loop(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    run, _ = launch("FT78NE", product, np.ones(200 * 200, np.float32), 200, core_mask=0xFF)
    report, line = run.report, run.report.profile[0]["line"]
    assert report.bound == "compute"
    assert f"test_counting.py:{line}" in report.advice
    assert report.cycles == report.cycles_tuned < 3 * 200**3 < report.cycles_as_written < report.cycles_high
    assert report.most_uncertain["figure"] == "compiler.python_as_written"
    assert "total += x[i * n + k] * x[k * n + j]" in " ".join(str(run.profile).split())


@in_l2
def reshaped(x, y, n):
    y[0] = x.reshape(-1, n // 10)[1, 0] + x.reshape(n // 10, 10)[1, 0]


def test_a_reshape_counts_as_no_arithmetic_in_fp64(chip):
    out = np.empty_like(X)
    report = emu.Device(chip).launch(reshaped, X, out, N, core_mask=1).report
    assert out[0] == X[100] + X[10]
    assert [name for name in report.operations if name.startswith("fp")] == ["fp32_add"]


@in_l2
def polynomial_in_fp64(x, y, n):
    for i in range(n):
        y[i] = (((x[i] * 0.1 + 0.2) * x[i] + 0.3) * x[i] + 0.4) * x[i] + 0.7


def test_fp64_that_crept_in_is_named_with_its_saving(toy):
    run, _ = launch(toy(dma_bytes_per_cycle=1e4, ddr_peak_gbps=1e4), polynomial_in_fp64)
    saving = (N * 4 / 2 - N * 8 / 10) / run.report.cycles  # from two products a cycle to the limit of L2
    assert "computes in fp64" in run.report.advice
    assert f"save {saving:.0%}" in run.report.advice
    assert "has no fp64" in run.retime("MT7004").report.warnings[0]
    assert "fp64" not in (launch(toy(), polynomial_in_fp64, np.ones(N))[0].report.advice or "")


@emu.kernel
def guess(core, cycles):
    core.charge(cycles)


@emu.kernel
def charged(core, data, out, cycles):
    x = core.alloc(data.size, data.dtype)
    core.wait(core.load(x, data, 0))
    for i in range(x.size):
        x[i] *= x[i]
    guess(core, cycles)
    core.wait(core.store(out, 0, x))


@pytest.mark.parametrize(("cycles", "warned"), [(399, True), (400, False)])
def test_a_charge_is_the_price_and_a_low_one_gets_a_warning(chip, cycles, warned):
    report = launch(chip, charged, n=cycles)[0].report
    assert report.cores[0].compute_cycles == report.charged_cycles == cycles
    assert ["counts as 800" in warning for warning in report.warnings] == [True] * warned


@in_l2
def with_temporary(x, y, n):
    for _ in range(3):
        y[0] += np.ones(n, np.float32)[n // 2 :].sum()


@pytest.mark.parametrize(("n", "warned"), [(200_000, False), (300_000, True)])
def test_arrays_made_outside_alloc_take_l2_while_they_live(chip, n, warned):
    report = launch(chip, with_temporary, n=n)[0].report
    assert report.cores[0].l2_peak_bytes == 4032 + 4000 + 4 * n
    assert ["would not fit" in warning for warning in report.warnings] == [True] * warned


@in_l2
def by_blas(x, y, n):
    square = x[: n * n].reshape(n, n)
    y[: n * n] = (square @ square).ravel()


def test_blas_is_priced_by_rule(chip):
    assert launch(chip, by_blas, n=30)[0].report.operations["fp32_multiply"] == 30**3


outside = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("j0", ctypes.CDLL(ctypes.util.find_library("m"))))


@in_l2
def by_ctypes(x, y, n):
    for i in range(n):
        y[i] = outside(x[i])


def test_what_cannot_be_counted_is_named_with_its_line_if_it_ran(chip):
    (warning,) = launch(chip, by_ctypes)[0].report.warnings
    assert "not counted" in warning
    assert "y[i] = outside(x[i])" in warning
    assert launch(chip, by_ctypes, n=0)[0].report.warnings == []


@emu.primitive
def cube(core, x):
    for i in range(x.size):
        x[i] = x[i] * x[i] * x[i]
    core.record(x.nbytes, x.nbytes)
    core.count(emu.OP.multiply, 20 * x.size, x.dtype)


@emu.kernel
def with_primitive(core, data, out, n):
    x = core.alloc(data.size, data.dtype)
    core.wait(core.load(x, data, 0))
    cube(core, x)
    core.wait(core.store(out, 0, x))


def test_a_primitive_costs_what_it_logs_and_not_what_the_host_does(chip):
    report = launch(chip, with_primitive, np.ones(N, np.complex64))[0].report
    assert report.operations == {"fp32_multiply": 4 * 20 * N, "fp32_add": 2 * 20 * N}
    assert report.cores[0].compute_cycles == 4 * 20 * N / 8


@numba.njit
def halves(x, first, stop):
    if stop - first == 1:
        return x[first]
    middle = (first + stop) // 2
    return halves(x, first, middle) + halves(x, middle, stop)


@in_l2
def recursive(x, y, n):
    y[0] = halves(x, 0, n)


def test_a_recursion_is_counted_in_a_bounded_log(chip):
    run, _ = launch(chip, recursive)
    assert run.report.operations["fp32_add"] == N - 1
    assert len(run.log.tallies) < 100


@numba.njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@in_l2
def calls_itself_twice(x, y, n):
    y[0] = fibonacci(n)


def test_each_call_of_a_recursive_helper_is_counted(toy):
    """fibonacci(n) takes 2 F(n + 1) - 1 calls: 177 for 10, and 15 for 5. Each branches in and back."""
    short, long = (launch(toy(core_branch_cycles=0.0), calls_itself_twice, n=n)[0] for n in (5, 10))
    cycles = [
        [run.retime(toy(core_branch_cycles=branch)).report.cycles for branch in (0.0, 100.0)] for run in (short, long)
    ]
    assert [(slow - free) // 100 for free, slow in cycles] == [2 * 15, 2 * 177]


@numba.njit
def places(n):
    for place in range(n):  # noqa: UP028 (Numba lacks `yield from`)
        yield place


def sorts(x, y, n):
    y[:] = x
    y[::-1].sort()


def filters(x, y, n):
    kept = [value for value in x if value > 0]
    y[0] = len(kept)


def multiplies(x, y, n):
    y[:100].reshape(10, 10)[:] = x.reshape(10, 100) @ x.reshape(100, 10)


def generates(x, y, n):
    for i in places(n):
        y[i] = x[i] * x[i]


@pytest.mark.parametrize("loop", [sorts, filters, multiplies, generates])
def test_code_with_destructors_or_a_generator_is_counted_like_any_other(chip, loop):
    kernel, expected, out = in_l2(loop), np.zeros_like(X), np.empty_like(X)
    loop(X, expected, N)
    report = emu.Device(chip).launch(kernel, X, out, N, core_mask=1).report
    assert np.allclose(out, expected, atol=1e-4)
    assert report.warnings == []
    assert launch(chip, kernel, check=True)[1] == launch(chip, kernel)[1] >= X.nbytes / 10


@emu.kernel
def scales_rows(core, factor, how):
    rows, picked = core.alloc((20, 50), np.float32), np.array([3, 5])
    core.fill(rows, 1)
    if how == 0:
        for i in range(len(rows)):
            rows[i] *= factor
    elif how == 1:
        for i in range(len(rows)):
            rows[i, :] *= factor
    else:
        for i in range(len(rows)):
            row = rows[i]
            row *= factor
    rows[picked] *= factor  # that makes a copy, which must be written back
    if rows[0, 0] != factor or rows[3, 49] != factor * factor:
        raise ValueError("An update was lost.")


def test_an_update_in_place_costs_the_same_however_it_is_spelt(chip):
    runs = [emu.Device(chip).launch(scales_rows, np.float32(2), how, core_mask=1) for how in range(3)]
    by_index, by_slice, by_view = (run.report.cycles for run in runs)
    assert by_index == by_view
    assert by_view <= by_slice < by_view + 1000 * 8 / 10 / 2  # well short of one copy of the rows


@in_l2
def wraps_round(x, y, n):
    for i in range(N):
        y[i] = x[(i + 5) % n]


@in_l2
def echoes(x, y, lag):
    for i in range(lag, N):
        y[i] = y[i - lag] * np.float32(0.9) + x[i]


def test_a_division_in_an_index_is_paid_for(chip):
    assert launch(chip, wraps_round)[0].report.operations["int32_divide"] == N


@pytest.mark.parametrize(("lag", "cycles"), [(1, 4 + 3), (2, (4 + 3) / 2), (600, 12 / 10)])
def test_a_recurrence_spans_the_lag_of_the_run(chip, lag, cycles):
    assert launch(chip, echoes, n=lag)[1] == pytest.approx((N - lag) * cycles, abs=1)


def test_the_top_of_the_range_comes_from_the_kernel_s_own_loops(toy):
    """As written, the sum waits 3 cycles a trip, and the recurrence 5 + 3 + 1 since its store may change `x`."""
    chip = toy(core_loop_cycles=0.0)
    doubt = replace(chip.figures["compiler.python_as_written"], range=(0.0, 1.0))
    for kernel, written in (add_up, 3), (smooth, 5 + 3 + 1):
        run, tuned = launch(chip.with_figures({"compiler.python_as_written": doubt}), kernel)
        report = run.report
        assert report.loops[0]["cycles_per_trip"] == written
        assert report.cycles_tuned == report.cycles
        assert (
            report.cycles_high == report.cycles_as_written == pytest.approx(report.cycles - tuned + N * written, abs=20)
        )


@emu.primitive
def doubles(core, x, records):
    if x.size:
        x *= 2
        if records:
            core.record(x.nbytes, x.nbytes)


@emu.kernel
def calls_doubles(core, records):
    x = core.alloc(N, np.float32)
    for size in (0, N):
        doubles(core, x[:size], records)


def test_a_primitive_that_records_nothing_gets_a_warning_and_one_that_does_is_declared(chip):
    silent, declared = (emu.Device(chip).launch(calls_doubles, each, core_mask=3).report for each in (False, True))
    (warning,) = silent.warnings
    assert "records no work" in warning
    assert "doubles(core, x[:size], records)" in warning
    assert (declared.warnings, declared.declared_cycles) == ([], 2 * N * 8 / 10)
    assert "100% of the compute is in vector primitives" in str(declared)


def test_a_family_s_own_work_is_billed_to_its_own_lines(dev):
    from kernels import multiply

    run = multiply(dev, np.ones((576, 49), np.float32), np.ones((576, 1), np.float32))
    assert run.report.declared_cycles > 0  # the broadcast
    assert {Path(line.file).parent.name for line in run.profile} == {"families"}


def test_the_floor_is_no_less_than_the_arithmetic(chip):
    report = launch(chip, product, np.ones(100 * 100, np.float32), 100, core_mask=3)[0].report
    assert report.floor_cycles == 100**3 / 8
