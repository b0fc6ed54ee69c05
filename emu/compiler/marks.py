"""Calls that stay calls until a kernel has been counted and checked. `Program.link` then gives them their bodies."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from emu.compiler.decorators import INTERNAL, jit, twin_of

INDEX = "emu.index"
"""Is called with each index into an array, and its extent. It does nothing unless a rewrite replaces it."""
WRAP = "emu.wrap"
"""Takes an index and an extent, and adds the two if the index is negative. As a call, it leaves addresses legible."""
TOUCH = "emu.touch"
"""Takes an address, bytes and whether they are written: it stands for code that the checker is not shown."""

PURE, ORDERED = "speculatable memory(none)", "memory(inaccessiblemem: readwrite)"
BODIES = f"""
define void @{INDEX}(i64, i64) alwaysinline {{
  ret void
}}
define void @{TOUCH}(i64, i64, i64) alwaysinline {{
  ret void
}}
define i64 @{WRAP}(i64 %index, i64 %extent) alwaysinline {{
  %negative = icmp slt i64 %index, 0
  %wrapped = add i64 %index, %extent
  %position = select i1 %negative, i64 %wrapped, i64 %index
  ret i64 %position
}}"""

_STAND_IN = re.compile(r"emu\.as\.(\w+)\.(.+)")


class MachineInstruction(NamedTuple):
    """What an intrinsic of C costs. It stays a pure call, of this symbol, until the kernel has been counted."""

    name: str
    units: str
    """The letters of the units that can run it, as `LS`. There are none for a free move between registers."""
    latency: int
    slots: int
    """The cycles for which it holds its unit."""
    flops: tuple[tuple[str, str], ...] = ()
    """Its floating-point operations, each as a dtype and a name."""

    @property
    def symbol(self) -> str:
        flops = "".join(f".{dtype}_{name}" for dtype, name in self.flops)
        return f"emu.instruction.{self.name}.{self.units or 'none'}.{self.latency}.{self.slots}{flops}"


def instruction_of(symbol: str) -> MachineInstruction | None:
    if not (found := re.fullmatch(r"emu\.instruction\.(\w+)\.(?:none|([LSMD]+))\.(\d+)\.(\d+)(.*)", symbol)):
        return None
    flops = tuple(re.findall(r"\.(fp\d+)_(\w+)", found[5]))
    return MachineInstruction(found[1], found[2] or "", int(found[3]), int(found[4]), flops)


def call(builder: Any, name: str, result: Any, effects: str, *args: Any) -> Any:
    mark = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [arg.type for arg in args]), name)
    set.update(mark.attributes, ("nounwind", "willreturn", effects))  # llvmlite does not know them all
    return builder.call(mark, args)


@twin_of(lambda address, nbytes, write: None)
def touches(typingctx: Any, address: Any, nbytes: Any, write: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call(builder, TOUCH, ir.VoidType(), ORDERED, *args)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), lower


def counted_as(operation: str, signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Declares the host's way to do what is one operation on the chip. It takes one number and gives one."""

    def declare(function: Callable[..., Any]) -> Any:
        name = f"emu.as.{operation}.{function.__module__}.{function.__name__}"

        def typed(typingctx: Any, value: Any) -> Any:
            return signature, lambda context, builder, _, args: call(
                builder, name, context.get_value_type(signature.return_type), PURE, *args
            )

        mark: Any = twin_of(function)(typed)
        mark.body = jit(function, _nrt=False, forceinline=True, fastmath={"contract"}, **INTERNAL), signature
        return mark

    return declare


def operation_of(symbol: str) -> str | None:
    return found[1] if (found := _STAND_IN.fullmatch(symbol)) else None


def body_of(declaration: Any) -> tuple[str, Any] | None:
    """Gives the definition of a function that `counted_as` declared, and the library that it calls."""
    if not (found := _STAND_IN.fullmatch(declaration.name)):
        return None
    routine, signature = pkgutil.resolve_name(found[2]).body
    routine.compile(signature.args)
    compiled = routine.overloads[signature.args]
    result, given = (str(kind) for kind in declaration.global_value_type.elements)
    callee = f'i32 @"{compiled.fndesc.llvm_func_name}"'
    text = f"""
        declare {callee}(ptr, ptr, {given})
        define {result} @"{declaration.name}"({given} %value) alwaysinline {{
          %result = alloca {result}
          %raised = alloca ptr
          call {callee}(ptr %result, ptr %raised, {given} %value)
          %found = load {result}, ptr %result
          ret {result} %found
        }}"""
    return text, compiled.library
