"""Makes each load, store and DMA of a kernel go from a device address to the host's, or fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from emu.ckernels import calls
from emu.ckernels.lines import Lines, words
from emu.ckernels.prelude import ENTER, FOUND, NEAR
from emu.ckernels.roots import root_of
from emu.compiler import ir
from emu.compiler.flow import Loop
from emu.compiler.ir import Function, Instruction
from emu.compiler.program import Program
from emu.counter.calls import block_move


def pointer_of(access: Instruction) -> str:
    return ir.split(access.text)[1].removeprefix("ptr ")


def redirected(access: Instruction, pointer: str) -> str:
    """The host's array may be less aligned than the device's, and nothing else runs while a core does."""
    start = ir.split(access.text)[0].replace(f"{access.opcode} volatile ", f"{access.opcode} ")
    return f"{start}, ptr {pointer}, align 1"


class Translator:
    def __init__(
        self, program: Program, function: Function, extents: Mapping[str, str], numbers: Iterator[int], checked: bool
    ) -> None:
        """`extents` has the bytes of each global and local variable, by its name. `numbers` are for the accesses."""
        self._numbers = numbers
        self._parameter_reads: set[Instruction] = set()
        """The loads that an innermost loop repeats from one address, which is likely to be in DDR."""
        self._program, self._function, self._extents, self._checked = program, function, extents, checked

    def is_access(self, instruction: Instruction) -> bool:
        """The entry reads its arguments and writes its result at the host's addresses."""
        if instruction.opcode not in ("load", "store"):
            return False
        is_entry = self._function.name == self._program.entry
        return not (is_entry and root_of(self._function, pointer_of(instruction)) in self._function.parameters)

    def note_parameter_reads(self, loop: Loop) -> None:
        for load in (each for block in loop.blocks for each in block.instructions if each.opcode == "load"):
            if not (loop.children or any(each.block in loop.blocks for each in load.operands)):
                self._parameter_reads.add(load)

    def root(self, pointer: str) -> tuple[str, str]:
        """With the bytes of the variable there, or 0."""
        root = root_of(self._function, pointer)
        return root, self._extents.get(root, "0")

    def origin(self, lines: Lines, pointer: str) -> tuple[str, str]:
        root, extent = self.root(pointer)
        return lines.word("ptr", root), extent

    def near(self, lines: Lines, address: str, nbytes: object, origin: tuple[str, str]) -> str:
        """The host's address, and whether the fast path covers it."""
        way = "near" if origin[1] == "0" else "inside"
        return lines.let(f"call {FOUND} @emu.c.{way}({NEAR}, {words(address, nbytes, *origin)})")

    def _host(self, instruction: Instruction, pointer: str, nbytes: object, write: bool) -> str:
        lines = Lines(self._program)
        address, origin = lines.word("ptr", pointer), self.origin(lines, pointer)
        near = "zeroinitializer" if self._checked else self.near(lines, address, nbytes, origin)
        facts = words(address, nbytes, *origin, next(self._numbers), int(write), instruction.site)
        likely = int(not self._checked and instruction in self._parameter_reads)
        host = lines.let(f"call ptr @emu.c.or_far({ENTER}, {FOUND} {near}, {facts}, i1 {likely})")
        instruction.before += lines
        return host

    def translate(self, instruction: Instruction) -> None:
        if self.is_access(instruction):
            nbytes, write = self._function.module.size_of(instruction.type), instruction.opcode == "store"
            instruction.text = redirected(instruction, self._host(instruction, pointer_of(instruction), nbytes, write))
        elif moved := block_move(instruction):
            self._move(instruction, reads=moved[0])
        elif instruction.callee == calls.DMA:
            lines, pointers = Lines(self._program), [value for kind, value in instruction.args if kind == "ptr"]
            given = [lines.word(*argument) for argument in instruction.args]
            origins = [word for pointer in pointers for word in self.origin(lines, pointer)]
            instruction.before += lines
            instruction.text = f"call i64 @emu.c.dma({ENTER}, {words(*given, *origins)})"

    def _move(self, call: Instruction, reads: bool) -> None:
        lines, (target, source, length, *_) = Lines(self._program), call.args
        nbytes = lines.word(*length, signed=False)
        call.before += lines
        module = self._function.module
        if reads:
            name, given = "llvm.memmove.p0.p0.i64", f"ptr {self._host(call, source.value, nbytes, False)}"
        else:
            name, given = "llvm.memset.p0.i64", f"i8 {source.value}"
        module.declare("void", name, f"ptr, {given.split()[0]}, i64, i1")
        call.text = (
            f"call void @{name}(ptr {self._host(call, target.value, nbytes, True)}, {given}, i64 {nbytes}, i1 0)"
        )
