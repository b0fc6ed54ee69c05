"""Hints that help the host's optimiser to vectorise a kernel. They come after the counting, so they change no cycle."""

from __future__ import annotations

import re

from emu.compiler import ir
from emu.compiler.microkernel import FEATURES, HAS_WIDE_VECTORS
from emu.compiler.pointers import BUFFER_TAG
from emu.compiler.program import Program

_FIRST_NODE = 2**24
"""The nodes of metadata that are added here are numbered from this on, far above the module's own."""
_ARITHMETIC = ("getelementptr", "inttoptr", "ptrtoint", "add", "freeze")
_CHOICES = ("phi", "select")
_NO_ADDRESS = ("undef", "poison", "null", "0")


def add_host_hints(program: Program) -> None:
    kernel = next(each for each in program.kernel.functions if each.name == program.entry)
    _add_alias_scopes(kernel)
    if HAS_WIDE_VECTORS:  # LLVM would gather the elements of a strided loop, which is slower than loading each
        attribute = f'"target-features"="{FEATURES},+prefer-no-gather,+prefer-no-scatter"'
        kernel.header = re.sub(r"(?: !dbg !\d+)? \{$", rf" {attribute}\g<0>", kernel.header)


def _add_alias_scopes(kernel: ir.Function) -> None:
    """Declares that the buffers of a block pipeline do not overlap.

    LLVM would test for overlap before each loop, and would not vectorise a loop that needs many such tests.
    """
    buffers = _Buffers(kernel)
    tags = sorted(set(buffers.tags.values()))
    if len(tags) < 2:
        return
    domain, scopes = f"!{_FIRST_NODE}", {tag: _FIRST_NODE + 1 + 3 * index for index, tag in enumerate(tags)}
    kernel.module.append(f"{domain} = distinct !{{{domain}}}")
    for scope in scopes.values():
        others = ", ".join(f"!{other}" for other in scopes.values() if other != scope)
        kernel.module.append(f"!{scope} = distinct !{{!{scope}, {domain}}}")
        kernel.module.append(f"!{scope + 1} = !{{!{scope}}}\n!{scope + 2} = !{{{others}}}")
    for access in kernel:
        if access.opcode in ("load", "store") and access.replacement is None and (tag := buffers.tag_of(access)):
            access.replacement = f"{access.text}, !alias.scope !{scopes[tag] + 1}, !noalias !{scopes[tag] + 2}"


class _Buffers:
    """Follows the addresses of a pipeline's buffers through a function."""

    def __init__(self, function: ir.Function) -> None:
        self._defs = function.defs
        found = ((each, re.search(rf"!{BUFFER_TAG} (!\d+)", each.text)) for each in function)
        self.tags = {load: tag[1] for load, tag in found if tag}
        """The loads that give those addresses. Loads of one operand's address have one tag."""
        self._derived, pending = set(self.tags), list(self.tags)
        while pending:
            users = {each for each in function.users[pending.pop()] if each.opcode in _ARITHMETIC + _CHOICES}
            pending += users - self._derived
            self._derived |= users

    def tag_of(self, access: ir.Instruction) -> str | None:
        """The tag of the buffer that a load or a store reaches. It is None unless that is always the same one."""
        tags, seen, pending = set(), set(), [access.pointer]
        while pending:
            if (value := pending.pop()) in seen or value in _NO_ADDRESS:
                continue
            seen.add(value)
            if (made := self._defs.get(value)) is None or made not in self._derived:
                return None
            if made in self.tags:
                tags.add(self.tags[made])
            elif made.opcode in _CHOICES:
                pending += [each.value for each in made.args[made.opcode == "select" :]]
            else:
                pending += [str(each.result) for each in made.operands if each in self._derived]
        return tags.pop() if len(tags) == 1 else None
