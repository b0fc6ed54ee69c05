"""Compiles counters into a kernel. They are local, so that LLVM turns most into closed forms, and each call into the
core first logs those that may have grown since the last.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emu.compiler.flow import Loop
from emu.compiler.ir import Block, Function, Instruction
from emu.compiler.program import Program, is_symbol_of
from emu.core.arithmetic import add_charge
from emu.core.counting import ROW, flush
from emu.counter import calls, heap
from emu.counter.addresses import Addresses
from emu.counter.distances import Distances
from emu.counter.graphs import Analyses, graphs_of
from emu.counter.pieces import Counter, Piece, Pieces
from emu.counter.recurrences import Chains
from emu.counter.structure import Structure
from emu.counter.work import DataWork
from emu.log import loops
from emu.log.counts import CHARGED_WORK, MEASURES, PLAIN_WORK


@dataclass(frozen=True)
class AddCounters:
    """The rewrite of a `Program` that counts it."""

    language_is_c: bool = False
    """Then the code is priced as written, a mathematical function is the standard library's, and a pointer to a
    function can only lead to the program's own."""

    def __call__(self, program: Program) -> None:
        functions = [each for each in program.kernel.functions if not calls.is_destructor(each.name)]
        charges = any(_is_charge(each) for function in functions for each in function)
        numbers, graphs = itertools.count(1), []
        for function in functions:
            counters = _Counters(program, function, self.language_is_c, CHARGED_WORK if charges else PLAIN_WORK)
            counters.insert(numbers)
            graphs += [built.graph for built in counters.graphs.values()]
        heap.track(program)
        program.kernel.append(
            f'@"{loops.symbol_for(program.entry)}" = constant {_array(loops.to_text(graphs) + bytes(1))}'
        )


def _is_charge(instruction: Instruction) -> bool:
    return is_symbol_of(add_charge, instruction.callee or "")


def _array(data: bytes) -> str:
    escaped = "".join(f"\\{byte:02X}" for byte in data)
    return f'[{len(data)} x i8] c"{escaped}"'


class _Flush(NamedTuple):
    """What is needed to log a piece."""

    counters: list[str]
    table: str
    """The symbol of its ROWs."""
    number: int


class _Counters:
    def __init__(self, program: Program, function: Function, language_is_c: bool, origin: int) -> None:
        self._program, self._function, self._language_is_c, self._origin = program, function, language_is_c, origin
        self._own = {each.name for each in program.kernel.functions}
        raised: str | None
        if function.name == program.entry:
            raised, bookkeeping = function.parameters[1], function.parameters
        else:  # it is recursive, or its address is taken. The optimiser may have dropped some of its parameters.
            raised = next((each for each in function.parameters if each.startswith(calls.RAISED)), None)
            bookkeeping = [each for each in function.parameters if each.startswith((calls.RESULT, calls.RAISED))]
        self._structure = structure = Structure(function, self._logs_its_work, raised)
        work = DataWork(structure, bookkeeping, set(function.parameters) - set(bookkeeping), language_is_c)
        addresses = Addresses(structure, work)
        chains, distances = Chains(structure, work, addresses), Distances(structure, addresses, program.fresh)
        self._distances = distances
        known = Analyses(structure, work, addresses, chains, distances, self._is_call)
        self.graphs = graphs_of(known, self._scheduled_loops())
        self._pieces = list(Pieces(known, self.graphs, self._is_own))

    def _scheduled_loops(self) -> list[Loop | None]:
        """Gives the loops that get a price as written. None stands for the rest of a C function that is called.

        A Python kernel's loop over tiles, with its calls into the core, stands for no particular C.
        """
        structure = self._structure
        if self._origin == CHARGED_WORK:
            return []
        running = [each for each in structure.loops if each not in structure.unrolled]
        if not self._language_is_c:
            return [each for each in running if each in structure.plain]
        return [*running] if self._function.name == self._program.entry else [*running, None]

    def _enters_core(self, instruction: Instruction) -> bool:
        return instruction.callee in self._program.opaque and not (instruction.callee or "").startswith("NRT_")

    def _is_own(self, call: Instruction) -> bool:
        return call.callee in self._own or (self._language_is_c and (call.callee or "").startswith("%"))

    def _is_call(self, call: Instruction) -> bool:
        return self._enters_core(call) or self._is_own(call)

    def _logs_its_work(self, call: Instruction) -> bool:
        return call.opcode == "call" and self._is_call(call) and not (_is_charge(call) or calls.prints(call))

    def insert(self, numbers: Iterator[int]) -> None:
        program, function = self._program, self._function
        primitives = [each for each in self._structure.instructions if self._is_outside_primitive(each)]
        before_calls = {call: self._watch_primitive(call) for call in primitives}
        self._counts = program.fresh()
        most = max((len(piece.amounts) for piece in self._pieces), default=0)
        function.prologue.append(f"{self._counts} = alloca [{most} x i64]")
        flushes = {piece: self._prepare(piece, next(numbers) % 0xFFFF + 1) for piece in self._pieces}
        for instruction, pending in self._pending(only_at_end=self._origin == CHARGED_WORK):
            for piece in (piece for piece in self._pieces if piece in pending):
                instruction.before += self._flush(piece, flushes[piece])
        for instruction in filter(self._enters_core, function):
            field = program.fresh()
            instruction.before += [f"{field} = {program.field('_site')}", f"store i64 {instruction.site}, ptr {field}"]
            instruction.before += before_calls.get(instruction, ())
        self._distances.insert_casts()

    def _is_outside_primitive(self, call: Instruction) -> bool:
        return self._enters_core(call) and calls.is_users_python(call.callee or "")

    def _watch_primitive(self, call: Instruction) -> list[str]:
        """Counts the calls that neither record nor charge. Gives the lines that must go right before the call."""
        fresh, lines, is_silent = self._program.fresh, [], "true"
        for name in ("_tallied", "_charged"):
            field, old, new, is_same, both = (fresh() for _ in range(5))
            lines += [f"{field} = {self._program.field(name)}", f"{old} = load i64, ptr {field}"]
            call.after += [f"{new} = load i64, ptr {field}", f"{is_same} = icmp eq i64 {old}, {new}"]
            call.after.append(f"{both} = and i1 {is_silent}, {is_same}")
            is_silent = both
        call.after.append(f"{(count := fresh())} = zext i1 {is_silent} to i64")
        following = call.block.instructions[call.block.instructions.index(call) + 1]
        self._pieces.append(piece := Piece())
        piece.add(Counter(following, (count,)), "unrecorded", call)
        return lines

    def _prepare(self, piece: Piece, number: int) -> _Flush:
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
        table = f"@{self._program.fresh()[1:]}"
        self._function.module.append(f"{table} = private constant {_array(np.array(rows, ROW).tobytes())}, align 8")
        return _Flush(names, table, number)

    def _increment(self, name: str, counter: Counter) -> Iterator[str]:
        amount, old, new = "1", self._program.fresh(), self._program.fresh()
        for factor in counter.factors:
            if counter.at.callee and ("i32", factor) in counter.at.args:  # a length, where pointers have 32 bits
                narrow, factor = factor, self._program.fresh()
                yield f"{factor} = zext i32 {narrow} to i64"
            yield f"{(product := self._program.fresh())} = mul i64 {amount}, {factor}"
            amount = product
        yield from (f"{old} = load i64, ptr {name}", f"{new} = add i64 {old}, {amount}", f"store i64 {new}, ptr {name}")

    def _flush(self, piece: Piece, prepared: _Flush) -> Iterator[str]:
        fresh = self._program.fresh
        for index, name in enumerate(prepared.counters):
            count, slot = fresh(), fresh()
            yield from (f"{count} = load i64, ptr {name}", f"store i64 0, ptr {name}")
            yield f"{slot} = getelementptr i64, ptr {self._counts}, i64 {index}"
            yield f"store i64 {count}, ptr {slot}"
        yield f"{(counts := fresh())} = ptrtoint ptr {self._counts} to i64"
        table = f"ptrtoint (ptr {prepared.table} to i64)"
        yield self._program.call(flush, table, len(piece.amounts), counts, prepared.number, self._origin, piece.site)

    def _pending(self, only_at_end: bool) -> Iterator[tuple[Instruction, set[Piece]]]:
        """Yields each instruction at which counts must be logged, with the pieces that may have run since the last."""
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
                    if instruction.opcode == "ret" or (instruction in structure.logging_calls and not only_at_end):
                        found[instruction], pending = pending, set()
                if block in structure.raising:
                    pending = set()
                changed |= pending != leaving[block]
                leaving[block] = pending
        return iter(found.items())
