"""C is priced as TI's compiler would schedule it. Each figure can be worked out on paper.

A cycle starts two accesses, two products and four other operations. A load takes 5 cycles, a store and an integer
operation 1, a float sum 3, a product 4 and a branch 6. L2 moves 16 bytes a cycle.
"""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import emu
from benchmarks.loops import flat_memory_chip

N = 1024
BUFFERS = [0x00820000 + 0x10000 * index for index in range(4)]
SOURCE = Path(__file__).with_name("loops.c")


def chip_with(**values):
    chip = flat_memory_chip()
    names = {key.replace("_", ".", 1): value for key, value in values.items()}
    return chip.with_figures({name: replace(chip.figures[name], value=value) for name, value in names.items()})


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    other = tmp_path_factory.mktemp("loops") / "other.c"
    other.write_text("int elsewhere(int value) { return value + 1; }")
    library = emu.compile_c(SOURCE, other)

    def run(name, buffers=BUFFERS, lag=0, **options):
        device = emu.Device(flat_memory_chip())
        for address in BUFFERS:
            device.write(address, np.zeros(4 * N, np.int32))
        device.write(BUFFERS[3], np.array([lag], np.int32))
        return device.launch(library[name], *buffers, N, core_mask=1, **options)

    return run


def promised_by(report):
    return int(re.search(r"\(([\d,]+) cycles\)\.$", report.advice)[1].replace(",", ""))


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ("name", "cycles", "limit"),
    [
        ("add", 5 + 1 + 1, "alias"),
        ("add_restrict", 2, "memory"),  # three accesses, in whole cycles
        ("add_local_restrict", 2, "memory"),
        ("in_place", 1, "memory"),  # two restrict pointers with one value
        ("add_unrolled", 3 / 2, "memory"),
        ("add_aligned", 2 / 2, "memory"),  # three accesses serve two trips
        ("add_asserted", 2 / 4, "memory"),
        ("add_aligned_only", 2, "memory"),
        ("restrict_ends_with_its_function", 7, "alias"),
        ("copy_globals", 1, "memory"),
        ("copy_aligned_globals", 1 / 4, "memory"),
        ("pass_globals", 7, "alias"),  # the callee is compiled without knowing them
        ("dot", 3, "recurrence"),
        ("dot_of_pairs", 3 / 2, "recurrence"),
        ("sum_in_memory", 5 + 3 + 1, "alias"),
        ("sum_in_register", 3, "recurrence"),
        ("smooth", 4 + 3, "recurrence"),
        ("histogram", 5 + 1 + 1, "recurrence"),
        ("search", 5 + 1, "branch"),
        ("clip", 2, "memory"),
        ("window", 3, "memory"),  # its inner loop is written out, and the taps stay in registers
        ("copy_points", 2, "memory"),  # 12 bytes take two loads and two stores
        ("root", 5 + 105 + 1, "call"),
        ("square", 5 + 631 + 1, "call"),
        ("calls_here", 1, "memory"),
    ],
)
def test_a_trip_takes_what_the_rules_give(launch, name, cycles, limit):
    report = launch(name).report
    loop = report.loops[0]
    assert (loop["trips"], loop["cycles_per_trip"], loop["limit"]) == (N, cycles, limit)
    assert report.cycles == report.cycles_as_written >= report.cycles_tuned
    if name != "restrict_ends_with_its_function":
        assert 0 <= report.cores[0].compute_cycles - N * cycles < 50  # the loop's start


def test_the_reason_names_the_store_and_the_load(launch):
    run = launch("add")
    store, load = line_of("out[i] = sum;"), line_of("int sum =")
    (loop,) = run.report.loops
    assert loop["reason"] == f"the store to out on line {store} may change what line {load} loads"
    assert (loop["file"], loop["line"], loop["tuned_cycles_per_trip"]) == (str(SOURCE), load - 1, 12 / 16)
    assert {line.line: line.cycles for line in run.profile if line.limit == "alias"} == {load: 6 * N, store: N}
    assert re.search(rf"loops\.c:{load - 1} +1,024 +7 +0\.75 +alias +the store to out", str(run.profile))
    assert f"{run.report.cycles:,} cycles as written, {run.report.cycles_tuned:,} if tuned" in str(run.report)


def test_other_figures_give_other_schedules_without_another_run(launch):
    run = pickle.loads(pickle.dumps(launch("add")))

    def per_trip(**values):
        return run.retime(chip_with(**values)).report.loops[0]["cycles_per_trip"]

    assert per_trip(core_load_latency_cycles=8.0) == 8 + 1 + 1
    assert per_trip(compiler_assumes_aliasing=0) == 2
    assert per_trip(compiler_assumes_aliasing=0, core_accesses_per_cycle=1.0) == 3
    assert per_trip(compiler_assumes_aliasing=0, core_fill_bytes_per_cycle=1.0) == 4 + 8 / 16  # never under tuned


def test_a_checked_run_has_the_same_cycles(launch):
    assert launch("add_aligned", check=True).report.cycles == launch("add_aligned").report.cycles


@pytest.mark.parametrize(("distance_bytes", "cycles"), [(132, 1), (128, 5 + 4 + 1), (0, 10), (-128, 10), (-132, 1)])
def test_a_simple_loop_is_quick_if_its_pointers_are_found_far_apart(launch, distance_bytes, cycles):
    run = launch("scale", [BUFFERS[1], 0, BUFFERS[1] + distance_bytes, 0])
    assert run.report.loops[0]["cycles_per_trip"] == cycles
    assert run.report.cycles_high > 10 * N  # the compiler may not have made the quick copy


def test_a_short_inner_loop_pays_for_each_start(launch):
    run = launch("short_rows")
    inner, outer = run.report.loops
    assert (inner["trips"], inner["cycles_per_trip"], outer["trips"]) == (4 * N, 1, N)
    assert "each start of the loop takes 13 cycles more, for only 4 trips" in inner["reason"]  # 8, and 5 to fill it
    assert run.report.cores[0].compute_cycles == pytest.approx(N * (4 + 13 + outer["cycles_per_trip"]), abs=50)


def test_a_call_stops_pipelining_even_if_it_never_runs(launch):
    (loop,) = launch("prints").report.loops
    assert loop["reason"] == f"the call of printf on line {line_of('negative')} keeps the loop from being pipelined"
    assert loop["cycles_per_trip"] > 5 + 4 + 6
    assert loop["tuned_cycles_per_trip"] == 8 / 16


def test_restrict_is_not_advised_within_one_array(launch):
    report = launch("butterflies").report
    assert "may be at the index of" in report.loops[0]["reason"]
    assert "restrict" not in (report.advice or "")


def test_a_deep_nest_of_short_loops_keeps_a_pipelined_loop(launch):
    inner = launch("blocks").report.loops[0]
    assert (inner["trips"], inner["cycles_per_trip"]) == (8 * N, 64 * 3 / 2)  # its sum is kept in two parts


def test_data_align_aligns(launch):
    out = np.ones(1, np.int32)
    launch("copy_aligned_globals", [0, 0, out, 0])
    assert out[0] == 0


@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        ("add", "declaring out restrict", "add_restrict"),
        ("sum_in_memory", "declaring out restrict", "sum_in_register"),
        ("add_restrict", "_nassert((int)p % 8 == 0), and its trips with #pragma MUST_ITERATE(8, , 8)", "add_aligned"),
        ("dot", "keeping 4 partial results", "dot_in_four"),
        ("divide", "multiplying by a reciprocal", "by_reciprocal"),
        ("calls_elsewhere", "making that function static", "calls_here"),
    ],
)
def test_following_the_advice_saves_what_it_says(launch, before, words, after):
    first, second = launch(before).report, launch(after).report
    assert words in first.advice
    assert first.cycles - second.cycles == pytest.approx(promised_by(first), rel=0.02)


@pytest.mark.parametrize("board", [False, True])
def test_a_pragma_counts_however_it_is_spelt(tmp_path, board):
    spellings = ["", "#pragma MUST_ITERATE(STEP, , STEP)", '_Pragma("MUST_ITERATE(8, , 8)")', "TRIPS(STEP)"]
    source = "#include <stdint.h>\n#define STEP 8\n#define SAY(text) _Pragma(#text)\n"
    source += "#define TRIPS(n) SAY(MUST_ITERATE(n, , n))\n"
    for index, pragma in enumerate(spellings):
        source += f"""float sum{index}(const float *x, int32_t n) {{
            float sum = 0;
            {pragma}
            for (int i = 0; i < n; i++) sum += x[i];
            return sum; }}\n"""
    (tmp_path / "sums.c").write_text(source)
    library, device = emu.compile_c(tmp_path / "sums.c", board=board), emu.Device(flat_memory_chip())
    device.write(BUFFERS[0], np.ones(N, np.float32))
    plain, *promised = (
        device.launch(library[f"sum{index}"], BUFFERS[0], N, core_mask=1).report.cycles for index in range(4)
    )
    assert promised == [promised[0]] * 3
    assert plain - promised[0] == (3 - 1.5) * N  # a float sum takes 3 cycles, and two partial sums share them


def test_advice_on_far_accesses_counts_all_the_loop_s_lines(launch):
    far, near = launch("reads_far", [np.zeros(3 * N, np.float32), *BUFFERS[1:]]).report, launch("reads_far").report
    assert "the data to L2 by DMA" in far.advice
    assert far.cycles - near.cycles == pytest.approx(promised_by(far), rel=0.02)
    assert "accesses outside the core's L2 add" in far.loops[0]["reason"]


@pytest.mark.parametrize(
    ("name", "written", "tuned"),
    [
        ("modulo_index", 40 + 5 + 1, 12),
        ("follow", 1 + 5, 5),  # the sum goes into the load's address
        ("delay", 5 + 1 + 1, 5 + 1),
    ],
)
def test_no_work_vanishes_at_either_price(launch, name, written, tuned):
    (loop,) = launch(name).report.loops
    assert (loop["cycles_per_trip"], loop["tuned_cycles_per_trip"]) == (written, tuned)


def test_pointers_are_data_like_any_other(launch):
    assert launch("copy_pointers").report.loops[0]["tuned_cycles_per_trip"] == 2 * 8 / 16


def test_repeating_a_loop_is_no_reuse(launch):
    assert launch("repeat").report.loops[0]["tuned_cycles_per_trip"] == 8 / 16


@pytest.mark.parametrize(("lag", "cycles"), [(1, 4 + 3), (2, (4 + 3) / 2), (0, 12 / 16), (N, 12 / 16)])
def test_a_lag_that_only_the_run_knows_makes_a_recurrence(launch, lag, cycles):
    assert launch("lagged", lag=lag).report.loops[0]["tuned_cycles_per_trip"] == cycles


def test_integer_work_has_a_rate_and_arithmetic_has_a_floor(launch):
    report = launch("add").report
    assert (report.gops, report.peak_gops, report.floor_cycles) == (N / report.cycles, 16, N / 8)
    assert "of 16 integer GOPS peak" in str(report)
