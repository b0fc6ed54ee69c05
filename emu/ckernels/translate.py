"""Makes each load, store and DMA of a kernel go from the chip's address to the host's, or fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from emu.ckernels import calls, support
from emu.ckernels.layout import Layout
from emu.ckernels.lines import Lines, Relocation
from emu.ckernels.polling import Polls
from emu.compiler import ir
from emu.compiler.flow import Flow
from emu.compiler.ir import Function, Instruction
from emu.counter.calls import block_move
from emu.machine import port

_OF_THE_FAST_PATH = ("l2_host", "l2_global", "l2_local", "l2_bytes", "private_host")


class Translator:
    def __init__(
        self,
        relocate: Relocation,
        layout: Layout,
        function: Function,
        extents: Mapping[str, str],
        polls: Polls,
        numbers: Iterator[int],
        checked: bool,
    ) -> None:
        """`extents` has the bytes of each global and local variable, by its name. `numbers` are for the accesses."""
        self._relocate, self._program, self._layout, self._function = relocate, relocate.program, layout, function
        self._extents, self._polls, self._numbers, self._checked = extents, polls, numbers, checked
        self._own = {each.name for each in function.module.functions}
        self._flow = Flow(function)
        self._kept = {name: self._program.fresh() for name in _OF_THE_FAST_PATH}
        """Copies of the port's fields, which the optimiser keeps in registers."""

    def translate(self) -> None:
        self._function.prologue += [f"{copy} = alloca i64" for copy in self._kept.values()]
        self._function.prologue += self._read_port()
        for instruction in self._function:
            lines, callee = Lines(self._relocate), instruction.callee or ""
            if self._is_of_the_host(instruction):
                instruction.replacement = self._reading_argument(instruction)
            elif instruction.opcode in ("load", "store"):
                instruction.replacement = self._access(instruction, lines)
            elif moved := block_move(instruction):
                instruction.replacement = self._move(instruction, lines, moved.reads)
            elif callee == calls.DMA:
                instruction.replacement = self._dma(instruction, lines)
            elif callee == calls.HOST or callee in self._own or callee.startswith("%"):
                instruction.after += self._read_port()  # it may have made part of L2 a cache
            instruction.before += lines

    def _read_port(self) -> Lines:
        assert port.PORT.fields
        lines = Lines(self._relocate)
        start = lines.let(f"load ptr, ptr {lines.let(self._program.field('_port'))}")
        for name, copy in () if self._checked else self._kept.items():
            field = lines.let(f"getelementptr i8, ptr {start}, i64 {port.PORT.fields[name][1]}")
            lines.append(f"store i64 {lines.let(f'load i64, ptr {field}')}, ptr {copy}")
        return lines

    def _is_of_the_host(self, instruction: Instruction) -> bool:
        """The entry reads its arguments at the host's addresses."""
        if self._function.name != self._program.entry or instruction.opcode not in ("load", "getelementptr"):
            return False
        return self._function.root_of(instruction.args[0].value) in self._function.parameters

    def _reading_argument(self, instruction: Instruction) -> str:
        if instruction.opcode == "getelementptr":
            return instruction.text
        return f"{instruction.result} = load {self._relocate(instruction.type)}, ptr {instruction.pointer}"

    def _origin(self, pointer: str, lines: Lines) -> tuple[str, str]:
        """The pointer that it was worked out from, and the bytes of the variable there or 0."""
        root = self._function.root_of(pointer)
        return lines.word("ptr", root), self._extents.get(root, "0")

    def _host(self, access: Instruction, pointer: str, nbytes: int | str, how: int, value: str, lines: Lines) -> str:
        how |= next(self._numbers) << port.NUMBER_SHIFT
        facts = lines.word("ptr", pointer), nbytes, *self._origin(pointer, lines), how, access.site, value
        if self._checked or how & port.FLAG:
            return lines.call(support.hook, *facts)
        kept = (lines.let(f"load i64, ptr {copy}") for copy in self._kept.values())
        private = self._layout.private.start, len(self._layout.private)
        return lines.call(support.fast_path, *facts, *kept, *private, int(self._is_invariant(access)))

    def _is_invariant(self, access: Instruction) -> bool:
        loop = self._flow.loop_of.get(access.block)
        if access.opcode != "load" or not loop or loop.children:
            return False
        return all(each.block not in loop.blocks for each in access.operands)

    def _access(self, access: Instruction, lines: Lines) -> str:
        """The host's array may be less aligned than the chip's, and nothing else runs while a core does."""
        nbytes, kind = self._function.module.size_of(access.type), self._relocate(access.type)
        alignment = min(access.alignment, nbytes, 4 if access.type == "ptr" else 8)
        how = (alignment.bit_length() - 1) << port.ALIGNMENT_SHIFT
        how |= port.VOLATILE if access.is_volatile else 0
        if access in self._polls.flags:
            how |= port.FLAG | (port.BARE if access.site in self._polls.bare else 0)
        if access.opcode == "load":
            host = self._host(access, access.pointer, nbytes, how | self._use_of(access), "0", lines)
            return f"{access.result} = load {kind}, ptr {lines.let(f'inttoptr i64 {host} to ptr')}, align 1"
        word = lines.word(*access.args[0]) if access.is_volatile and access.type in ("i8", "i16", "i32") else "0"
        host = self._host(access, access.pointer, nbytes, how | port.WRITE, word, lines)
        value = self._relocate(access.args[0].value)
        return f"store {kind} {value}, ptr {lines.let(f'inttoptr i64 {host} to ptr')}, align 1"

    def _use_of(self, load: Instruction) -> int:
        """Tells loads of a bit-field's neighbours and of a copied struct's parts by Clang's and LLVM's names."""
        name, users = str(load.result), self._function.users[load]
        is_only_stored = all(user.opcode == "store" and user.args[0].value == name for user in users)
        if "bf.load" in name or ("copyload" in name and is_only_stored):
            return port.MAY_BE_PADDING
        is_copy = is_only_stored or "copyload" in name or "coerce" in name
        return port.ONLY_MOVED if is_copy and load.type not in ir.FLOAT_BITS else 0

    def _move(self, call: Instruction, lines: Lines, reads: bool) -> str:
        target, source, length, *_ = call.args
        nbytes, source_host = lines.word(*length, signed=False), "0"
        if reads:
            source_host = self._host(call, source.value, nbytes, port.BLOCK_MOVE, "0", lines)
            name, kind, given = "llvm.memmove.p0.p0.i64", "ptr", lines.let(f"inttoptr i64 {source_host} to ptr")
        else:
            name, kind, given = "llvm.memset.p0.i64", "i8", self._relocate(source.value)
        self._function.module.declare("void", name, f"ptr, {kind}, i64, i1")
        host = self._host(call, target.value, nbytes, port.BLOCK_MOVE | port.WRITE, source_host, lines)
        return f"call void @{name}(ptr {lines.let(f'inttoptr i64 {host} to ptr')}, {kind} {given}, i64 {nbytes}, i1 0)"

    def _dma(self, call: Instruction, lines: Lines) -> str:
        source, target = (value for kind, value in call.args if kind == "ptr")
        given = [lines.word(*argument) for argument in call.args]
        root, extent = self._origin(target, lines)
        if self._is_fixed(self._function.root_of(target)):
            extent = str(port.FIXED)
        lines.call(support.dma, *given, *self._origin(source, lines), root, extent, int(call in self._polls.flags))
        return ""

    def _is_fixed(self, value: str) -> bool:
        """Whether it is worked out from numbers and the core's own number alone."""
        seen, pending = set[str](), [value]
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            made = self._function.defs.get(value)
            if ir.symbols_in(value) or value in self._function.parameters:
                return False
            if made and made.callee != calls.CORE_ID:
                if made.opcode in ("load", "alloca", "call"):
                    return False
                pending += [each.value for each in made.args]
        return True
