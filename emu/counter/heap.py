"""Arrays that a kernel makes outside `core.alloc`. A board has no heap but L2, so they count in its peak."""

from __future__ import annotations

from emu.compiler.decorators import routine
from emu.compiler.program import Program
from emu.counter.calls import ALLOCATIONS
from emu.machine.state import State

_FORGET = """
define internal void @emu.forget(ptr %data, i64 %nbytes, ptr %held) {
  %old = load i64, ptr %held
  %new = sub i64 %old, %nbytes
  store i64 %new, ptr %held
  ret void
}
define internal void @emu.watch(ptr %array, ptr %held) alwaysinline {
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %watch
watch:
  %destructor = getelementptr ptr, ptr %array, i64 1
  store ptr @emu.forget, ptr %destructor
  %argument = getelementptr ptr, ptr %array, i64 2
  store ptr %held, ptr %argument
  br label %done
done:
  ret void
}"""
"""Numba's record of an allocation has a count of references, and then a destructor and its argument."""


@routine
def _hold(core: State, nbytes: int, site: int) -> None:
    core._heap_bytes += nbytes
    if core._heap_bytes + core._l2_used > core._heap_peak:
        core._heap_peak, core._heap_site = core._heap_bytes + core._l2_used, site


def track(program: Program) -> None:
    made = [each for function in program.kernel.functions for each in function if each.callee in ALLOCATIONS]
    for call in made:
        held = program.fresh()
        call.after += [
            f"{held} = {program.field('_heap_bytes')}",
            f"call void @emu.watch(ptr {call.result}, ptr {held})",
            program.call(_hold, call.args[0].value, call.site),
        ]
    if made:
        program.kernel.append(_FORGET)
