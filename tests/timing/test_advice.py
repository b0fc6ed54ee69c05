"""Advice is tested by taking it."""

import re

import numpy as np
import pytest

import emu
from emu.log.events import SMC
from kernels import one_hot, where
from tests.timing.logs import charge, cores, load, report, store, wait

SAVING = re.compile(r"would save (about |at most |)(\d+%) of the run \(([\d,]+) cycles\)\.$")
LABELS = np.random.default_rng(0).integers(0, 256, 2048, np.int32)


@pytest.fixture
def hot(dev):
    def run(mask, labels=LABELS, background_gbps=0.0, **tiling):
        options = {"core_mask": mask, "tiling": emu.Tiling(**tiling), "background_gbps": background_gbps}
        return one_hot(dev, labels, depth=256, **options).report

    return run


def assert_helps(words, before, after):
    """The change gains what the advice expects, to within a tenth of the run."""
    assert words in before.advice
    qualifier, share, cycles = SAVING.search(before.advice).groups()
    expected, saved = int(cycles.replace(",", "")), before.cycles - after.cycles
    assert share == f"{expected / before.cycles:.0%}"
    assert saved <= expected if qualifier == "at most " else abs(saved - expected) < 0.1 * before.cycles
    assert after.cycles < 0.85 * before.cycles
    assert words not in (after.advice or "")


@pytest.mark.parametrize(
    ("words", "slow", "mended"),
    [
        ("Rows of 16 bytes waste 75% of each 64-byte burst", store(16, 1024, 4000), store(256, 64, 64_000)),
        ("65,536 apart, keep to 1 of DDR's 8 banks", store(64, 1024, 65_536), store(64, 1024, 65_536 + 8192)),
        ("32,768 apart, keep to 2 of DDR's 8 banks", load(64, 1024, 32_768), load(2048, 32, 32_768)),
        ("use little of the bursts and pages", load(64, 1024, 40_000), load(256, 256, 40_000)),
    ],
)
def test_a_better_pattern(words, slow, mended):
    assert_helps(words, report(cores(*[[slow]] * 4)), report(cores(*[[mended]] * 4)))


@pytest.mark.parametrize(
    ("tile_bytes", "schedule"), [(8192, "block"), (65_536, "block"), (65_536, "cyclic"), (262_144, "block")]
)
def test_cores_that_collide_in_a_bank(hot, tile_bytes, schedule):
    before = hot(0xFF, tile_bytes=tile_bytes, schedule=schedule)
    assert f"Cores lie {tile_bytes if schedule == 'cyclic' else 2**18:,} bytes apart in output" in before.advice
    if size := re.search(r"tiles (\d+)/(\d+) as large", before.advice):
        tile_bytes = tile_bytes * int(size[1]) // int(size[2])
    after = hot(0xFF, tile_bytes=tile_bytes, schedule="cyclic" if "cyclic" in before.advice else schedule)
    assert_helps("up to 8 collide in a bank", before, after)


@pytest.mark.parametrize("shape", [(2**16,), (2048, 32, 4096)])
def test_a_kernel_without_tiles_is_told_how_far_to_move_its_cores(shape):
    def spaced(distance):
        return report(cores(*([store(*shape, offset=rank * distance, tensor=0)] for rank in range(8))))

    pad = re.search(r"placing them ([\d,]+) bytes further apart", spaced(2**17).advice)[1]
    assert_helps("collide", spaced(2**17), spaced(2**17 + int(pad.replace(",", ""))))


def test_fewer_cores(hot):
    many = hot(0xFF, LABELS[:2])
    count = int(re.search(r"(\d) of them", many.advice)[1])
    assert_helps(f"fewer cores, {count} of them", many, hot(2**count - 1, LABELS[:2]))


def test_more_cores(hot):
    assert_helps("more cores, if any are free", hot(0x01), hot(0x0F))


def test_larger_tiles(hot):
    assert_helps("larger tiles, 4 times the size", hot(0x03, tile_bytes=10_240), hot(0x03, tile_bytes=40_960))


def test_smaller_tiles(hot):
    assert_helps("smaller tiles", hot(0x0F, LABELS[:128], tile_bytes="128K"), hot(0x0F, LABELS[:128], tile_bytes="16K"))


def test_two_buffers(hot):
    assert_helps("two buffers", *(hot(0x01, tile_bytes="64K", algorithm="compare", buffers=n) for n in (1, 2)))


def test_the_cyclic_schedule(dev):
    skewed = np.zeros((512, 512), bool)
    skewed[:50] = True
    block, cyclic = (where(dev, skewed, tiling=emu.Tiling(3584, name)).report for name in ("block", "cyclic"))
    assert_helps("the cyclic schedule", block, cyclic)


def test_a_kernel_without_tiles_is_not_told_of_tiles_or_schedules():
    assert_helps("one for every 4", report(cores([load(256)] * 28)), report(cores([load(1024)] * 7)))
    assert_helps("evenly", report(cores([charge(9000)], [charge(1000)])), report(cores(*[[charge(5000)]] * 2)))


def test_a_kernel_that_has_two_buffers_is_not_told_to_use_them():
    def serial(buffers):
        steps = [(load(65_536, l2_offset=65_536 * (i % buffers)), wait(3 * i + 1), charge(12_000)) for i in range(8)]
        return report(cores([event for step in steps for event in step]))

    assert "two buffers" in serial(1).advice
    assert serial(2).advice is None


@pytest.mark.parametrize("background_gbps", [0, 6])
def test_ddr_is_full_from_the_count_that_is_named(hot, background_gbps):
    full = hot(0xFF, background_gbps=background_gbps)
    enough = int(re.match(r"DDR is full from (\d) cores? on", full.advice)[1])
    assert ("background" in full.advice) == bool(background_gbps)
    assert hot(2**enough - 1, background_gbps=background_gbps).cycles < 1.1 * full.cycles
    assert hot(2 ** (enough - 1) - 1, background_gbps=background_gbps).cycles > 1.05 * full.cycles


def test_a_full_smc_is_not_blamed_on_ddr(toy):
    advice = report(cores(*[[load(10_000, region=SMC)]] * 8), toy()).advice
    assert advice.startswith("Sharing the SMC")
    assert advice.endswith("at most 2% of the run (50 cycles).")  # all but the set-up is the SMC's own time


def test_a_run_near_its_best_gets_none(hot):
    assert hot(0x03, tile_bytes="52K", schedule="cyclic").advice is None
