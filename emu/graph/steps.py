"""A step of a plan: one node, with those that are folded into it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from emu.graph.nodes import Node, Operand, is_static
from emu.graph.serving import Chosen, Server
from emu.operators.adapters import Effect, Value
from emu.operators.calling import call_naming


class Switches(NamedTuple):
    """Those that shape a plan."""

    operators: Chosen
    fold_norms: bool
    fold_activations: bool
    dtype: np.dtype[Any] | None
    """For all floats, if not the model's own."""


@dataclass(eq=False)
class Layer:
    node: Node
    inputs: tuple[Operand, ...]
    outputs: tuple[Value, ...]
    server: Server | None = None
    """None for arithmetic on a shape that only the run can tell, and for a node that is refused."""
    is_refused: bool = False
    keywords: dict[str, Any] = field(default_factory=dict)
    fused: list[Node] = field(default_factory=list)
    last_reads: list[str] = field(default_factory=list)
    """The values that are dead after it."""

    def __post_init__(self) -> None:
        self.given = self.inputs
        """The node's own inputs, before any rewriting."""

    def ask(self, hook: Callable[..., Any] | None, *first: Any) -> Any:
        """Calls a part of its adapter."""
        with np.errstate(all="ignore"):
            return hook and call_naming(hook, *first, *self.inputs, **self.keywords)

    def rewrite(self, rewritten: Any) -> None:
        if rewritten:
            self.inputs, self.keywords = tuple(rewritten[0]), self.keywords | rewritten[1]


def fuse(steps: list[Layer], kept: set[str], choices: Switches) -> list[Layer]:
    """Folds each step that is only an effect into the one before it, if nothing else needs what lies between."""
    reads = [each.name for step in steps for each in step.inputs if isinstance(each, Value)]
    shared = kept | {name for name, count in Counter(reads).items() if count > 1}
    makers: dict[str, Layer] = {}
    found = []
    for step in steps:
        varying = [each for each in step.inputs if isinstance(each, Value)]
        leader = makers.get(varying[0].name) if len(varying) == 1 and varying[0].name not in shared else None
        if leader and _absorbs(leader, step, choices):
            leader.outputs, step = step.outputs, leader
        else:
            found.append(step)
        if len(step.outputs) == 1:
            makers[step.outputs[0].name] = step
    return found


def _absorbs(leader: Layer, step: Layer, choices: Switches) -> bool:
    if not (leader.server and leader.server.adapter.absorb and step.server and len(step.outputs) == 1):
        return False
    before, after = leader.outputs[0], step.outputs[0]
    if not is_static(before) or before[1:] != after[1:] or np.dtype(before.dtype).kind != "f":
        return False
    effect: Effect | None = step.ask(step.server.adapter.effect)
    if not effect or not (choices.fold_activations if effect.bounds else choices.fold_norms):
        return False
    if rewritten := leader.ask(leader.server.adapter.absorb, effect):
        leader.rewrite(rewritten)
        leader.fused.append(step.node)
    return bool(rewritten)
