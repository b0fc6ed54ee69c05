"""LLVM IR as text, parsed just far enough to analyse it and to add lines. llvmlite can read IR but not edit it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from emu.log import sites

NAME = r'(?:"[^"]*"|[-\w$.]+)'
DEFINITION = re.compile(rf"^define ([^\n]*?)@({NAME})\(([^\n]*) \{{\n(.*?)^\}}\n", re.MULTILINE | re.DOTALL)
CORE = "%emu.core"
"""The running core's state. Any function may use it."""
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
CASTS |= {"ptrtoint", "inttoptr", "bitcast"}

_LOCAL = re.compile(f"%{NAME}")
_INSTRUCTION = re.compile(rf"\s*(?:(%{NAME}) = )?(?:(?:must|no)?tail )?(\w+) ?(.*?)(, ![\w.]+ !\d+.*)?", re.DOTALL)
_FLAGS = re.compile(
    r"(?:(?:nuw|nsw|exact|disjoint|nneg|samesign|inbounds|nusw|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|volatile"
    r"|atomic|fastcc|noundef|noalias|nonnull|zeroext|signext|align \d+|(?:range|nofpclass|deref\w+)\([^)]*\)) )*"
)
_TOKEN = re.compile(r'"[^"]*"|[()\[\]{}<>,]')
_DEPTH_CHANGE = dict.fromkeys("([{<", 1) | dict.fromkeys(")]}>", -1)
_SIZES = {"half": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16}
FLOAT_BITS = {"half": "i16", "float": "i32", "double": "i64"}
_STRING = r'c"[^"]*"'
_SYMBOL = re.compile(rf"{_STRING}|@({NAME})(?![-\w$.(])")
"""Its group is the name of a variable, or of a function that is not called there. It is empty in a string."""
_VARIABLE = re.compile(rf"^@({NAME}) = ([\w() ]*?)\b(global|constant) (.*)", re.MULTILINE)
_DATA_LAYOUT = re.compile(r"^target datalayout = .*", re.MULTILINE)


class Argument(NamedTuple):
    type: str
    value: str


class _Parsed(NamedTuple):
    type: str
    target: str | None
    """The function that a call names, with its sigil."""
    args: list[Argument]


class Variable(NamedTuple):
    """A global variable."""

    name: str
    constant: bool
    value: str
    """The first value, with its type before it."""
    nbytes: int
    alignment: int
    definition: str
    """The whole line, as it was parsed."""
    linkage: str
    """The words before `global` or `constant`, with a space after each."""
    section: str

    @property
    def line(self) -> str:
        """The definition that its fields now make."""
        section = "".join(f"\\{byte:02X}" for byte in os.fsencode(self.section))
        start = f"@{self.name} = {self.linkage}{'constant' if self.constant else 'global'} {self.value}"
        return start + (f', section "{section}"' if section else "") + f", align {self.alignment}"

    @property
    def is_zero(self) -> bool:
        return self.value.endswith((" zeroinitializer", " 0", " null", " 0.000000e+00"))


def split(text: str) -> list[str]:
    """Splits at the commas outside brackets, and stops at the first bracket that closes none."""
    parts, depth, start, stop = [], 0, 0, len(text)
    for token in _TOKEN.finditer(text):
        depth += _DEPTH_CHANGE.get(token[0], 0)
        if depth < 0:
            stop = token.start()
            break
        if token[0] == "," and not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, last] if (last := text[start:stop].strip()) else parts


def leading_type(text: str) -> str:
    if text[0] not in "[{<":
        return match[0] if (match := _LOCAL.match(text)) else text.partition(" ")[0]
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += _DEPTH_CHANGE.get(token[0], 0)
        if not depth:
            return text[: token.end()]
    return text


def _argument(text: str) -> Argument:
    """Parses a type, any attributes, and a value."""
    kind = leading_type(text)
    rest = text[len(kind) :].strip()
    compound = re.search(r"\b(?:getelementptr|inttoptr|ptrtoint|splat|add|sub) [^%]*\)$|[\[{<].*[\]}>]$", rest)
    last = compound or re.search(rf"[%@]{NAME}$|\S*$", rest)
    return Argument(kind, last[0] if last else "")


class Instruction:
    """A line of IR as it was parsed. A rewrite leaves lines `before` and `after` it, and may give a `replacement`."""

    def __init__(self, text: str, block: Block) -> None:
        self._text, self.block = text, block
        self.before: list[str] = []
        self.after: list[str] = []
        self.replacement: str | None = None
        match = _INSTRUCTION.fullmatch(text)
        assert match, text
        self.result: str | None = match[1]
        self.opcode: str = match[2]
        self._rest, self._metadata = match[3], match[4] or ""

    def __repr__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return self._text

    @cached_property
    def pointer(self) -> str:
        """The address of a load or a store."""
        return split(self._rest)[1].removeprefix("ptr ")

    @cached_property
    def _parsed(self) -> _Parsed:
        opcode, rest = self.opcode, self._rest
        rest = rest[_FLAGS.match(rest).end() :]  # type: ignore[union-attr]
        if opcode == "call":
            kind = leading_type(rest)
            if not (target := re.search(rf"([%@]{NAME})\(", rest)):  # inline assembly, or a constant address
                return _Parsed(kind, "", [])
            return _Parsed(kind, target[1], [_argument(part) for part in split(rest[target.end() :])])
        if opcode == "phi":
            kind = leading_type(rest)
            ways = (split(pair[1:]) for pair in split(rest[len(kind) :]))
            return _Parsed(kind, None, [Argument(label, value) for value, label in ways])
        if opcode in CASTS:
            source, _, kind = rest.rpartition(" to ")
            return _Parsed(kind, None, [_argument(source)])
        if opcode in ("icmp", "fcmp"):
            rest = rest.partition(" ")[2]
        parts = [part for part in split(rest) if not part.startswith("align ")]
        if opcode in ("load", "getelementptr", "alloca"):
            return _Parsed(parts[0], None, [_argument(part) for part in parts[1:]])
        args = [_argument(part) for part in parts]
        if len(args) == 2 and opcode not in ("store", "extractelement", "switch"):
            args[1] = Argument(args[0].type, parts[1])
        if opcode in ("icmp", "fcmp"):
            return _Parsed("i1", None, args)
        return _Parsed(args[1 if opcode == "select" else 0].type if args else "void", None, args)

    @property
    def type(self) -> str:
        """The result's type. A store has its value's, and an `alloca` or a `getelementptr` its element's."""
        return self._parsed.type

    @property
    def callee(self) -> str | None:
        """A function's bare name; `%name` or nothing for a call through a pointer; None if this is no call."""
        target = self._parsed.target if self.opcode == "call" else None
        return target and target.removeprefix("@").strip('"')

    @property
    def args(self) -> list[Argument]:
        """The operands. In a phi, `type` is the label of the block that the value comes from."""
        return self._parsed.args

    @property
    def named_arguments(self) -> int | None:
        """The number of arguments before the `...`, if it calls a function that has one."""
        found = re.search(rf" \(([^@]*?)\.\.\.\) [%@]{NAME}\(", self._rest)
        return len(split(found[1])) if found else None

    @property
    def predicate(self) -> str:
        return self._rest.removeprefix("samesign ").partition(" ")[0]

    @cached_property
    def operands(self) -> list[Instruction]:
        defs = self.block.function.defs
        return [defs[name] for name in _LOCAL.findall(self._rest) if name in defs]

    @cached_property
    def site(self) -> int:
        """Optimisation drops some lines. A hoisted load takes its user's, and any other its neighbour's, or is 0."""
        if self.opcode == "load" and not self._own_site:
            users = self.block.function.users
            through = (user for near in users[self] for user in (users[near] if near.opcode == "phi" else [near]))
            if site := next(filter(None, (user._own_site for user in through)), 0):
                return site
        neighbours = self.block.instructions
        index = neighbours.index(self)
        found = (near._own_site for near in (*neighbours[index:], *neighbours[index::-1]))
        return next(filter(None, found), 0) or next(filter(None, (op._own_site for op in self.operands)), 0)

    @cached_property
    def _own_site(self) -> int:
        return self.block.function.module.site_of(self.location) if self.location else 0

    @cached_property
    def location(self) -> str | None:
        """The node of metadata that says where in the source it comes from."""
        return found[1] if (found := re.search(r"!dbg (!\d+)", self._metadata)) else None

    @property
    def alignment(self) -> int:
        """The alignment in bytes of a load, a store or an `alloca`."""
        return _alignment(self._rest)

    @property
    def is_volatile(self) -> bool:
        return self._rest.startswith("volatile ")

    def replace(self, lines: list[str]) -> None:
        """Takes it out of its block, and leaves those lines there. It may not be the block's last."""
        neighbours = self.block.instructions
        index = neighbours.index(self)
        del neighbours[index]
        vars(self.block.function).pop("users", None)
        neighbours[index].before[:0] = [*self.before, *lines, *self.after]


class Block:
    def __init__(self, label: str, function: Function) -> None:
        self.label, self.function = label, function
        self.instructions: list[Instruction] = []

    def __repr__(self) -> str:
        return self.label

    @cached_property
    def successors(self) -> list[Block]:
        labels = re.findall(rf"label (%{NAME})", self.instructions[-1].text)
        return [self.function.blocks[label] for label in dict.fromkeys(labels)]

    @property
    def first(self) -> Instruction:
        """The first before which a line may go."""
        return next(instruction for instruction in self.instructions if instruction.opcode != "phi")

    def insert(self, before: Instruction, text: str) -> None:
        """An instruction that later analyses see. Only lines that a rewrite adds may use its result."""
        self.instructions.insert(self.instructions.index(before), Instruction(text, self))
        vars(self.function).pop("users", None)


class Function:
    def __init__(self, definition: re.Match[str], module: Module) -> None:
        self.module, self.name = module, definition[2].strip('"')
        self.header = definition[0].partition("\n")[0]
        self.parameters = [_argument(part).value for part in split(definition[3]) if part != "..."]
        self.parameter_types = [leading_type(part) for part in split(definition[3]) if part != "..."]
        self.is_variadic = "..." in split(definition[3])
        self.prologue: list[str] = []
        """Lines to go before all others."""
        self.blocks: dict[str, Block] = {}
        block = Block(f"%{sum(name[1:].isdigit() for name in self.parameters)}", self)
        for line in re.sub(r"\n(?=    i\d|  \])", " ", definition[4]).splitlines():  # a switch takes several
            if label := re.match(rf"({NAME}):", line):
                block = Block(f"%{label[1]}", self)
            elif line and not line.lstrip().startswith(("#dbg", ";")):
                self.blocks.setdefault(block.label, block).instructions.append(Instruction(line, block))
        self.entry = next(iter(self.blocks.values()))
        self.defs = {instruction.result: instruction for instruction in self if instruction.result}

    @cached_property
    def users(self) -> dict[Instruction, list[Instruction]]:
        found: dict[Instruction, list[Instruction]] = {instruction: [] for instruction in self}
        for instruction in self:
            for operand in instruction.operands:
                found[operand].append(instruction)
        return found

    def root_of(self, pointer: str) -> str:
        """The pointer that it was worked out from. Where ways from different roots meet, it is the pointer there."""
        pointer, found, seen, pending = self._base_of(pointer), set(), set(), [pointer]
        while pending:
            if (value := self._base_of(pending.pop())) not in seen:
                seen.add(value)
                if (made := self.defs.get(value)) and made.opcode in ("phi", "select"):
                    pending += [each.value for each in made.args[1 if made.opcode == "select" else 0 :]]
                else:
                    found.add(value)
        return found.pop() if len(found) == 1 else pointer

    def _base_of(self, pointer: str) -> str:
        while (made := self.defs.get(pointer)) and made.opcode == "getelementptr":
            pointer = made.args[0].value
        return match[1] if (match := re.match(rf"getelementptr [^@]*ptr (@{NAME})", pointer)) else pointer

    @property
    def result_type(self) -> str:
        return str(re.findall(rf"(\S+|[\[{{<].*[\]}}>]) @{NAME}\(", self.header)[0])

    @property
    def is_inline(self) -> bool:
        """Whether its source says `inline`."""
        return any("inlinehint" in self.module.attributes[group] for group in re.findall(r" (#\d+)", self.header))

    def plain_header(self) -> str:
        """Gives the function's first line without its attributes."""
        found = re.match(rf"define (.*?)(\S+|[\[{{].*[\]}}]) (@{NAME})\((.*)", self.header)
        assert found
        kinds = [leading_type(part) for part in split(found[4]) if part != "..."]
        parameters = ", ".join(map(" ".join, zip(kinds, self.parameters, strict=True)))
        kept = "".join(word for word in ("internal ", "fastcc ") if word in found[1])
        return f"define {kept}{found[2]} {found[3]}({parameters}) {{"

    def global_arrays(self) -> dict[str, int]:
        """The global arrays and structs that it names, with their alignments."""
        named = (name for each in self for name in re.findall(f"@{NAME}", each.text))
        return {name: self.module.alignments[name] for name in named if name in self.module.alignments}

    def __iter__(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks.values() for instruction in block.instructions)

    def __str__(self) -> str:
        lines = [self.header]
        for block in self.blocks.values():
            lines += [f"{block.label[1:]}:", *(self.prologue if block is self.entry else ())]
            for instruction in block.instructions:
                text = instruction.text if instruction.replacement is None else instruction.replacement
                lines += [*instruction.before, text, *instruction.after]
        return "\n".join([*lines, "}\n"])


class Module:
    def __init__(self, text: str) -> None:
        self.functions = [Function(definition, self) for definition in DEFINITION.finditer(text)]
        self.rest = DEFINITION.sub("", text)
        """Types, globals, declarations and metadata."""
        self._nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?!DI(.*)", self.rest, re.MULTILINE))
        self._types = dict(re.findall(rf"^(%{NAME}) = type (.*)", self.rest, re.MULTILINE))
        self._sites: dict[str, int] = {}
        self._pointer_bytes = 4 if has_narrow_pointers(self.rest) else 8

    def __str__(self) -> str:
        return "\n".join([self.rest, *map(str, self.functions)])

    def append(self, text: str) -> None:
        self.rest += f"\n{text}\n"

    def declare(self, result: str, name: str, parameters: str, attributes: str = "") -> None:
        if not re.search(rf'^(?:declare|define) [^\n]*@"?{re.escape(name)}"?\(', self.rest, re.MULTILINE):
            self.append(f'declare {result} @"{name}"({parameters}) {attributes}')

    @property
    def variables(self) -> list[Variable]:
        """The variables that the source defines, and the optimiser's tables."""
        found = []
        for line in _VARIABLE.finditer(self.rest):
            name, linkage, kind, rest = line.groups()
            if not name.lstrip('"').startswith(("llvm.", "emu.")) and not linkage.startswith("extern"):
                details = rest[len(value := split(rest)[0]) :]
                # `#pragma clang section` leaves its name among the attributes.
                details += "".join(self.attributes[group] for group in re.findall(r" (#\d+)$", details))
                section = _unquoted(named[1]) if (named := re.search(r'section"?[ =]("[^"]*")', details)) else ""
                sizes = self.size_of(leading_type(value)), _alignment(details)
                found.append(Variable(name, kind == "constant", value, *sizes, line[0], linkage, section))
        return found

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The groups of attributes, by their numbers, such as `#0`."""
        return dict(re.findall(r"^attributes (#\d+) = (.*)", self.rest, re.MULTILINE))

    def update(self, variables: Iterable[Variable]) -> None:
        lines = {each.name: each.line for each in variables}
        self.rest = _VARIABLE.sub(lambda line: lines.get(line[1], line[0]), self.rest)

    def redefine(self, variable: Variable, definition: str) -> None:
        self.rest = self.rest.replace(variable.definition, f"@{variable.name} = {definition}", 1)

    def to_the_host(self, pointer: str, data_layout: str, hidden: Iterable[str]) -> None:
        """Gives its structs' pointers that type and itself that layout, and keeps those globals to itself."""
        self.rest = re.sub(r"^%.*", lambda line: with_pointer_type(line[0], pointer), self.rest, flags=re.MULTILINE)
        self.rest = f'target datalayout = "{data_layout}"\n{_DATA_LAYOUT.sub("", self.rest)}'
        for name in hidden:
            self.rest = re.sub(rf"^@{re.escape(name)} = (dso_local )?", f"@{name} = internal ", self.rest, flags=re.M)

    @cached_property
    def alignments(self) -> dict[str, int]:
        """The alignment in bytes of each global array and struct."""
        found = re.findall(rf"^(@{NAME}) = [\w ]*(?:global|constant) [\[%<{{](.*)", self.rest, re.MULTILINE)
        return {name: _alignment(rest) for name, rest in found}

    def is_constant(self, symbol: str) -> bool:
        """Whether it names a global that nothing may change."""
        return symbol[0] == "@" and bool(re.search(rf"^{re.escape(symbol)} = [\w ]*constant ", self.rest, re.MULTILINE))

    def align(self, name: str, nbytes: int, owner: str) -> None:
        """Raises a variable's alignment. It may be a local of the function `owner`, static or not."""

        def raised(line: str) -> str:
            return re.sub(r", align \d+(?!.*, align )", f", align {max(nbytes, _alignment(line))}", line)

        for function in (each for each in self.functions if each.name == owner):
            if (local := function.defs.get(f"%{name}")) and local.opcode == "alloca":
                local.replacement = raised(local.text)
                return
        for symbol in (f"{owner}.{name}", name):
            self.rest, count = re.subn(rf"^@{re.escape(symbol)} = .*", lambda m: raised(m[0]), self.rest, flags=re.M)
            if count:
                return

    def position_of(self, location: str) -> tuple[int, int]:
        """Gives the line and the column. The line is 0 where the optimiser merged several lines' instructions."""
        node = self._nodes[location]
        return int(_field(node, "line") or 0), int(_field(node, "column") or 0)

    def inlined_calls(self, location: str) -> tuple[str, ...]:
        """The locations of the calls through which it was inlined, the outermost first."""
        outer = _field(self._nodes[location], "inlinedAt")
        return (*self.inlined_calls(outer), outer) if outer else ()

    def site_of(self, location: str) -> int:
        """Gives a location's site. For inlined code, that is the innermost line which is not emu's own."""
        if location not in self._sites:
            node = self._nodes[location]
            line, outer = int(_field(node, "line") or 0), _field(node, "inlinedAt")
            path = _path(self._nodes[_field(self._nodes[_field(node, "scope")], "file")])
            around = self.site_of(outer) if outer and (not line or path.startswith(sites.PACKAGE)) else 0
            self._sites[location] = around or (line and sites.encode(path, line))
        return self._sites[location]

    def name_sites(self) -> None:
        """Lets this process decode the sites in cached code that was made from this module."""
        for node in self._nodes.values():
            if node.startswith("File("):
                sites.encode(_path(node), 0)

    def size_of(self, kind: str) -> int:
        return self._layout(kind)[0]

    def member(self, kind: str, index: int) -> tuple[str, int]:
        """The type and the offset of an array's or a struct's member."""
        kind = self._types.get(kind, kind)
        if array := re.fullmatch(r"[\[<]\d+ x (.*)[\]>]", kind):
            return array[1], index * self.size_of(array[1])
        return self._layout(kind)[2][index]

    def members(self, kind: str) -> Iterator[tuple[str, int]]:
        """Yields the type and the offset of each member of an array or a struct."""
        array = re.match(r"\[(\d+) x ", kind)
        return (self.member(kind, i) for i in range(int(array[1]))) if array else iter(self._layout(kind)[2])

    def longest_padding(self) -> int:
        """Gives the bytes of the longest padding in any of its structs."""
        gaps = [0]
        for kind in (name for name, body in self._types.items() if body != "opaque"):
            nbytes, _, members = self._layout(kind)
            ends = [0, *(offset + self.size_of(member) for member, offset in members)]
            gaps += [start - end for end, start in zip(ends, [*(at for _, at in members), nbytes], strict=True)]
        return max(gaps)

    def is_struct(self, kind: str) -> bool:
        return self._types.get(kind, kind).startswith(("{", "<{"))

    def _layout(self, kind: str) -> tuple[int, int, list[tuple[str, int]]]:
        """Size, alignment, and a struct's members."""
        kind = self._types.get(kind, kind)
        if bits := re.fullmatch(r"<(\d+) x i1>", kind):  # a vector of bits is packed
            return self._layout(f"i{bits[1]}")
        if array := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
            size, alignment, _ = self._layout(array[2])
            return int(array[1]) * size, alignment, []
        if not self.is_struct(kind):
            size = _SIZES.get(kind) or (-(-int(kind[1:]) // 8) if kind[1:].isdigit() else 1)
            size = self._pointer_bytes if kind == "ptr" else size
            return size, size, []
        size, most, members = 0, 1, []
        for member in split(kind.partition("{")[2]):
            nbytes, alignment, _ = self._layout(member)
            alignment = 1 if kind[0] == "<" else alignment
            members.append((member, size := size + -size % alignment))
            size, most = size + nbytes, max(most, alignment)
        return size + -size % most, most, members


def restricted_variables(text: str) -> dict[str, set[str]]:
    """Gives the `alloca`s of each function's `restrict` variables. The IR must have full debug information."""
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?!DI(.*)", text, re.MULTILINE))

    def is_restricted(variable: str) -> bool:
        kind = nodes.get(_field(nodes[variable], "type"), "")
        while _field(kind, "tag") in ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_typedef"):
            kind = nodes.get(_field(kind, "baseType"), "")
        return _field(kind, "tag") == "DW_TAG_restrict_type"

    found = {}
    for definition in DEFINITION.finditer(text):
        declared = re.findall(rf"#dbg_declare\(ptr (%{NAME}), (!\d+)", definition[4])
        found[definition[2].strip('"')] = {name for name, variable in declared if is_restricted(variable)}
    return found


def undefined_in(text: str) -> list[str]:
    """The functions and variables that a module only declares."""
    found = re.findall(rf"^@({NAME}) = extern(?:al|_weak) |^declare [^@\n]*@({NAME})\(", text, re.MULTILINE)
    return [variable or function for variable, function in found]


def exported_by(text: str) -> list[str]:
    """The functions and variables that a module defines for others."""
    found = re.findall(r"^define (?!internal)[^@\n]*@(\w+)\(|^@(\w+) = (?!internal|private|extern)", text, re.MULTILINE)
    return [function or variable for function, variable in found]


def linked_on_demand(text: str) -> str:
    """The linker then takes a weak definition only if it is used."""
    return re.sub(r"^(define |@\w+ = )weak ", r"\1linkonce ", text, flags=re.MULTILINE)


def made_internal(text: str) -> str:
    """Hides the weak functions, which need not be seen from outside once all is linked."""
    return re.sub(r"^define (?:linkonce|weak) (?:dso_local )?", "define internal ", text, flags=re.MULTILINE)


def with_addresses(text: str, addresses: Mapping[str, int]) -> str:
    """Gives those addresses to variables that a module only declares."""
    text = _VARIABLE.sub(lambda line: "" if line[1] in addresses else line[0], text)
    return with_symbols(text, {name: f"inttoptr (i32 {address} to ptr)" for name, address in addresses.items()})


def has_narrow_pointers(text: str) -> bool:
    """Whether a module's pointers have 32 bits."""
    return bool((layout := _DATA_LAYOUT.search(text)) and "-p:32:32" in layout[0])


def symbols_in(text: str) -> list[str]:
    """The variables that it names, and the functions whose addresses it takes."""
    return list(filter(None, _SYMBOL.findall(text)))


def with_symbols(text: str, constants: Mapping[str, str]) -> str:
    """Replaces each symbol that has a constant with that constant."""
    return _SYMBOL.sub(lambda symbol: constants.get(symbol[1], symbol[0]), text)


def with_pointer_type(text: str, pointer: str) -> str:
    plain = rf"{_STRING}|[%@]{NAME}|\b(ptr)\b(?! addrspace)"
    return re.sub(plain, lambda found: pointer if found[1] else found[0], text)


def without_metadata(text: str) -> str:
    return re.sub(r", ![\w.]+ !\d+", "", text)


def _alignment(text: str) -> int:
    return int(found[-1]) if (found := re.findall(r", align (\d+)", text)) else 1


def _field(node: str, name: str) -> str:
    return match[1] if (match := re.search(rf'\b{name}: ("[^"]*"|[^,)]+)', node)) else ""


def _path(file: str) -> str:
    return os.path.join(*(_unquoted(_field(file, name)) for name in ("directory", "filename")))


def _unquoted(text: str) -> str:
    return os.fsdecode(
        re.sub(rb"\\(\\|\w\w)", lambda m: bytes.fromhex(m[1].decode().replace("\\", "5c")), text[1:-1].encode())
    )


def constant_address(value: str) -> tuple[str, int] | None:
    """Parses a constant pointer that is more than a name into its base, which may be empty, and its offset."""
    if found := re.fullmatch(r"getelementptr [\w ]*\(i8, ptr (.+), i\d+ (-?\d+)\)", value):
        return found[1], int(found[2])
    if found := re.fullmatch(r"inttoptr \(i\d+ (-?\d+) to ptr\)", value):
        return "", int(found[1])
    return None


def integer(value: str) -> int | None:
    """The value of an integer constant."""
    return int(value) if value.lstrip("-").isdigit() else None
