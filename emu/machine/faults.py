"""Every way in which a kernel can break a rule of the chip, in either language, and its words.

Compiled code keeps a fault as its number in FAULT and three integers. A row's `about` says what those are, and so
which names its text may use. emu.machine.verdict fills them in.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

from emu.compiler.pointers import HAS_GAPS
from emu.limits import MAX_CHARGED_CYCLES, MAX_EVENTS

NUMBERS, ELEMENTS, BYTES, CLASH, CACHED = range(5)
"""NUMBERS: `a`, `b` and `c`.
ELEMENTS: a tensor, its first element and one past the last. They give `name`, `size` and `where`.
BYTES: the first byte on the host, one past the last, and `c`. They give `where`, `element` and `nbytes`, and `line`
if `c` is a site.
CLASH: as BYTES, and `c` is the record of the other access. It adds `other`, which has `core`, `does` and `line`.
CACHED: the chip's address of a byte, nothing, and another access as emu.machine.caches.party has it. They give `where`,
and `other`, which has `who`, `line` and the `level` whose calls are needed.
"""
WARNING, LIMIT = "warning", "limit"
"""These stand for a fault's kind. After a warning the run goes on. A run that passes a limit of emu's is refused."""
OUT_OF_BOUNDS = "out-of-bounds"


class Fault(NamedTuple):
    kind: str
    text: str
    about: int = NUMBERS


_IN_FLIGHT = (
    "{where} is %s while a DMA{other.of_core} that {other.does} it, started at {other.line}, is in flight. "
    "Call {wait} first."
)
_RACE = (
    "core {core} %s {where}, which core {other.core} {other.does} at {other.line}. "
    "Give each core its own elements, or put a barrier or a signal between the two.{race}"
)
_TRUSTED = "TI's compiler takes its word, so a board may give wrong values. Make it true, or remove it."

_STALE = "stale-cache"
_DIRTY = (
    "{where} %s and is stale: {other.who} wrote it at {other.line}, and it is still in that core's cache. "
    "Call CACHE_wb{other.level} on it after the write."
)
_OWN_LINES = "Give each writer whole lines, or have each call CACHE_wbInv{other.level} before the next one writes."

FAULTS = {
    "none": Fault("", ""),
    "log_full": Fault(
        LIMIT,
        f"The run logs more than {MAX_EVENTS:,} events, which is emu's limit. Use larger tiles, and see that each "
        "loop ends.",
    ),
    "host_memory": Fault(LIMIT, "The host has no memory left for the run's records. Use larger tiles."),
    "l2_overflow": Fault(
        "l2-overflow",
        "alloc needs {a:bytes} of L2 in all, and the core has {b:bytes} free. Use smaller or fewer buffers.",
    ),
    # Tensors and DMA.
    "dma_outside_tensor": Fault(OUT_OF_BOUNDS, "a DMA reaches {where}, and {name} has {size} elements.", ELEMENTS),
    "outside_tensor": Fault(OUT_OF_BOUNDS, "the kernel reaches {where}, and {name} has {size} elements.", ELEMENTS),
    "read_only": Fault(
        OUT_OF_BOUNDS, "a store to {where}, which is read-only. Store to an output, or pass a copy.", ELEMENTS
    ),
    "outside_l2": Fault(
        OUT_OF_BOUNDS, "the buffer of a DMA for {where} is not in L2. Get it from core.alloc.", ELEMENTS
    ),
    "uneven_rows": Fault(OUT_OF_BOUNDS, "a strided DMA for {a:tensor} cannot cut {b} elements into {c} equal rows."),
    "wrong_rank": Fault(
        OUT_OF_BOUNDS,
        "a block of {a:tensor} needs a corner for each of its axes, and a buffer of no more; the corner has {b} and "
        "the buffer {c}.",
    ),
    "unknown_ticket": Fault(OUT_OF_BOUNDS, "wait({a}) names no DMA. Pass what a load or a store returned."),
    "no_handle": Fault(
        OUT_OF_BOUNDS, "this is no open EdmaMgr handle. Get one from EdmaMgr_alloc, which has {a} for each core."
    ),
    "busy_handle": Fault(
        "missing-wait",
        "a copy starts on an EdmaMgr handle that is still busy with the one from {a:site}, and would overwrite its "
        "parameters. Call EdmaMgr_wait on the handle first, or take another.",
    ),
    "wide_pitch": Fault(
        OUT_OF_BOUNDS,
        "the pitch {a:,} does not fit in EdmaMgr's signed 16 bits. Keep it to 32,767, or copy line by line.",
    ),
    "wide_count": Fault(
        OUT_OF_BOUNDS,
        "a DMA of {a:,} lines of {b:,} bytes does not fit in the DMA's counts of 16 bits. Keep both to 65,535.",
    ),
    # Buffers and primitives.
    "outside_buffer": Fault(OUT_OF_BOUNDS, "the index {a} is outside a buffer of {b} elements."),
    "outside_buffers": Fault(
        OUT_OF_BOUNDS, "an access to byte {a:,} of L2 is outside the {b:,} bytes of the core's buffers."
    ),
    "sizes_differ": Fault(OUT_OF_BOUNDS, "a vector primitive needs a buffer of {a} elements, and got one of {b}."),
    "shapes_differ": Fault(OUT_OF_BOUNDS, "{a:shape} times {b:shape} is not {c:shape} in shape."),
    "overlap": Fault(
        OUT_OF_BOUNDS, "the sums of a product overlap one of its factors. Give them a buffer of their own."
    ),
    **{
        f"strided_{name}": Fault("exception", f"the operand `{name}` {HAS_GAPS}")
        for name in ("out", "a", "b", "mask", "source", "buffer", "offsets")
    },
    "negative": Fault(OUT_OF_BOUNDS, "{a:,} is too small for a size or a number of cycles."),
    "bad_charge": Fault(
        OUT_OF_BOUNDS, f"a charge must be a finite number, and a core's may add up to {MAX_CHARGED_CYCLES:,}."
    ),
    # Addresses and objects.
    "wild": Fault(OUT_OF_BOUNDS, "an access of {b:,} bytes at {a:address} is outside {memories}. Check the pointer."),
    "wild_dma": Fault(OUT_OF_BOUNDS, "a DMA of {b:,} bytes at {a:address} is outside {memories}. Check the pointer."),
    "off_memory": Fault(
        OUT_OF_BOUNDS, "{nbytes:,} bytes at {where} run past {c:address}, where that memory ends. Use less.", BYTES
    ),
    "foreign_l2": Fault(
        OUT_OF_BOUNDS,
        "a write to {where}, and that core is outside the mask. Address L2 by the core's number, DNUM, and not by "
        "its rank.",
        BYTES,
    ),
    "off_variable": Fault(
        OUT_OF_BOUNDS,
        "an access of {b:,} bytes at byte {a:,} runs off a variable of {c:,} bytes. Check the index, or enlarge it.",
    ),
    "off_block": Fault(
        OUT_OF_BOUNDS,
        "an access of {b:,} bytes at byte {a:,} runs off a block of {c:,} bytes from malloc. Check the index, or "
        "enlarge it.",
    ),
    "freed": Fault(
        OUT_OF_BOUNDS, "{where} is used after its block was freed at {line}. Free it after its last use.", BYTES
    ),
    "no_object": Fault(
        OUT_OF_BOUNDS,
        "{where} lies on the stack or the heap, but in no variable or block that is in use. Check the index, and "
        "keep no pointer to a local after its function has returned.",
        BYTES,
    ),
    "over_variable": Fault(
        OUT_OF_BOUNDS,
        "a DMA to a fixed address overwrites {where}, which the program's own variables take. Give the buffer a "
        "section of its own, or move one of the two.",
        BYTES,
    ),
    "bad_free": Fault(OUT_OF_BOUNDS, "free gets {a:address}, which is no block from malloc, or is free."),
    "stack_full": Fault(
        OUT_OF_BOUNDS,
        "the stack overflows its {a:bytes}. Bound the recursion, and put large arrays in L2; with a linker command "
        "file, raise -stack.",
    ),
    "null_file": Fault(
        OUT_OF_BOUNDS, "a FILE that is NULL is used. Test what fopen gives, and check the file's name and --files."
    ),
    "closed_file": Fault(OUT_OF_BOUNDS, "a FILE is used that is closed, or that fopen never gave."),
    "no_function": Fault(OUT_OF_BOUNDS, "a call through a pointer that leads to no function."),
    # Order.
    "read_in_flight": Fault("missing-wait", _IN_FLIGHT % "read", CLASH),
    "written_in_flight": Fault("missing-wait", _IN_FLIGHT % "written", CLASH),
    "read_race": Fault("race", _RACE % "reads", CLASH),
    "write_race": Fault("race", _RACE % "writes", CLASH),
    "no_such_rank": Fault(OUT_OF_BOUNDS, "no core has the rank {a}. The mask's ranks are 0 to {b}."),
    "short_barrier": Fault(
        "deadlock",
        "a barrier for {a} cores is reached by {b}: {c:cores} ended without it. Have each masked core call {barrier} "
        "as often.",
    ),
    "wrong_barrier": Fault(
        "deadlock", "a barrier for {a} cores is reached by {b}: the mask has {c}. Pass it GetCoreNum(mask)."
    ),
    "no_signal": Fault(
        "deadlock", "it waits for a signal from core {a}, and no core can go on. Send one signal for each wait."
    ),
    "no_flag": Fault(
        "deadlock",
        "this loop spins on memory that no core can go on to change. See that a masked core sets the flag, before it "
        "waits for anything itself.",
    ),
    "endless": Fault("deadlock", "this loop spins for ever, since nothing in it changes its condition. {endless}"),
    "polled_register": Fault(
        "deadlock",
        "this loop spins on the register at {a:address}, which is not modelled and so never changes. Leave the wait "
        "out where FT_EMU is defined, and use dma_trans or EdmaMgr in the place of EDMA3's registers.",
    ),
    # Caches.
    "l2_is_cache": Fault(
        OUT_OF_BOUNDS,
        "{where} lies in the top {c:bytes} of L2, which are cache and not memory. Use less of L2, or a smaller cache.",
        BYTES,
    ),
    "stale_line": Fault(
        _STALE,
        "{where} is read from a stale line of the cache: {other.who} has written it since, at {other.line}. "
        "Call CACHE_inv{other.level} on it before the read.",
        CACHED,
    ),
    "stale_flag": Fault(
        _STALE,
        "{where} is polled through the cache, where it turns stale when {other.who} sets it at {other.line}; volatile "
        "does not bypass a cache. Call CACHE_inv{other.level} on it in the loop.",
        CACHED,
    ),
    "not_written_back": Fault(_STALE, _DIRTY % "is read", CACHED),
    "dma_of_dirty": Fault(_STALE, _DIRTY % "is read by a DMA", CACHED),
    "lost_write": Fault(
        _STALE,
        "{where} is read and is stale, since an invalidate dropped what {other.who} wrote at {other.line}. "
        "Call CACHE_wbInv{other.level} in its place.",
        CACHED,
    ),
    "shared_line": Fault(
        _STALE,
        "{where} is written, and {other.who} writes the same line of the cache at {other.line}, so that one's stale "
        f"copy would overwrite the other's bytes. {_OWN_LINES}",
        CACHED,
    ),
    "overwrites_line": Fault(
        _STALE,
        "this write makes the line at {where} dirty, and its stale bytes then overwrite what {other.who} wrote at "
        f"{{other.line}}. {_OWN_LINES}",
        CACHED,
    ),
    "drops_neighbour": Fault(
        _STALE,
        "this invalidate also drops {where}, which shares a line with its range and was written at {other.line}, so "
        "that memory stays stale. Align the range to whole lines, or call CACHE_wbInv{other.level}.",
        CACHED,
    ),
    # What the language leaves undefined.
    "divided": Fault("exception", "an integer division by zero. Test the divisor first."),
    "aborted": Fault("exception", "an assertion failed, or the kernel called abort."),
    "unreachable": Fault(
        "exception",
        "the kernel does what C leaves undefined, such as to use a variable that has no value. Give each one a value.",
    ),
    "misaligned": Fault(
        "misaligned",
        "an access of {b} bytes at {a:address} needs an address that is a multiple of {c}; a board would drop the low "
        "bits. Align the data, or use memcpy or one of the _mem intrinsics.",
    ),
    "float_too_large": Fault(
        "undefined",
        "a float that does not fit is converted to an integer, and the result is used. A board gives another value "
        "than here: clamp it first.",
    ),
    "wide_shift": Fault(
        "undefined",
        "a shift's count is negative or reaches the operand's width, and the result is used. A board gives another "
        "value than here: test the count, or widen the operand.",
    ),
    "false_nassert": Fault("undefined", f"this _nassert is false. {_TRUSTED}"),
    "too_few_trips": Fault(
        "undefined", f"the loop makes {{a:,}} trips, and MUST_ITERATE says {{b:,}} or more. {_TRUSTED}"
    ),
    "too_many_trips": Fault(
        "undefined", f"the loop makes {{a:,}} trips, and MUST_ITERATE says {{b:,}} at most. {_TRUSTED}"
    ),
    "uneven_trips": Fault(
        "undefined", f"the loop makes {{a:,}} trips, and MUST_ITERATE says a multiple of {{b:,}}. {_TRUSTED}"
    ),
    # Warnings.
    "unset": Fault(
        WARNING,
        "{element} is read, and nothing in this job has written it (uninitialised); write it first, or use only the "
        "written part",
        BYTES,
    ),
    "unset_variable": Fault(
        WARNING, "a variable is used, and nothing in this job has written it (uninitialised); give it a value first"
    ),
    "never_waited": Fault(WARNING, "a DMA is never waited for; call {wait} before the end"),
    "changed_input": Fault(
        WARNING,
        "an input's block is written, and the next step gets it without a new load, so that the values depend on the "
        "mask and the tiling; write to an output or to scratch",
    ),
    "wrong_barrier_rank": Fault(WARNING, "a barrier gets a rank that is not the core's own; pass GetLogicCoreId's"),
    "parked": Fault(WARNING, "a loop has no way out, so the core was stopped there and the cycles end with it"),
}

FAULT: Any = ModuleType(f"{__name__}.FAULT")
"""Each fault's number, by its name. Numba takes a module's attributes for constants, at no cost in compile time."""
vars(FAULT).update({name: number for number, name in enumerate(FAULTS)})


class Dialect(NamedTuple):
    """How a language spells the remedies."""

    wait: str
    barrier: str
    endless: str
    race: str = ""


PYTHON = Dialect(
    wait="core.wait on that DMA's ticket",
    barrier="core.barrier",
    endless="To wait for another core, use core.wait_signal.",
)
C = Dialect(
    wait="EdmaMgr_wait on that DMA's handle",
    barrier="C6678E_SyncN",
    endless="If it waits for a flag, declare the flag volatile, or the compiler reads it only once.",
    race=" A flag that a core waits for must be volatile, and read in a loop.",
)


class Finding(NamedTuple):
    """A fault or a warning, as a core leaves it."""

    fault: int
    site: int
    a: int = 0
    b: int = 0
    c: int = 0


class Faulted(Exception):
    """Raised by a service that a core has asked of Python, with a fault's number and its integers."""
