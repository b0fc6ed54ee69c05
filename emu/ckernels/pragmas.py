"""TI's pragmas, `_nassert` and `restrict`, carried from the source into the IR.

Clang would drop them, or optimise on their word. Here each becomes a call that stays until the kernel has been counted.
The price as written reads those calls, and emu.ckernels.promises tests them in a checked run.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator

from emu.ckernels.intrinsics.table import intrinsics
from emu.compiler import ir
from emu.compiler.flow import Flow, Loop
from emu.compiler.ir import Block, Function, Instruction, integer
from emu.counter.calls import OUTSIDE_CALL, operations_of
from emu.counter.hints import ALIGNED, MULTIPLE, NUMBER, POINTER, PREFIX, RESTRICT, TRIP

_ASSERTION, _PRAGMA = f"{PREFIX}nassert", f"{PREFIX}pragma"
"""The source calls these. The second takes MUST_ITERATE's three numbers and UNROLL's, with 0 for one not given."""
HOLDS, ENTER, LEAVE = f"{PREFIX}holds", f"{PREFIX}enter", f"{PREFIX}leave"
"""The first takes the condition of an `_nassert`. The others stand around a loop, and LEAVE takes its MUST_ITERATE."""
_PARAMETERS = {
    RESTRICT: "ptr readnone captures(none)",
    ENTER: "",
    ALIGNED: "ptr readnone captures(none), i32",
    POINTER: "ptr readnone captures(none)",
    NUMBER: "i32",
    MULTIPLE: "i32, i32",
    TRIP: "i32, i32",
    HOLDS: "i32",
    LEAVE: "i32, i32, i32",
}
_EFFECTS = "nounwind willreturn nomerge nofree nosync memory(inaccessiblemem: readwrite)"
_KEEP_LOOPS = 'optsize "no-builtin-memcpy" "no-builtin-memmove" "no-builtin-memset"'
"""A loop that copies, fills or works out a CRC stays the loop that was written, to be priced as that."""


def _c_call(symbol: str, *values: str) -> str:
    """An expression that needs no header."""
    name, parameters = symbol.replace(".", "_"), ", ".join(["int"] * len(values))
    return f'({{ void {name}({parameters}) __asm__("{symbol}"); {name}({", ".join(values)}); }})'


NASSERT = f"-D_nassert(condition)={_c_call(_ASSERTION, '!!(condition)')}"
"""The flag by which Clang defines `_nassert`."""

_LOOP_PRAGMA = re.compile(
    rb"^[ \t]*#[ \t]*pragma[ \t]+(MUST_ITERATE|UNROLL)[ \t]*\(((?:[^\n/]|/(?![/*]))*)\)[ \t;]*"
    rb"(?=(?:\s|//[^\n]*\n|/\*(?s:.*?)\*/|#[^\n]*\n)*+(?:do\b|\w+\s*\())",  # a loop, which a macro may spell
    re.MULTILINE,
)
_DATA_ALIGN = re.compile(
    rb"^[ \t]*#[ \t]*pragma[ \t]+DATA_ALIGN[ \t]*\([ \t]*(\w+)[ \t]*,((?:[^\n/]|/(?![/*]))*)\)[ \t;]*", re.MULTILINE
)
_ALIGNMENT = re.compile(r"^@(?:(\w+)\.)?emu_align_\d+_(\w+) = .*? i32 (\d+)", re.MULTILINE)
_WIDE_ACCESS_BYTES = 8


def with_hints(source: bytes, compile_to_ir: Callable[..., str]) -> str:
    """The source's IR, with its promises. `compile_to_ir` takes a source and any further flags."""
    text = compile_to_ir(_LOOP_PRAGMA.sub(_as_statement, source))
    text = re.sub(r"^attributes #\d+ = \{", rf"\g<0> {_KEEP_LOOPS}", text, flags=re.MULTILINE)
    described = ""
    if b"restrict" in source or _DATA_ALIGN.search(source):  # only debug information tells of a local's qualifiers
        described = compile_to_ir(_DATA_ALIGN.sub(_as_constant, source), "-g")
    module, restricted, numbers = ir.Module(text), ir.restricted_variables(described), itertools.count()
    for owner, name, alignment in _ALIGNMENT.findall(described):
        module.align(name, int(alignment), owner)
    defined = {function.name for function in module.functions}
    for function in module.functions:
        _mark_aligned_arrays(function)
        _mark_parameters(function)
        for instruction in list(function):
            if instruction.callee == _ASSERTION:
                _mark_assertion(instruction, numbers)
            elif instruction.callee == _PRAGMA:
                _mark_loop(instruction)
            elif (instruction.callee or "").isidentifier() and instruction.callee not in defined:
                _mark_outside_call(instruction)
            elif instruction.opcode == "store" and instruction.args[1].value in restricted.get(function.name, ()):
                _mark_restrict(instruction)
    for name, parameters in _PARAMETERS.items():
        module.append(f"declare void @{name}({parameters}) {_EFFECTS}")
    return str(module)


def _as_statement(pragma: re.Match[bytes]) -> bytes:
    """A prefix that leaves the loop one statement, as an `if` or another loop around it needs."""
    given = [part.strip() or "0" for part in re.split(r",(?![^()]*\))", pragma[2].decode("latin-1"))]
    numbers = ["0", "0", "0", *given] if pragma[1] == b"UNROLL" else [*given[:3], "0", "0", "0", "0"]
    return f"if ({_c_call(_PRAGMA, *[*numbers, '0'][:4])}, 0) {{}} else ".encode("latin-1")


def _as_constant(pragma: re.Match[bytes]) -> bytes:
    """Clang works out the alignment, which may be a macro."""
    name, nbytes = (part.decode("latin-1") for part in pragma.groups())
    return (
        f'_Static_assert(__builtin_popcount({nbytes}) == 1, "DATA_ALIGN takes a power of two"); '
        f"static const int emu_align_{pragma.start()}_{name} __attribute__((used)) = {nbytes};"
    ).encode("latin-1")


def _hint(name: str, near: Instruction, *values: object) -> str:
    kinds = [part.split()[0] for part in _PARAMETERS[name].split(", ")] if values else []
    location = near.location or next((each.location for each in near.block.function if each.location), None)
    call = f"call void @{name}({', '.join(f'{kind} {value}' for kind, value in zip(kinds, values, strict=True))})"
    return f"{call}, !dbg {location}" if location else call


def _mark_aligned_arrays(function: Function) -> None:
    """Later, every global is aligned for the host, whatever its source declared."""
    first = next(each for each in function if each.opcode != "alloca")
    for name, alignment in function.global_arrays().items():
        if alignment >= _WIDE_ACCESS_BYTES:
            first.before.append(_hint(ALIGNED, first, name, alignment))


def _mark_parameters(function: Function) -> None:
    """TI's compiler is taken to inline a source's own functions, but for those that have a loop and are not static."""
    if " internal " in function.header or not Flow(function).loops:
        return
    for store in (each for each in function.entry.instructions if each.opcode == "store"):
        kind, value = store.args[0]
        if value in function.parameters and kind in ("ptr", "i32"):
            store.after.append(_hint(POINTER if kind == "ptr" else NUMBER, store, value))


def _mark_outside_call(call: Instruction) -> None:
    """The maths library's functions stay calls by themselves, and an intrinsic is no call."""
    if not (operations_of(call) or call.callee in intrinsics()):
        symbol, module = f"{OUTSIDE_CALL}{call.callee}", call.block.function.module
        if f"@{symbol}(" not in module.rest:
            module.append(f"declare void @{symbol}() {_EFFECTS}")
        call.before.append(_hint(symbol, call))


def _mark_restrict(store: Instruction) -> None:
    """A step such as `p++` gives the pointer nothing new to point into."""
    defs, (value, variable) = store.block.function.defs, (each.value for each in store.args)
    origin = defs.get(value)
    while origin and origin.opcode == "getelementptr":
        origin = defs.get(origin.args[0].value)
    if not (origin and origin.opcode == "load" and origin.args[0].value == variable):
        store.after.append(_hint(RESTRICT, store, value))


def _mark_assertion(call: Instruction, numbers: Iterator[int]) -> None:
    defs, lines = call.block.function.defs, [_hint(HOLDS, call, call.args[0].value)]
    for remainder, divisor in _zero_remainders(call.args[0].value, True, call.block.function):
        kind, value = remainder.args[0]
        while (made := defs.get(value)) and made.opcode in ("trunc", "sext", "zext", "ptrtoint"):
            kind, value = made.args[0]
        if made and made.block is not call.block:  # behind an `&&`, so only a variable can be read again
            variable = defs.get(made.args[0].value)
            if made.opcode != "load" or (variable and variable.opcode != "alloca"):
                continue
            lines.append(f"{(value := f'%emu.hint.{next(numbers)}')} = load {kind}, ptr {made.args[0].value}")
        if kind not in ("ptr", "i32"):
            cast = f"{'trunc' if kind == 'i64' else 'zext'} {kind} {value} to i32"
            lines.append(f"{(value := f'%emu.hint.{next(numbers)}')} = {cast}")
        lines.append(_hint(ALIGNED if kind == "ptr" else MULTIPLE, call, value, divisor))
    call.replace(lines)


def _zero_remainders(value: str, is_true: bool, function: Function) -> Iterator[tuple[Instruction, int]]:
    """Yields each `x % n` or `x & (n - 1)` that must be zero for a value to be true, or false, with its n."""
    if not (made := function.defs.get(value)):
        return
    opcode, values = made.opcode, [each.value for each in made.args]
    if opcode in ("zext", "sext"):
        yield from _zero_remainders(values[0], is_true, function)
    elif opcode == "xor" and values[1] == "true":
        yield from _zero_remainders(values[0], not is_true, function)
    elif opcode == "icmp" and made.predicate in ("eq", "ne") and "0" in values:
        yield from _zero_remainders(values[values[0] == "0"], is_true == (made.predicate == "ne"), function)
    elif opcode == "phi" and is_true:  # of `&&`: each test that failed would have come here with false
        for label, incoming in made.args:
            branch = function.blocks[label].instructions[-1]
            if incoming == "false":
                yield from _zero_remainders(branch.args[0].value, branch.block.successors[1] is made.block, function)
            elif "true" not in values:
                yield from _zero_remainders(incoming, True, function)
    elif opcode in ("srem", "urem", "and") and not is_true and (number := integer(values[1])) and 0 < number < 2**30:
        yield made, number if opcode != "and" else (number + 1) & ~number


def _mark_loop(call: Instruction) -> None:
    function = call.block.function
    least, most, factor, unroll = (max(integer(each.value) or 0, 0) for each in call.args)
    blocks = list(function.blocks.values())
    following = blocks[blocks.index(call.block) + 1 :]
    header = _first_named(following, "for.cond", "while.cond", "while.body", "do.body")
    flow = Flow(function)
    loop: Loop | None = flow.loop_of.get(header) if header else None
    if not loop or loop.header is not header:  # its body always leaves it
        call.replace([])
        return
    own = [block for block in following if flow.loop_of.get(block) is loop]
    body = _first_named(own, "for.body", "while.body") or loop.header
    known_factor = least if least and least == most else factor
    body.first.before.append(_hint(TRIP, call, known_factor, unroll))
    if least or most or factor:
        for block in dict.fromkeys(after for each in loop.blocks for after in each.successors):
            if block not in loop.blocks and block.instructions[-1].opcode != "unreachable":
                block.first.before.append(_hint(LEAVE, call, least, most, factor))
    call.replace([_hint(ENTER, call)])


def _first_named(blocks: list[Block], *names: str) -> Block | None:
    """Clang names a block for the statement that it comes from, and numbers those of one name."""
    return next((block for block in blocks if block.label[1:].rstrip("0123456789") in names), None)
