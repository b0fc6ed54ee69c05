"""What a call in a kernel stands for, by the name that LLVM, the C library or Numba's runtime gives it."""

from __future__ import annotations

import re
from typing import NamedTuple

from emu.compiler.ir import Instruction, integer
from emu.compiler.marks import operation_of
from emu.log.counts import FUNCTIONS

_INSTRUCTIONS = {
    "add": ("abs", "fabs", "copysign", "fdim", "ctpop", "ctlz", "cttz", "fshl", "fshr", "bswap", "bitreverse"),
    "compare": ("smin", "smax", "umin", "umax", "fmin", "fmax", "minnum", "maxnum", "minimum", "maximum", "scmp"),
    "convert": ("floor", "ceil", "trunc", "rint", "lrint", "llrint", "nearbyint", "round", "roundeven", "lround"),
    "multiply": ("ldexp", "scalbn", "frexp", "smul", "umul"),
}
_OPERATIONS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in FUNCTIONS},
    **{name: (operation,) for operation, names in _INSTRUCTIONS.items() for name in names},
    **dict.fromkeys(("sadd", "uadd", "ssub", "usub"), ("add",)),
    **dict.fromkeys(("fptosi", "fptoui", "modf"), ("convert",)),
    **dict.fromkeys(("fma", "fmuladd"), ("multiply", "add")),
    **dict.fromkeys(("fmod", "remainder"), ("divide", "convert", "multiply", "add")),
    **dict.fromkeys(("erf", "erfc", "tgamma", "lgamma", "gamma"), ("special",)),
    **dict.fromkeys(("cbrt", "powi"), ("pow",)),
    "is": ("compare",),
    "expm1": ("exp",),
    "log1p": ("log",),
    "sincos": ("sin", "cos"),
    "hypot": ("multiply", "multiply", "add", "sqrt"),
    "cpow": ("atan2", "log", "exp", "sin", "cos"),
}
_NO_WORK = re.compile(
    r"llvm\.|NRT_|emu\.(?!instruction\.)|numba_(?:attempt_nocopy_reshape|gil|unpickle|do_raise|fatal|flush|runtime_build|get_\w*state)|_?Py(?!Object_Call)"
    r"|get_(?:thread_id|num_threads)|(?:__)?(?:f?printf|f?puts|putchar|fflush|abort|malloc|calloc|free)(?:_chk)?$"
)
_BLAS: dict[str | None, tuple[tuple[int, ...], dict[int, tuple[int, ...]]]] = {
    "numba_xxdot": ((2,), {3: (2,), 4: (2,), 5: ()}),
    "numba_xxnrm2": ((1,), {2: (1,), 4: ()}),
    "numba_xxgemv": ((2, 3), {5: (2, 3), 7: (), 9: ()}),
    "numba_xxgemm": ((3, 4, 5), {7: (3, 5), 9: (4, 5), 12: (3, 4)}),
}
"""For each function, these are argument indices: of the extents that count its multiply-adds, and of its operands."""
_BLAS_DTYPES = {"s": ("fp32", 1), "d": ("fp64", 1), "c": ("fp32", 2), "z": ("fp64", 2)}


class BlasCall(NamedTuple):
    dtype: str
    parts: int
    """It is 2 for complex numbers, and 1 for real ones."""
    extents: list[str]
    operands: list[tuple[str, list[str]]]
    """Each operand has its pointer and its extents. The result is the last."""

    @property
    def itemsize(self) -> int:
        return int(self.dtype[2:]) // 8 * self.parts


class BlockMove(NamedTuple):
    reads: bool
    """Whether it reads memory as well as writing it."""
    length: str

    @property
    def inlined_bytes(self) -> int:
        """A short one of a known length, such as a struct's copy, is loads and stores. 0 for one that is a call."""
        return int(self.length) if self.length.isdigit() and int(self.length) <= 64 else 0


OUTSIDE_CALL = "emu.hint.call."
"""This prefix and a function's name mark a call from one C source into another, which no compiler could inline."""
PRINTING = ("printf", "fprintf", "puts", "putchar")

RESULT, RAISED = "%retptr", "%excinfo"
"""How the names begin of the pointers through which a Python function gives its result, and its exception."""
ALLOCATIONS = ("NRT_MemInfo_alloc_aligned", "NRT_MemInfo_alloc_safe_aligned")
"""Numba makes an array with one of these, whose first argument is its bytes."""


def operations_of(call: Instruction) -> tuple[str, ...]:
    """Gives the operations of a mathematical function, and none for any other."""
    if operation := operation_of(call.callee or ""):
        return (operation,)
    return operations_named(function_name(call))


def function_name(call: Instruction) -> str:
    """Gives the callee's name without what LLVM or Numba adds to it."""
    return re.sub(r"^(?:llvm\.|numba_)|\..*", "", call.callee or "")


def operations_named(name: str) -> tuple[str, ...]:
    return _OPERATIONS.get(name) or _OPERATIONS.get(name.removesuffix("f"), ())


def block_move(call: Instruction) -> BlockMove | None:
    """Describes a call of `memcpy`, `memmove` or `memset`. It is None for any other instruction."""
    found = re.fullmatch(r"(?:llvm\.)?mem(cpy|move|set)(?:\..*)?", call.callee or "")
    return found and BlockMove(found[1] != "set", call.args[2].value)


def product(call: Instruction) -> BlasCall | None:
    """Describes a call of BLAS. It is None for any other instruction."""
    if call.callee not in _BLAS or not (kind := _BLAS_DTYPES.get(chr(integer(call.args[0].value) or 0))):
        return None
    (extents, operands), values = _BLAS[call.callee], [value for _, value in call.args]
    if call.callee == "numba_xxgemv":  # which extent is which vector's depends on a flag
        is_transposed = values[1] == str(ord("t"))
        operands = operands | ({7: (2,), 9: (3,)} if is_transposed else {7: (3,), 9: (2,)})
    spans = [(values[pointer], [values[index] for index in indices]) for pointer, indices in operands.items()]
    return BlasCall(*kind, [values[index] for index in extents], spans)


def is_no_work(call: Instruction) -> bool:
    """Bookkeeping of the compiler or the host, and printing."""
    return bool(_NO_WORK.match(call.callee or ""))


def prints(call: Instruction) -> bool:
    """Whether it is C's call into the emulator for `printf` or its kin, which logs no work."""
    if call.callee != "emu.host":
        return False
    earlier = call.block.instructions[: call.block.instructions.index(call)]
    marks = [each.callee for each in earlier if (each.callee or "").startswith((OUTSIDE_CALL, "emu.host"))]
    return bool(marks) and str(marks[-1]).removeprefix(OUTSIDE_CALL) in PRINTING


def is_users_python(symbol: str) -> bool:
    """Whether Numba compiled it from a module that is neither emu's nor its own."""
    return symbol.startswith("_ZN") and not symbol.startswith(("_ZN3emu", "_ZN5numba"))


def is_destructor(name: str) -> bool:
    """Numba's runtime calls these to free a container."""
    return bool(re.match(r"\.dtor\.|_*numba_\w+_(?:dtor|incref|decref)", name))
