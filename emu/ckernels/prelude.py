"""The functions, in IR, that the rewrites put calls to into a kernel."""

from __future__ import annotations

from emu.ckernels.addresses import FUNCTION_BYTES
from emu.ckernels.calls import Service
from emu.ckernels.context import RECENT, RECENTS, offset_of
from emu.ckernels.symbols import HOST_SYMBOL, ROUTINES
from emu.ckernels.unit import Unit
from emu.compiler.ir import CORE
from emu.compiler.program import LEAVE_IF, Program, call_or_leave

NEAR = "ptr %emu.l2_host, i64 %emu.l2_global, i64 %emu.l2_fast_bytes, ptr %emu.private_host"
"""What the fast path needs. Each function of the kernel reads it once."""
ENTER = f"ptr {CORE}, ptr %emu.context"
FOUND = "{ptr, i1}"

_HOST_STACK_BYTES = 2**21


def field(name: str) -> str:
    return f"getelementptr i8, ptr %emu.context, i64 {offset_of(name)}"


def prologue(program: Program) -> list[str]:
    lines = [f"%emu.context.at = {program.field('_context')}", "%emu.context = load ptr, ptr %emu.context.at"]
    for kind, name in (each.split(" %emu.") for each in NEAR.split(", ")):
        lines += [f"%emu.{name}.at = {field(name)}", f"%emu.{name} = load {kind}, ptr %emu.{name}.at"]
    return lines


def _routine(name: str, symbol: str, count: int) -> str:
    operands = "".join(f", i64 %a{place}" for place in range(count))
    return f"""
        declare i32 @{symbol}(ptr, ptr, ptr{", i64" * count})
        define internal i64 @emu.c.{name}({ENTER}{operands}) noinline {{
          {call_or_leave(symbol, operands)}
          call void @emu.c.poll({ENTER})
          ret i64 %value
        }}"""


def _control(unit: Unit) -> str:
    return f"""
        define internal void @emu.c.poll({ENTER}) alwaysinline {{
          %field = {field("stop")}
          %flag = load volatile i64, ptr %field
          %stop = icmp ne i64 %flag, 0
          call void @{LEAVE_IF}(ptr {CORE}, i1 %stop)
          ret void
        }}
        declare i64 @{HOST_SYMBOL}(ptr, i64, i64, i64)
        define internal i64 @emu.c.host({ENTER}, i64 %service, i64 %a, i64 %b) noinline {{
          %value = call i64 @{HOST_SYMBOL}(ptr {CORE}, i64 %service, i64 %a, i64 %b)
          call void @emu.c.poll({ENTER})
          ret i64 %value
        }}
        define internal void @emu.c.fault_if({ENTER}, i1 %fault, i64 %service, i64 %site) alwaysinline {{
          br i1 %fault, label %leave, label %done
        leave:
          call i64 @emu.c.host({ENTER}, i64 %service, i64 %site, i64 0) noreturn
          unreachable
        done:
          ret void
        }}
        define internal ptr @emu.c.function({ENTER}, ptr %pointer, i64 %site) alwaysinline {{
          %given = ptrtoint ptr %pointer to i64
          %address = freeze i64 %given
          %offset = sub i64 %address, {unit.map.functions}
          %number = udiv i64 %offset, {FUNCTION_BYTES}
          %wild = icmp uge i64 %number, {len(unit.pointed_to)}
          call void @emu.c.fault_if({ENTER}, i1 %wild, i64 {Service.NO_FUNCTION}, i64 %site)
          %at = getelementptr ptr, ptr @emu.functions, i64 %number
          %function = load ptr, ptr %at
          ret ptr %function
        }}"""


def _stack(unit: Unit) -> str:
    """The kernel's arrays lie in the core's private window. The host's stack holds only what no pointer can reach."""
    return f"""
        define internal void @emu.c.begin({ENTER}, ptr %frame) alwaysinline {{
          %here = ptrtoint ptr %frame to i64
          %floor = sub i64 %here, {_HOST_STACK_BYTES}
          %field = {field("host_stack")}
          store i64 %floor, ptr %field
          ret void
        }}
        define internal void @emu.c.descend({ENTER}, ptr %frame, i64 %site) alwaysinline {{
          %here = ptrtoint ptr %frame to i64
          %field = {field("host_stack")}
          %floor = load i64, ptr %field
          %full = icmp ult i64 %here, %floor
          call void @emu.c.fault_if({ENTER}, i1 %full, i64 {Service.STACK_FULL}, i64 %site)
          call void @emu.c.poll({ENTER})
          ret void
        }}
        define internal ptr @emu.c.push({ENTER}, i64 %bytes, i64 %alignment, i64 %site) alwaysinline {{
          %field = {field("stack")}
          %old = load i64, ptr %field
          %below = sub i64 %old, %bytes
          %mask = sub i64 0, %alignment
          %new = and i64 %below, %mask
          %full = icmp slt i64 %new, {unit.map.private}
          call void @emu.c.fault_if({ENTER}, i1 %full, i64 {Service.STACK_FULL}, i64 %site)
          store i64 %new, ptr %field
          %mark = {field("stack_low")}
          %low = load i64, ptr %mark
          %lower = call i64 @llvm.umin.i64(i64 %low, i64 %new)
          store i64 %lower, ptr %mark
          %array = inttoptr i64 %new to ptr
          ret ptr %array
        }}"""


def _fast_path(unit: Unit) -> str:
    """`near` and `inside` give a host address, and whether it is one that the fast path may use."""
    return f"""
        define internal i1 @emu.c.within(i64 %offset, i64 %bytes, i64 %extent) alwaysinline {{
          %past = add i64 %extent, 1
          %room = call i64 @llvm.usub.sat.i64(i64 %past, i64 %bytes)
          %fits = icmp ult i64 %offset, %room
          ret i1 %fits
        }}
        define internal {FOUND} @emu.c.in(ptr %host, i64 %start, i64 %extent, i64 %address, i64 %bytes) alwaysinline {{
          %offset = sub i64 %address, %start
          %fits = call i1 @emu.c.within(i64 %offset, i64 %bytes, i64 %extent)
          %pointer = getelementptr i8, ptr %host, i64 %offset
          %half = insertvalue {FOUND} poison, ptr %pointer, 0
          %both = insertvalue {FOUND} %half, i1 %fits, 1
          ret {FOUND} %both
        }}
        define internal {FOUND} @emu.c.near({NEAR}, i64 %address, i64 %bytes, i64 %root, i64 %extent) alwaysinline {{
          %global = call {FOUND} @emu.c.in(
            ptr %emu.l2_host, i64 %emu.l2_global, i64 %emu.l2_fast_bytes, i64 %address, i64 %bytes)
          %is_global = extractvalue {FOUND} %global, 1
          br i1 %is_global, label %done, label %try_local, !prof !{{!"branch_weights", i32 3, i32 1}}
        try_local:
          %local = call {FOUND} @emu.c.in(
            ptr %emu.l2_host, i64 {unit.map.l2}, i64 %emu.l2_fast_bytes, i64 %address, i64 %bytes)
          %is_local = extractvalue {FOUND} %local, 1
          br i1 %is_local, label %done, label %try_private
        try_private:
          %private = call {FOUND} @emu.c.in(
            ptr %emu.private_host, i64 {unit.map.private}, i64 {unit.private_bytes}, i64 %address, i64 %bytes)
          br label %done
        done:
          %found = phi {FOUND} [%global, %0], [%local, %try_local], [%private, %try_private]
          ret {FOUND} %found
        }}
        define internal {FOUND} @emu.c.inside({NEAR}, i64 %address, i64 %bytes, i64 %root, i64 %extent) alwaysinline {{
          %offset = sub i64 %root, {unit.map.private}
          %host = getelementptr i8, ptr %emu.private_host, i64 %offset
          %found = call {FOUND} @emu.c.in(ptr %host, i64 %root, i64 %extent, i64 %address, i64 %bytes)
          ret {FOUND} %found
        }}"""


def _slow_path() -> str:
    """`far` does what the same load or store did the last time, if all is alike, and else asks `access`."""
    facts = "i64 %address, i64 %bytes, i64 %root, i64 %extent, i64 %number, i64 %write, i64 %site"
    names = RECENT.names or ()
    recent = " ".join(
        f"%{name}.at = getelementptr [{len(names)} x i64], ptr %recents, i64 %place, i64 {word} "
        f"%last.{name} = load i64, ptr %{name}.at"
        for word, name in enumerate(names)
    )
    return f"""
        define internal i64 @emu.c.far({ENTER}, {facts}) noinline {{
          %place = urem i64 %number, {RECENTS}
          %recents = {field("recents")}
          {recent}
          %stretch.at = {field("stretch")}
          %stretch = load i64, ptr %stretch.at
          %key = add i64 %stretch, %number
          %same = icmp eq i64 %key, %last.key
          %offset = sub i64 %address, %last.start
          %fits = call i1 @emu.c.within(i64 %offset, i64 %bytes, i64 %last.extent)
          %root.offset = sub i64 %root, %last.start
          %own = icmp ult i64 %root.offset, %last.extent
          %known = and i1 %same, %fits
          %usable = and i1 %known, %own
          br i1 %usable, label %bound, label %unknown
        bound:
          %unbounded = icmp eq i64 %extent, 0
          br i1 %unbounded, label %choose, label %variable
        variable:
          %index = sub i64 %address, %root
          %inside = call i1 @emu.c.within(i64 %index, i64 %bytes, i64 %extent)
          br i1 %inside, label %choose, label %unknown
        choose:
          %stamps = inttoptr i64 %last.shadow to ptr
          %end = add i64 %offset, %bytes
          %unchecked = icmp eq i64 %last.shadow, 0
          br i1 %unchecked, label %count, label %each
        each:
          %byte = phi i64 [%offset, %choose], [%next, %look], [%next, %turn]
          %all = icmp eq i64 %byte, %end
          br i1 %all, label %count, label %look
        look:
          %next = add i64 %byte, 1
          %stamp.at = getelementptr i64, ptr %stamps, i64 %byte
          %stamp = load i64, ptr %stamp.at
          %turned = icmp eq i64 %stamp, %last.after
          br i1 %turned, label %each, label %compare
        compare:
          %safe = icmp eq i64 %stamp, %last.before
          br i1 %safe, label %turn, label %unknown
        turn:
          store i64 %last.after, ptr %stamp.at
          br label %each
        count:
          %counter = inttoptr i64 %last.counter to ptr
          %old = load i64, ptr %counter
          %new = add i64 %old, %bytes
          store i64 %new, ptr %counter
          %host = add i64 %last.host, %offset
          ret i64 %host
        unknown:
          %found = call i64 @emu.c.access({ENTER}, {facts})
          ret i64 %found
        }}
        define internal ptr @emu.c.or_far({ENTER}, {FOUND} %near, {facts}, i1 %likely) alwaysinline {{
          %pointer = extractvalue {FOUND} %near, 0
          %fits = extractvalue {FOUND} %near, 1
          br i1 %likely, label %often, label %seldom
        often:
          br i1 %fits, label %done, label %here
        here:
          %inlined = call i64 @emu.c.far({ENTER}, {facts}) alwaysinline
          %found = inttoptr i64 %inlined to ptr
          ret ptr %found
        seldom:
          br i1 %fits, label %done, label %far, !prof !{{!"branch_weights", i32 1000, i32 1}}
        far:
          %host = call i64 @emu.c.far({ENTER}, {facts})
          %other = inttoptr i64 %host to ptr
          ret ptr %other
        done:
          ret ptr %pointer
        }}"""


def add_to(program: Program, unit: Unit) -> None:
    routines = (_routine(name, symbol, count) for name, (symbol, count) in ROUTINES.items())
    program.kernel.append("".join([*routines, _control(unit), _stack(unit), _fast_path(unit), _slow_path()]))
    for name in ("umin", "smin", "usub.sat"):
        program.kernel.declare("i64", f"llvm.{name}.i64", "i64, i64")
    program.kernel.declare("void", "llvm.memcpy.p0.p0.i64", "ptr, ptr, i64, i1")
