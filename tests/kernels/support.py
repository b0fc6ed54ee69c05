"""What the tests of both operators share."""

import numpy as np
from hypothesis import strategies as st

import emu

DEVICES = {name: emu.Device(name, poison=True) for name in ("FT78NE", "MT7004")}
shapes = (
    st.lists(st.one_of(st.integers(1, 9), st.integers(0, 40)), max_size=4)
    .filter(lambda s: np.prod(s) < 6000)
    .map(tuple)
)


@st.composite
def options(draw, device, algorithms, itemsize):
    """A mask, a memory form and a tiling, with tiles of a few elements as well as large ones."""
    cores = device.chip.cores
    private = draw(st.integers(0, 4)) == 0
    mask = 1 << draw(st.integers(0, cores - 1)) if private else draw(st.integers(1, 2**cores - 1))
    sizes = st.one_of(st.none(), st.integers(itemsize, 8 * itemsize), st.integers(itemsize, 4096), st.just(32768))
    tiling = emu.Tiling(
        draw(sizes),
        draw(st.sampled_from([None, "block", "cyclic"])),
        draw(st.sampled_from([None, 1, 2])),
        draw(st.sampled_from([None, *algorithms])),
    )
    return {"core_mask": mask, "memory": "private" if private else "shared", "tiling": tiling}


def assert_same_bits(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    assert got.tobytes() == wanted.tobytes()


def assert_sound(run, device, options):
    """What must hold of every report."""
    report, events = run.report, run.log.events
    assert [core.core for core in report.cores] == [n for n in range(8) if options["core_mask"] >> n & 1]
    assert report.floor_cycles <= report.cycles
    assert report.bandwidth_gbps <= report.peak_bandwidth_gbps
    for core in report.cores:
        times = core.compute_cycles, core.dma_wait_cycles, core.barrier_cycles, core.idle_cycles
        assert min(times) >= 0
        assert core.l2_peak_bytes <= device.chip.l2_free_bytes
    moved = int((events["rows"].astype(int) * events["row_bytes"]).sum())
    assert report.ddr_read_bytes + report.ddr_write_bytes == (moved if options["memory"] == "shared" else 0)
    for field, asked in vars(options["tiling"]).items():
        assert report.tiling[field] == asked if asked else report.tiling[field]
