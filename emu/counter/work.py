"""Which instructions are work on data, and what operations of what width each takes.

The rest computes addresses and controls loops, which a DSP does beside its work.
"""

from __future__ import annotations

from collections.abc import Iterable

from emu.compiler.ir import CASTS, Instruction, integer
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
    def __init__(self, structure: Structure, bookkeeping: Iterable[str], given: Iterable[str] = ()) -> None:
        """`bookkeeping` names the pointers to the core's state and to the kernel's arguments.

        `given` names the parameters of a function that is not inlined. They are data, and so is its result.
        """
        self._structure, self._defs = structure, structure.function.defs
        self._bookkeeping, self._given = set(bookkeeping), set(given)
        self.accesses = {each for each in structure.instructions if self._is_access(each)}
        """The loads and stores of data."""
        self.data = self._spread(filter(self._is_source, structure.instructions))
        """The values that depend on data."""
        self.varying = self._spread(each for each in self.data if structure.home(each.block) and self._is_source(each))
        """Those that depend on what a loop reads or carries. A size that was loaded before it only steers."""
        self.counted = self._needed()
        self._significant, self._demanded = self._significant_bits(), self._demanded_bits()

    def is_data_pointer(self, value: str) -> bool:
        """A fixed place on the stack is a register that LLVM had to spill, or a routine's result."""
        indexed = False
        while (found := self._defs.get(value)) and found.opcode == "getelementptr":
            indexed |= any(integer(index) is None for _, index in found.args[1:])
            value = found.args[0].value
        if found and found.opcode == "alloca":
            return indexed or found.type.startswith("[") and found.type.endswith(("float]", "double]"))  # noqa: RUF021
        is_numbas = bool(found and (found.callee or "").startswith("NRT_MemInfo_alloc")) or "NumbaEnv" in value
        return value not in self._bookkeeping and not is_numbas

    def _is_access(self, instruction: Instruction) -> bool:
        if instruction.opcode not in ("load", "store") or instruction.type == "ptr":
            return False
        return self.is_data_pointer(instruction.args[instruction.opcode == "store"].value)

    def _is_source(self, instruction: Instruction) -> bool:
        if any(value in self._given and kind != "ptr" for kind, value in instruction.args if self._given):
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

    def _spread(self, sources: Iterable[Instruction]) -> set[Instruction]:
        found, pending = set(), list(sources)
        while pending:
            if (instruction := pending.pop()) not in found and instruction not in self._structure.inductions:
                found.add(instruction)
                pending += self._structure.users[instruction]
        return found

    def _needed(self) -> set[Instruction]:
        """What leads to a stored value or a float. Of what only steers, what a plain loop does to data."""
        structure, found = self._structure, set()
        pending: list[tuple[Instruction, bool]] = []
        for instruction in structure.instructions:
            if instruction.block in structure.raising:
                continue
            if instruction.opcode == "store":
                stored = self._defs.get(instruction.args[0].value)
                is_result = bool(self._given) and instruction.args[1].value.startswith(calls.RESULT)
                pending += [(stored, instruction in self.accesses or is_result)] if stored else []
                found |= {instruction} & self.accesses
            elif self._decides(instruction) or _is_float_arithmetic(instruction):
                pending.append((instruction, instruction.opcode == "ret" and bool(self._given)))
        seen = set()
        while pending:
            instruction, is_work = item = pending.pop()
            on_data, in_loop = instruction in self.data, structure.home(instruction.block)
            is_work |= _is_float_arithmetic(instruction) and (on_data or bool(in_loop))
            if item not in seen and (is_work or instruction in self.varying or instruction.result is None):
                seen.add(item)
                if in_loop or (is_work and on_data):
                    found.add(instruction)
                if instruction.opcode not in ("load", "getelementptr") and instruction not in structure.inductions:
                    pending += [(operand, is_work) for operand in instruction.operands]
        return found

    def _decides(self, instruction: Instruction) -> bool:
        if instruction.opcode in ("br", "switch"):
            return self._structure.raising.isdisjoint(instruction.block.successors)
        if instruction.opcode == "call":
            return instruction in self._structure.breaks or not calls.is_no_work(instruction)
        return instruction.opcode == "ret"

    def branches_on_data(self, instruction: Instruction) -> bool:
        on_work = instruction.opcode in ("br", "switch") and not self.counted.isdisjoint(instruction.operands)
        return on_work and instruction in self.data and self._decides(instruction)

    def operations(self, instruction: Instruction) -> list[tuple[str, str]]:
        """Each as a dtype and a name."""
        if instruction not in self.counted:
            return []
        opcode, values = instruction.opcode, [value for _, value in instruction.args]
        names = calls.operations_of(instruction) if opcode == "call" else _OF_OPCODES.get(opcode, ())
        if not names or instruction.type in ("i1", "ptr") and opcode not in ("icmp", "fcmp", "call"):  # noqa: RUF021
            return []
        if opcode in _QUOTIENTS:
            if integer(values[1]) is not None:
                names = ("multiply", "add")
            elif opcode.endswith("rem") and self._has_quotient(instruction):
                return []
        elif opcode == "fdiv" and values[0] == "1.000000e+00":
            names = ("reciprocal",)
        floats = [_FLOATS[kind] for kind in (instruction.type, instruction.args[0].type) if kind in _FLOATS]
        if opcode == "call" and "cpow" in (instruction.callee or ""):  # it takes its numbers by address
            floats = ["fp32" if (instruction.callee or "").endswith("f") else "fp64"]
        if floats and opcode != "select":
            return [(max(floats), name) for name in names]
        bits = int(floats[0][2:]) if floats else self._width(instruction, names[0])
        return [(f"int{next(width for width in (8, 16, 32, 64) if bits <= width)}", name) for name in names]

    def _has_quotient(self, remainder: Instruction) -> bool:
        users = (user for operand in remainder.operands for user in self._structure.users[operand])
        return any(
            user.opcode.endswith("div") and user.args == remainder.args and user in self.counted for user in users
        )

    def _width(self, instruction: Instruction, name: str) -> int:
        """Numba widens integers to 64 bits. The DSP's code would be as narrow as the data allows."""
        operands = max((self._significant.get(each, 0) for each in instruction.operands), default=0) or 32
        if name in ("compare", "divide"):
            return operands
        result = self._significant.get(instruction) or 32
        if instruction.opcode in ("lshr", "ashr"):
            return operands
        return min(operands if name == "multiply" else result, self._demanded.get(instruction) or 64)

    def _significant_bits(self) -> dict[Instruction, int]:
        """Of each integer that depends on data. What does not is taken to fit the data that it meets."""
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
