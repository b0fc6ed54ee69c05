"""A function's control flow: the order of its blocks, which dominate which, and its loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from emu.compiler.ir import Block, Function, Instruction

T = TypeVar("T")


def reachable(
    starts: Iterable[T], following: Callable[[T], Iterable[T]], within: Callable[[T], bool] = lambda node: True
) -> set[T]:
    """Gives the nodes of a graph that a walk from `starts` reaches, if it only visits those that are `within`."""
    found, pending = set[T](), list(starts)
    while pending:
        if (node := pending.pop()) not in found and within(node):
            found.add(node)
            pending += following(node)
    return found


@dataclass(eq=False, repr=False)
class Loop:
    header: Block
    latches: list[Block]
    blocks: set[Block]
    """They include the blocks of its inner loops."""
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)

    @property
    def has_exit(self) -> bool:
        return any(map(self.leaves_at, self.blocks))

    def leaves_at(self, block: Block) -> bool:
        """Whether one of its blocks can branch out of it. A trap on division by zero is no exit that was meant."""
        return any(each not in self.blocks and each.first.callee != "llvm.ubsantrap" for each in block.successors)

    def outwards(self) -> Iterator[Loop]:
        """Itself, and each loop around it."""
        loop: Loop | None = self
        while loop:
            yield loop
            loop = loop.parent


class Flow:
    def __init__(self, function: Function) -> None:
        self.order = _reverse_postorder(function.entry)
        """The reachable blocks. Apart from loops' back edges, each comes after all that lead to it."""
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self._bits = {block: 1 << index for index, block in enumerate(self.order)}
        self._dominators = self._find_dominators()
        self.loops: list[Loop] = []
        """An outer loop comes before the loops inside it."""
        self.loop_of: dict[Block, Loop] = {}
        """It maps each block to the innermost loop around it."""
        for header in self.order:
            if latches := [block for block in self.predecessors[header] if self.dominates(header, block)]:
                loop = Loop(header, latches, self._body(header, latches), self.loop_of.get(header))
                if loop.parent:
                    loop.parent.children.append(loop)
                self.loops.append(loop)
                self.loop_of |= dict.fromkeys(loop.blocks, loop)

    def dominates(self, first: Block, second: Block) -> bool:
        """Whether every way to `second` leads through `first`."""
        return bool(self._dominators[second] & self._bits[first])

    def preheader(self, loop: Loop) -> Block:
        """The clean-up leaves each loop one way in."""
        return next(block for block in self.predecessors[loop.header] if block not in loop.blocks)

    def instructions_of(self, loop: Loop) -> list[Instruction]:
        return [instruction for block in self.order if block in loop.blocks for instruction in block.instructions]

    def _find_dominators(self) -> dict[Block, int]:
        found, changed = dict.fromkeys(self.order, -1) | {self.order[0]: 1}, True
        while changed:
            changed = False
            for block in self.order[1:]:
                common = -1
                for predecessor in self.predecessors[block]:
                    common &= found[predecessor]
                changed |= found[block] != (new := common | self._bits[block])
                found[block] = new
        return found

    def _body(self, header: Block, latches: list[Block]) -> set[Block]:
        return {header} | reachable(latches, lambda block: self.predecessors[block], lambda block: block is not header)


def _reverse_postorder(entry: Block) -> list[Block]:
    done, seen, path = [], {entry}, [(entry, iter(entry.successors))]
    while path:
        if following := next((block for block in path[-1][1] if block not in seen), None):
            seen.add(following)
            path.append((following, iter(following.successors)))
        else:
            done.append(path.pop()[0])
    return done[::-1]
