"""Compiles counters into a kernel. They are local, so that LLVM turns most into closed forms, and each call into the
core first logs those that may have grown since the last.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emu.compiler.ir import Block, Function, Instruction
from emu.compiler.program import Program, is_symbol_of
from emu.core.arithmetic import add_charge
from emu.core.counting import ROW, flush
from emu.counter import calls, heap
from emu.counter.pieces import Counter, Piece, Pieces
from emu.counter.structure import Structure
from emu.counter.work import DataWork
from emu.log.counts import CHARGED_WORK, MEASURES, PLAIN_WORK


@dataclass(frozen=True)
class AddCounters:
    """The rewrite of a `Program` that counts it."""

    language_is_c: bool = False
    """Then a mathematical function is the standard library's, and a pointer can only lead to the program's own."""

    def __call__(self, program: Program) -> None:
        functions = [each for each in program.kernel.functions if not calls.is_destructor(each.name)]
        charges = any(_is_charge(each) for function in functions for each in function)
        numbers = itertools.count(1)
        for function in functions:
            _Counters(program, function, self.language_is_c).insert(numbers, CHARGED_WORK if charges else PLAIN_WORK)
        heap.track(program)


def _is_charge(instruction: Instruction) -> bool:
    return is_symbol_of(add_charge, instruction.callee or "")


class _Counters:
    def __init__(self, program: Program, function: Function, language_is_c: bool) -> None:
        self._program, self._function, self._language_is_c = program, function, language_is_c
        self._own = {each.name for each in program.kernel.functions}
        raised: str | None
        if function.name == program.entry:
            raised, bookkeeping = function.parameters[1], function.parameters
        else:  # it is recursive, or its address is taken. The optimiser may have dropped some of its parameters.
            raised = next((each for each in function.parameters if each.startswith(calls.RAISED)), None)
            bookkeeping = [each for each in function.parameters if each.startswith((calls.RESULT, calls.RAISED))]
        self._structure = Structure(function, self._is_break, raised)
        work = DataWork(self._structure, bookkeeping, set(function.parameters) - set(bookkeeping))
        self._pieces = list(Pieces(self._structure, work, self._is_known, self._is_own, scalar_library=language_is_c))
        self._names: dict[Counter, str] = {}

    def _enters_core(self, instruction: Instruction) -> bool:
        return instruction.callee in self._program.opaque and not (instruction.callee or "").startswith("NRT_")

    def _is_own(self, call: Instruction) -> bool:
        return call.callee in self._own or (self._language_is_c and (call.callee or "").startswith("%"))

    def _is_known(self, call: Instruction) -> bool:
        return self._enters_core(call) or self._is_own(call)

    def _is_break(self, instruction: Instruction) -> bool:
        return instruction.opcode == "call" and self._is_known(instruction) and not _is_charge(instruction)

    def insert(self, numbers: Iterator[int], origin: int) -> None:
        program, function = self._program, self._function
        self._counts = program.fresh()
        most = max((len(piece.amounts) for piece in self._pieces), default=0)
        function.prologue.append(f"{self._counts} = alloca [{most} x i64]")
        flushes = {piece: self._prepare(piece, next(numbers) % 0xFFFF + 1, origin) for piece in self._pieces}
        for instruction, pending in self._pending(only_at_end=origin == CHARGED_WORK):
            for piece in (piece for piece in self._pieces if piece in pending):
                instruction.before += self._flush(piece, *flushes[piece])
        for instruction in filter(self._enters_core, function):
            field = program.fresh()
            instruction.before += [f"{field} = {program.field('_site')}", f"store i64 {instruction.site}, ptr {field}"]

    def _prepare(self, piece: Piece, number: int, origin: int) -> tuple[list[str], str, int, int]:
        """Makes the piece's counters, and its table of ROWs."""
        counters = list(dict.fromkeys(counter for counter, _, _ in piece.amounts))
        names = [self._program.fresh() for _ in counters]
        for counter, name in zip(counters, names, strict=True):
            self._function.prologue += [f"{name} = alloca i64", f"store i64 0, ptr {name}"]
            counter.at.before += self._increment(name, counter)
        rows = [
            (MEASURES.index(measure), counters.index(counter), site, amount)
            for (counter, measure, site), amount in piece.amounts.items()
        ]
        data, table = np.array(rows, ROW).tobytes(), f"@{self._program.fresh()[1:]}"
        text = "".join(f"\\{byte:02X}" for byte in data)
        self._function.module.append(f'{table} = private constant [{len(data)} x i8] c"{text}", align 8')
        return names, table, number, origin

    def _increment(self, name: str, counter: Counter) -> Iterator[str]:
        amount, old, new = "1", self._program.fresh(), self._program.fresh()
        for factor in counter.factors:
            yield f"{(product := self._program.fresh())} = mul i64 {amount}, {factor}"
            amount = product
        yield from (f"{old} = load i64, ptr {name}", f"{new} = add i64 {old}, {amount}", f"store i64 {new}, ptr {name}")

    def _flush(self, piece: Piece, names: list[str], table: str, number: int, origin: int) -> Iterator[str]:
        fresh = self._program.fresh
        for place, name in enumerate(names):
            count, slot = fresh(), fresh()
            yield from (f"{count} = load i64, ptr {name}", f"store i64 0, ptr {name}")
            yield from (
                f"{slot} = getelementptr i64, ptr {self._counts}, i64 {place}",
                f"store i64 {count}, ptr {slot}",
            )
        yield f"{(counts := fresh())} = ptrtoint ptr {self._counts} to i64"
        yield self._program.call(flush, f"ptrtoint (ptr {table} to i64)", len(piece.amounts), counts, number, origin)

    def _pending(self, only_at_end: bool) -> Iterator[tuple[Instruction, set[Piece]]]:
        """Where counts must be logged, and the pieces that may have run since they last were."""
        structure = self._structure
        counted: dict[Instruction, set[Piece]] = {}
        for piece in self._pieces:
            for counter, _, _ in piece.amounts:
                counted.setdefault(counter.at, set()).add(piece)
        leaving: dict[Block, set[Piece]] = {block: set() for block in structure.order}
        found: dict[Instruction, set[Piece]] = {}
        changed = True
        while changed:
            changed = False
            for block in structure.order:
                pending = set().union(*(leaving[each] for each in structure.predecessors[block]))
                for instruction in block.instructions:
                    pending |= counted.get(instruction, set())
                    if instruction.opcode == "ret" or (instruction in structure.breaks and not only_at_end):
                        found[instruction], pending = pending, set()
                if block in structure.raising:
                    pending = set()
                changed |= pending != leaving[block]
                leaving[block] = pending
        return iter(found.items())
