"""A layer: one node of the model with those that are fused into it, and how it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from emu.graph.handlers import NodeHandler
from emu.graph.nodes import Node, Operand
from emu.graph.quantisation import QUANTISED_KINDS
from emu.graph.refusals import Refusal
from emu.graph.storage import Storage, underflows
from emu.operators.adapters import Value
from emu.operators.calling import call_naming


class Role(Enum):
    CHIP = auto()
    VIEW = auto()
    """It gives its input's bytes another shape, which only the run can tell."""
    SHAPE = auto()
    """Arithmetic on such a shape, which the host does."""
    HOST = auto()
    """The fallback for a node that nothing serves."""
    REFUSED = auto()


class Part(NamedTuple):
    """A node as the model has it, before any rewriting."""

    position: float
    node: Node
    inputs: tuple[Operand, ...]
    outputs: tuple[Value, ...]


@dataclass(eq=False)
class Layer:
    node: Node
    """The one that it is named after."""
    kind: str
    """The ONNX operator that it runs as. A pass may make that another than its node's."""
    inputs: tuple[Operand, ...]
    outputs: tuple[Value, ...]
    parts: list[Part]
    """All the nodes that it stands for, in order."""
    position: float
    """Layers run in this order."""
    role: Role = Role.CHIP
    handler: NodeHandler | None = None
    keywords: dict[str, Any] = field(default_factory=dict)
    refusal: Refusal | None = None
    """Why it is refused, or runs on the host."""
    last_reads: list[str] = field(default_factory=list)
    """The values that are dead after it."""

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def fused(self) -> list[Node]:
        return [part.node for part in self.parts if part.node is not self.node]

    @property
    def varying(self) -> list[Value]:
        """Its inputs that are no constants."""
        return [each for each in self.inputs if isinstance(each, Value)]

    @property
    def is_stage(self) -> bool:
        """True if it has a row in the report."""
        return self.role in (Role.CHIP, Role.HOST)

    @property
    def is_users(self) -> bool:
        return bool(self.handler and self.handler.is_users)

    @property
    def is_plain(self) -> bool:
        """True for one node that the library runs on the chip, which a pattern may therefore replace."""
        return self.role is Role.CHIP and len(self.parts) == 1 and not self.is_users

    def takes_data_at(self, index: int) -> bool:
        return self.kind != self.node.kind or self.kind in QUANTISED_KINDS or self.node.takes_data_at(index)

    def refuse(self, error: Exception) -> None:
        self.role, self.handler, self.refusal = Role.REFUSED, None, Refusal.of(self.node.kind, self.name, error)

    def ask(self, hook: Callable[..., Any] | None, *first: Any, inputs: Sequence[Operand] | None = None) -> Any:
        """Calls a hook of its adapter. Hooks work on constants in fp32, even where the model has fp16."""
        if hook is None:
            return None
        with np.errstate(all="ignore"):
            return call_naming(hook, *first, *(inputs or map(_without_fp16, self.inputs)), **self.keywords)

    def rewrite(self, storage: Storage, hook: Callable[..., Any] | None, *first: Any) -> bool:
        """Takes the inputs and the keywords that a hook gives, and says whether it did.

        It does not if its handler cannot take them, or if a new constant would overflow or underflow on the chip.
        """
        if hook is None or self.handler is None:
            return False
        shown = [_without_fp16(each) for each in self.inputs]
        if not (rewritten := self.ask(hook, *first, inputs=shown)):
            return False
        inputs, changes = list(rewritten[0]), rewritten[1]
        while inputs and inputs[-1] is None:
            inputs.pop()
        if self.handler.keyword_names is not None:
            if any(value is not None and not self.handler.names(name) for name, value in changes.items()):
                return False
            changes = {name: value for name, value in changes.items() if self.handler.names(name)}
        unchanged = {id(each): original for each, original in zip(shown, self.inputs, strict=True)}
        is_fp16 = self.kind not in QUANTISED_KINDS and any(a is not b for a, b in zip(shown, self.inputs, strict=True))
        for index, each in enumerate(inputs):
            if id(each) in unchanged:
                inputs[index] = unchanged[id(each)]
            elif isinstance(each, np.ndarray | np.generic) and each.dtype.kind == "f":
                dtype = np.dtype(np.float16) if is_fp16 else each.dtype
                if not _survives(np.asarray(each), min(dtype, storage.dtype(dtype))):
                    return False
                inputs[index] = np.asarray(each, dtype)
        if not self.handler.takes_inputs(len(inputs)):
            return False
        self.inputs, self.keywords = tuple(inputs), self.keywords | changes
        return True


def _without_fp16(operand: Operand) -> Operand:
    if operand is None or operand.dtype != np.float16:
        return operand
    return operand._replace(dtype=np.dtype(np.float32)) if isinstance(operand, Value) else operand.astype(np.float32)


def _survives(array: Any, dtype: np.dtype[Any]) -> bool:
    if dtype.itemsize >= array.itemsize:
        return True
    return np.abs(array).max(initial=0) <= np.finfo(dtype).max and not underflows(array, dtype)


def parts_of(*layers: Layer) -> list[Part]:
    """Of all these layers, each once and in order."""
    found = {id(part): part for layer in layers for part in layer.parts}
    return sorted(found.values(), key=lambda part: part.position)
