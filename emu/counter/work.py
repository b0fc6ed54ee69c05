"""Which instructions are work on data, and what operations of what width each takes.

The rest computes addresses and controls loops, which a DSP does beside its work.
"""

from __future__ import annotations

from collections.abc import Iterable

from emu.compiler.flow import reachable
from emu.compiler.ir import CASTS, Instruction, integer
from emu.compiler.marks import instruction_of
from emu.counter import calls
from emu.counter.structure import Structure

_FLOATS = {"half": "fp32", "float": "fp32", "double": "fp64"}
_LOGIC = ("add", "sub", "and", "or", "xor", "shl", "lshr", "ashr")
_QUOTIENTS = ("sdiv", "udiv", "srem", "urem")
_KEEP_LOW_BITS = ("add", "sub", "mul", "and", "or", "xor", "shl", "phi", "select", "trunc", "sext", "zext", "freeze")
"""No bit of the result depends on a higher bit of an operand."""
_OF_OPCODES = {
    **dict.fromkeys((*_LOGIC, "fadd", "fsub", "select"), ("add",)),
    **dict.fromkeys(("mul", "fmul"), ("multiply",)),
    **dict.fromkeys(("icmp", "fcmp"), ("compare",)),
    **dict.fromkeys((*_QUOTIENTS, "fdiv"), ("divide",)),
    **dict.fromkeys((opcode for opcode in CASTS if "fp" in opcode), ("convert",)),
    "frem": ("divide", "convert", "multiply", "add"),
}


class DataWork:
    def __init__(
        self, structure: Structure, bookkeeping: Iterable[str], given: Iterable[str], language_is_c: bool
    ) -> None:
        """`bookkeeping` names the pointers to the core's state and to the kernel's arguments.

        `given` names the parameters of a function that is not inlined. They are data, and so is its result.
        """
        self._structure, self._defs, self.language_is_c = structure, structure.function.defs, language_is_c
        self._bookkeeping, self._given = set(bookkeeping), set(given)
        self.accesses = {each for each in structure.instructions if self._is_access(each)}
        """The loads and stores of data."""
        sources = [each for each in structure.instructions if self._is_source(each)]
        self.data = self._spread(sources)
        """The values that depend on data."""
        self.varying = self._spread(each for each in sources if self._varies(each))
        """The values that depend on what a loop reads or carries. A size that was loaded before it only steers."""
        self.counted = self._needed()
        self._significant, self._demanded = self._significant_bits(), self._demanded_bits()

    def is_data_pointer(self, value: str) -> bool:
        """A fixed address on the stack is a register that LLVM had to spill, or a routine's result."""
        base, is_indexed = self._base_of(value)
        made = self._defs.get(base)
        if made and made.opcode == "alloca":
            return is_indexed or (made.type.startswith("[") and made.type.endswith(("float]", "double]")))
        is_numbas = bool(made and (made.callee or "").startswith("NRT_MemInfo_alloc")) or "NumbaEnv" in base
        return base not in self._bookkeeping and not is_numbas

    def is_memory_access(self, access: Instruction) -> bool:
        """Whether the code as written has that load or store. C has those of its stack too."""
        return access in self.accesses or (self.language_is_c and not self._is_bookkeeping(access.pointer))

    def _base_of(self, pointer: str) -> tuple[str, bool]:
        """Gives the pointer that it was worked out from, and whether a variable was added to that."""
        is_indexed = False
        while (made := self._defs.get(pointer)) and made.opcode == "getelementptr":
            is_indexed |= any(integer(index) is None for _, index in made.args[1:])
            pointer = made.args[0].value
        return pointer, is_indexed

    def _is_access(self, instruction: Instruction) -> bool:
        """The pointers that Numba loads and stores are its own records of arrays."""
        if instruction.opcode not in ("load", "store") or (instruction.type == "ptr" and not self.language_is_c):
            return False
        is_volatile_data = instruction.is_volatile and not self._is_bookkeeping(instruction.pointer)
        return is_volatile_data or self.is_data_pointer(instruction.pointer)

    def _is_bookkeeping(self, pointer: str) -> bool:
        return self._base_of(pointer)[0] in self._bookkeeping

    def _is_source(self, instruction: Instruction) -> bool:
        if self._given and any(value in self._given and kind != "ptr" for kind, value in instruction.args):
            return True
        if instruction.opcode == "load":
            on_stack = any(each.opcode == "alloca" for each in instruction.operands)
            return instruction in self.accesses or (on_stack and (instruction.type in _FLOATS or bool(self._given)))
        loop = self._structure.loop_of.get(instruction.block)
        if instruction.opcode != "phi" or not loop or instruction.block is not loop.header:
            return False
        computed = any(each.opcode != "phi" for each in self._structure.carried(instruction, loop))
        is_state = loop in self._structure.plain and computed and instruction not in self._structure.inductions
        return instruction.type in _FLOATS or (is_state and instruction.type not in ("ptr", "i1"))

    def _varies(self, source: Instruction) -> bool:
        """C reads a size again after each store that might change it. Tuned code would read it once."""
        if not (loop := self._structure.plain_loop(source.block)):
            return False
        if not self.language_is_c or source.opcode != "load" or source.is_volatile:
            return True
        stores = (each for block in loop.blocks for each in block.instructions if each.opcode == "store")
        is_stored_to = any(store.args[1].value == source.args[0].value for store in stores)
        return is_stored_to or any(each.block in loop.blocks for each in source.operands)

    def _spread(self, sources: Iterable[Instruction]) -> set[Instruction]:
        users, inductions = self._structure.users, self._structure.inductions
        return reachable(sources, lambda each: users[each], lambda each: each not in inductions)

    def _needed(self) -> set[Instruction]:
        """What leads to a stored value or a float. Of what only steers, what a plain loop does to data."""
        structure, seen = self._structure, set()
        found = {each for each in self.accesses if each.opcode == "store" and each.block not in structure.raising}
        pending = [root for each in structure.instructions if (root := self._root(each))]
        while pending:
            instruction, is_work = item = pending.pop()
            on_data, in_loop = instruction in self.data, structure.plain_loop(instruction.block) is not None
            is_work |= _is_float_arithmetic(instruction) and (on_data or in_loop)
            if item in seen or not (is_work or instruction in self.varying or instruction.result is None):
                continue
            seen.add(item)
            if in_loop or (is_work and on_data):
                found.add(instruction)
            if instruction.opcode not in ("load", "getelementptr") and instruction not in structure.inductions:
                pending += [(operand, is_work) for operand in instruction.operands]
        return found | set(filter(self._divides_in_loop, structure.instructions))

    def _root(self, instruction: Instruction) -> tuple[Instruction, bool] | None:
        """What an instruction needs for its own sake, and whether that is work on data or only steers."""
        if instruction.block in self._structure.raising:
            return None
        if instruction.opcode == "store":
            stored, pointer = self._defs.get(instruction.args[0].value), instruction.args[1].value
            is_result = pointer.startswith(calls.RESULT) if self._given else self._is_c_result(pointer)
            return (stored, instruction in self.accesses or is_result) if stored else None
        if self._decides(instruction) or _is_float_arithmetic(instruction):
            is_intrinsic = instruction_of(instruction.callee or "") is not None
            return instruction, is_intrinsic or (instruction.opcode == "ret" and bool(self._given))
        return None

    def _is_c_result(self, pointer: str) -> bool:
        return self.language_is_c and self._is_bookkeeping(pointer)

    def _divides_in_loop(self, instruction: Instruction) -> bool:
        """No unit does that beside the loop's work, even for an index or a test."""
        if instruction.opcode not in _QUOTIENTS or integer(instruction.args[1].value) is not None:
            return False
        loop = self._structure.plain_loop(instruction.block)
        return loop is not None and any(each.block in loop.blocks for each in instruction.operands)

    def _decides(self, instruction: Instruction) -> bool:
        if instruction.opcode in ("br", "switch"):
            return self._structure.raising.isdisjoint(instruction.block.successors)
        if instruction.opcode == "call":
            return instruction in self._structure.logging_calls or not calls.is_no_work(instruction)
        return instruction.opcode == "ret"

    def branches_on_data(self, instruction: Instruction) -> bool:
        on_work = instruction.opcode in ("br", "switch") and not self.counted.isdisjoint(instruction.operands)
        return on_work and instruction in self.data and self._decides(instruction)

    def operations(self, instruction: Instruction) -> list[tuple[str, str]]:
        """Gives the operations that tuned code pays for, each as a dtype and a name."""
        return self.arithmetic(instruction) if instruction in self.counted else []

    def arithmetic(self, instruction: Instruction) -> list[tuple[str, str]]:
        opcode, callee = instruction.opcode, instruction.callee or ""
        if intrinsic := instruction_of(callee):
            name = "multiply" if intrinsic.units == "M" else "add"
            return list(intrinsic.flops) or [("int32", name)] * intrinsic.slots
        names = self._names(instruction)
        if not names or (instruction.type in ("i1", "ptr") and opcode not in ("icmp", "fcmp", "call")):
            return []
        floats = [_FLOATS[kind] for kind in (instruction.type, instruction.args[0].type) if kind in _FLOATS]
        if "cpow" in callee:  # it takes its numbers by address
            floats = ["fp32" if callee.endswith("f") else "fp64"]
        if floats and opcode != "select":
            return [(max(floats), name) for name in names]
        bits = int(floats[0][2:]) if floats else self._width(instruction, names[0])
        width = next(width for width in (8, 16, 32, 64) if bits <= width)
        return [(f"int{width}", name) for name in names]

    def _names(self, instruction: Instruction) -> tuple[str, ...]:
        opcode = instruction.opcode
        if opcode == "call":
            return calls.operations_of(instruction)
        if opcode in _QUOTIENTS and integer(instruction.args[1].value) is not None:
            return ("multiply", "add")
        if opcode in ("srem", "urem") and self._has_quotient(instruction):
            return ()
        if opcode == "fdiv" and instruction.args[0].value == "1.000000e+00":
            return ("reciprocal",)
        return _OF_OPCODES.get(opcode, ())

    def _has_quotient(self, remainder: Instruction) -> bool:
        users = (user for operand in remainder.operands for user in self._structure.users[operand])
        return any(
            user.opcode.endswith("div") and user.args == remainder.args and user in self.counted for user in users
        )

    def _width(self, instruction: Instruction, name: str) -> int:
        """Numba widens integers to 64 bits. The DSP's code would be as narrow as the data allows."""
        operands = max((self._significant.get(each, 0) for each in instruction.operands), default=0) or 32
        if name in ("compare", "divide") or instruction.opcode in ("lshr", "ashr"):
            return operands
        result = self._significant.get(instruction) or 32
        return min(operands if name == "multiply" else result, self._demanded.get(instruction) or 64)

    def _significant_bits(self) -> dict[Instruction, int]:
        """Gives the bits of each integer that depends on data. Any other is taken to fit the data that it meets."""
        bits: dict[Instruction, int] = {}
        values = [
            each for each in self._structure.instructions if each in self.data and each.result and _bits(each.type)
        ]
        for _ in range(2):  # the second pass brings what loops carry
            for each in values:
                widest = max((bits.get(operand, 0) for operand in each.operands), default=0)
                if each.opcode in ("load", "fptosi", "fptoui"):
                    widest = 64 if each.opcode == "load" else 32
                elif each.opcode in ("add", "sub", "mul", "shl") or not widest:
                    widest = max(widest, 32)  # as in C, whose int holds sums and products of narrower types
                bits[each] = min(widest, _bits(each.type))
        return bits

    def _demanded_bits(self) -> dict[Instruction, int]:
        bits: dict[Instruction, int] = {}
        values = [each for each in reversed(self._structure.instructions) if each in self.counted and _bits(each.type)]
        for _ in range(2):
            for each in values:
                users = self._structure.users[each]
                asked = (
                    bits.get(u, 0 if u in self.counted else 64) if u.opcode in _KEEP_LOW_BITS else 64 for u in users
                )
                bits[each] = min(max(asked, default=64), _bits(each.type))
        return bits


def _is_float_arithmetic(instruction: Instruction) -> bool:
    if instruction.opcode == "call":
        return instruction.type in _FLOATS and bool(calls.operations_of(instruction))
    return instruction.opcode in ("fadd", "fsub", "fmul", "fdiv", "frem", "fcmp")


def _bits(kind: str) -> int:
    return min(int(kind[1:]), 64) if kind[1:].isdigit() else 0
