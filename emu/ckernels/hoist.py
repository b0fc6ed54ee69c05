"""Checks an innermost loop's addresses once, before it, and then runs a copy that has no checks for them.

The host can vectorise that copy. It serves where a loop counts its trips and an address moves by a fixed stride.
"""

from __future__ import annotations

import re

from emu.ckernels.lines import METADATA, Lines
from emu.ckernels.prelude import FOUND
from emu.ckernels.translate import Translator, pointer_of, redirected
from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import NAME, Instruction, integer
from emu.compiler.program import Program

_LOCAL = re.compile(f"%{NAME}")
_PROMISES = re.compile(rf"\b(?:nuw|nsw|nusw|inbounds|nneg|samesign) |{METADATA.pattern}")
_MOST_TRIPS = 2**30


class _Irregular(Exception):
    """A value does not move by the same step in each trip."""


class FastCopy:
    def __init__(self, program: Program, translator: Translator, flow: Flow, loop: Loop) -> None:
        self._program, self._translator, self._loop = program, translator, loop
        self._function, self._preheader = loop.header.function, flow.preheader(loop)
        self._blocks = [block for block in flow.order if block in loop.blocks]
        self._lines, self._conditions = Lines(program), list[str]()
        self._known: dict[str, tuple[str, str]] = {}
        self._extended: list[tuple[Instruction, str, str]] = []
        self.streams: dict[Instruction, tuple[str, str]] = {}
        """By access, its host address in the first trip and its stride. None, if the loop is not worth a copy."""
        self._last = ""
        entries = [block for block in flow.predecessors[loop.header] if block not in loop.blocks]
        if not loop.children and len(loop.latches) == len(entries) == len(self._preheader.successors) == 1:
            self._plan([instruction for block in self._blocks for instruction in block.instructions])

    def _plan(self, instructions: list[Instruction]) -> None:
        if any(each.opcode == "alloca" or each.callee in self._program.opaque for each in instructions):
            return
        try:
            self._last = self._last_trip()
        except _Irregular:
            return
        for access in filter(self._translator.is_access, instructions):
            try:
                self.streams[access] = self._stream(access)
            except _Irregular:
                continue
        for extension, first, second in self._extended:  # the narrow value must not wrap on the way
            (narrow, _), wide = extension.args[0], extension.type
            last = self._at_last(wide, first, second)
            back = self._lines.let(f"trunc {wide} {last} to {narrow}")
            again = self._lines.let(f"{extension.opcode} {narrow} {back} to {wide}")
            self._require(f"icmp eq {wide} {last}, {again}")

    def _require(self, condition: str) -> None:
        self._conditions.append(self._lines.let(condition))

    def _varies(self, value: str) -> bool:
        return value in self._function.defs and self._function.defs[value].block in self._loop.blocks

    def _first_two(self, value: str) -> tuple[str, str]:
        """Its values in the first two trips, worked out before the loop."""
        if not self._varies(value):
            return value, value
        if value not in self._known:
            self._known[value] = self._derived(self._function.defs[value])
        return self._known[value]

    def _derived(self, made: Instruction) -> tuple[str, str]:
        let, opcode, values = self._lines.let, made.opcode, [value for _, value in made.args]
        if opcode == "phi" and made.block is self._loop.header:
            start, update = sorted(made.args, key=lambda each: each.type != self._preheader.label)
            step = self._function.defs.get(update.value)
            if not step or step.opcode not in ("add", "sub", "getelementptr"):
                raise _Irregular
            varying = [place for place, (_, value) in enumerate(step.args) if self._varies(value)]
            if varying != [0] and (varying, step.opcode) != ([1], "add") or step.args[varying[0]].value != made.result:  # noqa: RUF021
                raise _Irregular
            return start.value, self._again(step, {str(made.result): start.value})
        if opcode in ("sext", "zext") and made.type == "i64" and (narrow := made.args[0].type) in ("i16", "i32"):
            first, second = self._first_two(values[0])
            wide = let(f"{opcode} {narrow} {first} to i64")
            step_value = let(f"sext {narrow} {let(f'sub {narrow} {second}, {first}')} to i64")
            self._extended.append((made, wide, following := let(f"add i64 {wide}, {step_value}")))
            return wide, following
        varies = [self._varies(value) for value in values]
        linear = {
            **dict.fromkeys(("add", "sub", "trunc"), True),
            "or": " disjoint " in made.text,
            "xor": values[-1:] == ["-1"],
            "mul": not all(varies),
            "shl": integer(values[-1] if values else "") is not None,
            "inttoptr": made.args[:1] and made.args[0].type == "i64",
            "ptrtoint": True,
            "getelementptr": all(kind in ("ptr", "i64") or not self._varies(value) for kind, value in made.args),
        }
        if not linear.get(opcode):
            raise _Irregular
        first, second = (self._again(made, {each: self._first_two(each)[trip] for each in values}) for trip in (0, 1))
        return first, second

    def _again(self, made: Instruction, operands: dict[str, str]) -> str:
        text = _PROMISES.sub("", made.text.partition(" = ")[2]).replace("or disjoint ", "add ")
        return self._lines.let(_LOCAL.sub(lambda name: operands.get(name[0], name[0]), text))

    def _at_last(self, kind: str, first: str, second: str) -> str:
        let = self._lines.let
        trips = self._last if kind == "i64" else let(f"trunc i64 {self._last} to {kind}")
        step = let(f"sub {kind} {second}, {first}")
        return let(f"add {kind} {first}, {let(f'mul {kind} {step}, {trips}')}")

    def _last_trip(self) -> str:
        """A guess, and the condition that the loop's own test would end it there. Then no later trip can run."""
        lines, branch = self._lines, self._loop.latches[0].instructions[-1]
        test = branch.operands[0] if branch.opcode == "br" and branch.operands else None
        if not test or test.opcode != "icmp" or (kind := test.args[0].type) not in ("i32", "i64", "ptr"):
            raise _Irregular
        sides = [self._first_two(value) for _, value in test.args]
        if kind == "ptr":
            kind, sides = "i64", [(lines.word("ptr", first), lines.word("ptr", second)) for first, second in sides]
        gaps = [lines.let(f"sub {kind} {b}, {a}") for a, b in zip(*sides, strict=True)]
        gap, step = lines.word(kind, gaps[0]), lines.word(kind, lines.let(f"sub {kind} {gaps[0]}, {gaps[1]}"))
        falls = lines.let(f"icmp slt i64 {step}, 0")
        gap, step = (lines.let(f"select i1 {falls}, i64 {lines.let(f'sub i64 0, {v}')}, i64 {v}") for v in (gap, step))
        goes_on_if_true = re.findall(rf"label (%{NAME})", branch.text)[0] == self._loop.header.label
        # The test may end the loop as the gap closes, or only once it is passed.
        inclusive = test.predicate not in ("eq", "ne") and test.predicate.endswith("e") == goes_on_if_true
        rounded = lines.let(f"add i64 {lines.let(f'add i64 {gap}, {step}')}, {int(inclusive) - 1}")
        for name in ("smax", "umax"):
            self._function.module.declare("i64", f"llvm.{name}.i64", "i64, i64")
        rounded = lines.let(f"call i64 @llvm.smax.i64(i64 {rounded}, i64 0)")
        self._last = lines.let(f"udiv i64 {rounded}, {lines.let(f'call i64 @llvm.umax.i64(i64 {step}, i64 1)')}")
        self._require(f"icmp ult i64 {self._last}, {_MOST_TRIPS}")
        left, right = (self._at_last(kind, *side) for side in sides)
        holds = lines.let(f"icmp {test.predicate} {kind} {left}, {right}")
        self._require(f"xor i1 {holds}, {int(goes_on_if_true)}")
        return self._last

    def _stream(self, access: Instruction) -> tuple[str, str]:
        lines, pointer = self._lines, pointer_of(access)
        first, second = (lines.let(f"ptrtoint ptr {each} to i64") for each in self._first_two(pointer))
        stride, first = lines.word("i64", lines.let(f"sub i64 {second}, {first}")), lines.word("i64", first)
        self._require(f"icmp ult i64 {lines.let(f'add i64 {stride}, {_MOST_TRIPS}')}, {2 * _MOST_TRIPS}")
        reach = lines.let(f"mul i64 {stride}, {self._last}")
        back = lines.let(f"call i64 @llvm.smin.i64(i64 {reach}, i64 0)")
        span = lines.let(f"sub i64 {lines.let(f'sub i64 {reach}, {back}')}, {back}")
        nbytes = lines.let(f"add i64 {span}, {self._function.module.size_of(access.type)}")
        root, extent = self._translator.root(pointer)
        origin = (first if extent == "0" else lines.word("ptr", root)), extent
        near = self._translator.near(lines, lines.let(f"add i64 {first}, {back}"), nbytes, origin)
        self._require(f"extractvalue {FOUND} {near}, 1")
        lowest, ahead = lines.let(f"extractvalue {FOUND} {near}, 0"), lines.let(f"sub i64 0, {back}")
        return lines.let(f"getelementptr i8, ptr {lowest}, i64 {ahead}"), stride

    def insert(self) -> None:
        """All but the streams must have been translated."""
        if not self._last:
            return
        fresh, header, latch = self._program.fresh, self._loop.header, self._loop.latches[0]
        trip, following, text = fresh(), fresh(), list[str]()
        for block in self._blocks:
            text.append(f"{block.label} =")
            if block is header:
                text.append(f"{trip} = phi i64 [0, {self._preheader.label}], [{following}, {latch.label}]")
            for instruction in block.instructions:
                lines = Lines(self._program)
                if instruction is latch.instructions[-1]:
                    lines.append(f"{following} = add nuw nsw i64 {trip}, 1")
                if instruction in self.streams:
                    first, stride = self.streams[instruction]
                    offset = lines.let(f"mul nsw i64 {trip}, {stride}")
                    lines.append(
                        redirected(instruction, lines.let(f"getelementptr inbounds i8, ptr {first}, i64 {offset}"))
                    )
                else:
                    lines.append(instruction.text)
                text += [*instruction.before, *lines, *instruction.after]
        names = {name[1]: fresh() for line in text if (name := re.match(rf"\s*(%{NAME}) =", line))}

        def renamed(line: str) -> str:
            line = _LOCAL.sub(lambda name: names.get(name[0], name[0]), line)
            return f"{line[1:-2]}:" if line.endswith(" =") else line

        exits = {each: None for inner in self._blocks for each in inner.successors if each not in self._loop.blocks}
        for block in exits:
            for phi in block.instructions[: block.instructions.index(block.first)]:
                ways = (renamed(f", [{value}, {label}]") for label, value in phi.args if label in names)
                phi.text = METADATA.sub("", phi.text) + "".join(ways)
        fits = "true"
        for condition in self._conditions:
            fits = self._lines.let(f"and i1 {fits}, {condition}")
        branch, fits = self._preheader.instructions[-1], self._lines.let(f"freeze i1 {fits}")
        branch.before += self._lines
        branch.text = f"br i1 {fits}, label {names[header.label]}, label {header.label}"
        branch.after += map(renamed, text)
