"""The figures that a chip file holds, and the values that each can take."""

from typing import Literal, NamedTuple

from emu.limits import MAX_CORES
from emu.log.counts import DTYPES, IN_DDR, INSTRUCTIONS, ON_THE_CHIP, functions_of


class Spec(NamedTuple):
    meaning: str
    unit: str
    least: float
    most: float
    role: Literal["count", "clock", "rate", "delay"]
    """A count is a whole number. More of a rate is faster, more of a delay slower: these two move within their
    ranges to give `cycles_low` and `cycles_high`."""
    optional: bool = False
    """A file may leave it out. The chip then lacks that memory or, for any other figure, gets an assumed one."""


def _address(meaning: str, optional: bool = False) -> Spec:
    return Spec(meaning, "address", 0, 2**46, "count", optional)


def _cycles(meaning: str, optional: bool = False) -> Spec:
    return Spec(meaning, "cycles", 0, 1e8, "delay", optional)


def _ns(meaning: str) -> Spec:
    return Spec(meaning, "ns", 0, 1e5, "delay")


SPECS = {
    "core.count": Spec("cores", "", 1, MAX_CORES, "count"),
    "core.clock_ghz": Spec("core clock", "GHz", 1e-3, 1e3, "clock"),
    "core.vector_bytes": Spec("loads from L2", "B/cycle", 1, 1e5, "rate"),
    "core.fill_bytes_per_cycle": Spec("stores to L2", "B/cycle", 1e-2, 1e6, "rate"),
    "core.call_cycles": _cycles("starting a vector primitive"),
    "core.scalar_cycles": _cycles("a step on one element"),
    "core.loop_cycles": _cycles("filling and draining an inner loop", optional=True),
    "core.branch_cycles": _cycles("a branch outside a pipelined loop", optional=True),
    "core.load_latency_cycles": _cycles("from a load to its value", optional=True),
    "core.store_latency_cycles": _cycles("from a store until a load can read it", optional=True),
    "core.multipliers": Spec("units that multiply", "", 1, 64, "count", optional=True),
    "core.alus": Spec("units that add, compare and shift", "", 1, 64, "count", optional=True),
    "core.accesses_per_cycle": Spec("loads or stores of one element", "/cycle", 1e-3, 1e5, "rate", optional=True),
    "core.reload_share": Spec("reused bytes that tuned code moves again", "", 0, 1, "delay", optional=True),
    "core.untuned_factor": Spec("code's time over what it charges", "", 1, 1e3, "delay", optional=True),
    "compiler.assumes_aliasing": Spec("1 if a load waits for a store that may alias it", "", 0, 1, "count", True),
    "compiler.tests_pointers": Spec("1 if simple loops get a copy for distant pointers", "", 0, 1, "rate", True),
    "compiler.packed_bytes": Spec("one access to data that is declared aligned", "bytes", 1, 256, "count", True),
    "compiler.partial_sums": Spec("kept where a factor of the trips is declared", "", 1, 64, "rate", optional=True),
    "compiler.loop_start_cycles": _cycles("starting a pipelined loop, beside filling it", optional=True),
    "compiler.call_cycles": _cycles("a call of another source's function, and its return", optional=True),
    "compiler.convert_call_cycles": _cycles("a conversion that the run-time library does", optional=True),
    "compiler.schedule_factor": Spec("its schedules' length over the rules'", "", 0, 1e3, "delay", optional=True),
    "compiler.python_as_written": Spec("0 if Python loops get tuned, 1 if left as written", "", 0, 1, "delay", True),
    "l2.address": _address("a core's own L2"),
    "l2.bytes": Spec("L2 a core", "bytes", 1024, 2**28, "count"),
    "l2.reserved_bytes": Spec("L2 kept for stack and code", "bytes", 0, 2**28, "count"),
    "l2.global_address": _address("core 0's L2, from any core", optional=True),
    "l2.global_stride": _address("from one core's L2 to the next", optional=True),
    "smc.address": _address("shared on-chip memory", optional=True),
    "smc.bytes": Spec("shared on-chip memory", "bytes", 1024, 2**32, "count", optional=True),
    "smc.peak_gbps": Spec("shared on-chip memory, all cores", "GB/s", 1e-3, 1e6, "rate", optional=True),
    "dma.queues": Spec("in-order DMA queues a core", "", 1, 1, "count"),
    "dma.bytes_per_cycle": Spec("a DMA channel", "B/cycle", 1e-3, 1e6, "rate"),
    "dma.setup_cycles": _cycles("DMA set-up"),
    "sync.launch_cycles": _cycles("starting and joining, a core"),
    "sync.barrier_cycles": _cycles("a barrier"),
    "sync.signal_cycles": _cycles("from a signal or a flag to the core that waits", optional=True),
    "ddr.address": _address("DDR"),
    "ddr.bytes": Spec("DDR", "bytes", 1024, 2**40, "count"),
    "ddr.peak_gbps": Spec("DDR peak", "GB/s", 1e-3, 1e6, "rate"),
    "ddr.burst_bytes": Spec("a burst", "bytes", 1, 2**12, "count"),
    "ddr.page_bytes": Spec("a page", "bytes", 1, 2**20, "count"),
    "ddr.banks": Spec("banks", "", 1, 256, "count"),
    "ddr.queue_bursts": Spec("bursts that the controller looks ahead", "", 1, 2**12, "count"),
    "ddr.page_run_bursts": Spec("bursts that a page serves while another waits", "", 1, 2**12, "count"),
    "ddr.turn_bytes": Spec("served to one core at a turn", "bytes", 1, 2**20, "rate", optional=True),
    "ddr.write_batch_bursts": Spec("writes between turns of the bus", "", 1, 2**12, "rate"),
    "ddr.collision_share": Spec("bus time lost when long rows meet in a bank", "", 0, 10, "delay"),
    "ddr.t_cl_ns": _ns("read to data"),
    "ddr.t_cwl_ns": _ns("write to data"),
    "ddr.t_rcd_ns": _ns("page opening to access"),
    "ddr.t_rp_ns": _ns("closing a page"),
    "ddr.t_ras_ns": _ns("least time that a page is open"),
    "ddr.t_rtp_ns": _ns("read to closing"),
    "ddr.t_wr_ns": _ns("written data to closing"),
    "ddr.t_wtr_ns": _ns("written data to read"),
    "ddr.t_rrd_ns": _ns("between page openings"),
    "ddr.t_faw_ns": _ns("window of four page openings"),
    "ddr.t_rfc_ns": _ns("a refresh"),
    "ddr.t_refi_ns": Spec("between refreshes", "ns", 1, 1e12, "rate"),
}
for _name, _where in (("ddr", "DDR"), ("smc", "the SMC"), ("l2", "another core's L2")):
    for _way, _access in (("read", "load from"), ("write", "store to")):
        SPECS[f"far.{_name}_{_way}_cycles"] = _cycles(f"a byte of a plain {_access} {_where}", optional=True)
_CACHES = {
    "l1d_bytes": Spec("L1D, all of it cache after a reset", "bytes", 1024, 2**20, "count", True),
    "l1d_ways": Spec("L1D's ways", "", 1, 16, "count", True),
    "l1d_line_bytes": Spec("a line of L1D", "bytes", 8, 64, "count", True),
    "l2_least_bytes": Spec("the smallest L2 cache; it may be any double of this", "bytes", 2048, 2**28, "count", True),
    "l2_ways": Spec("the L2 cache's ways", "", 1, 16, "count", True),
    "l2_line_bytes": Spec("a line of the L2 cache", "bytes", 8, 128, "count", True),
    "region_bytes": Spec("what one attribute register makes cacheable", "bytes", 2**22, 2**46, "count", True),
    "prefetch_slots": Spec("streams that the prefetcher follows", "", 1, 32, "count", True),
    "prefetch_bytes": Spec("a slot of the prefetcher", "bytes", 8, 4096, "count", True),
    "buffer_entries": Spec("entries of the write buffer", "", 1, 16, "count", True),
    "buffer_entry_bytes": Spec("an entry of the write buffer", "bytes", 8, 64, "count", True),
    "ddr_drain_cycles": Spec("an entry's way to DDR or another core's L2", "cycles", 0, 1e4, "count", True),
    "smc_drain_cycles": Spec("an entry's way to the SMC", "cycles", 0, 1e4, "count", True),
    "l2_drain_cycles": Spec("an entry's way into the L2 cache", "cycles", 0, 1e4, "count", True),
}
_STALLS = {
    "ddr_uncached": "an uncached read of DDR",
    "ddr_miss": "a read miss to DDR",
    "ddr_burst": "one in a run of misses",
    "ddr_prefetched": "a read miss to DDR that was prefetched",
    "ddr_prefetched_burst": "one in a run of misses",
    "read_victim": "more, if a read miss evicts a dirty line",
    "write_miss": "a write miss in the L2 cache",
    "write_victim": "more, if it evicts a dirty line",
    "l2_read": "a miss of L1D that hits the L2 cache",
    "l2_burst": "one in a run of misses",
    "smc_miss": "a read miss to the SMC",
    "smc_burst": "one in a run of misses",
    "smc_prefetched": "a read miss to the SMC that was prefetched",
    "remote_read": "a read of another core's L2, or of a register",
    "operation": "starting a write-back or an invalidate",
    "operation_line": "each line that it goes through",
}
_CACHES |= {f"{name}_cycles": _cycles(_STALLS[name], optional=True) for name in (*IN_DDR, *ON_THE_CHIP)}
SPECS |= {f"cache.{name}": spec for name, spec in _CACHES.items()}
_REGISTERS = {
    "address": _address("the chip's registers", optional=True),
    "bytes": Spec("the chip's registers", "bytes", 1024, 2**30, "count", True),
    "external_address": _address("those of its interfaces", optional=True),
    "external_bytes": Spec("those of its interfaces", "bytes", 1024, 2**30, "count", True),
    "semaphores": _address("the hardware semaphores", optional=True),
    "caches": _address("a core's control of its caches", optional=True),
}
SPECS |= {f"registers.{name}": spec for name, spec in _REGISTERS.items()}
for _dtype in DTYPES:
    for _name in INSTRUCTIONS:
        SPECS[f"{_dtype}.{_name}_per_cycle"] = Spec("operations a core", "/cycle", 1e-3, 1e6, "rate", optional=True)
        SPECS[f"{_dtype}.{_name}_latency_cycles"] = _cycles("until the result can be used", optional=True)
    for _name in functions_of(_dtype):
        SPECS[f"{_dtype}.{_name}_cycles"] = _cycles("an element, by a vector routine", optional=True)
        SPECS[f"{_dtype}.{_name}_call_cycles"] = _cycles("one call of the standard library", optional=True)

OF_THE_MEMORY_MAP = (
    ("l2.global_address", "l2.global_stride"),
    ("smc.address", "smc.bytes", "smc.peak_gbps"),
    tuple(f"cache.{name}" for name in _CACHES),
    tuple(f"registers.{name}" for name in _REGISTERS),
)
"""A chip has all of a group, or none."""
