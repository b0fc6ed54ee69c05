"""Reads a linker command file: the regions of memory, and which sections go where."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from emu.ckernels.toolchain.listing import lines_of
from emu.errors import EmuError
from emu.log.sites import Site

if TYPE_CHECKING:
    from lark import Lark


_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
_OPERATORS |= {"&": operator.and_, "|": operator.or_, "<<": lambda a, b: a << min(b, 64), ">>": operator.rshift}


class Region(NamedTuple):
    name: str
    addresses: range
    site: Site | None = None


@dataclass(eq=False)
class Inputs:
    """The variables of one section in some object files. Both are patterns, as a shell's are."""

    files: str
    section: str


class Gap(NamedTuple):
    nbytes: int = 0
    alignment: int = 1


class Label(NamedTuple):
    """A symbol that stands for the address which a section has reached."""

    symbol: str


@dataclass(eq=False)
class Output:
    """An output section, or a GROUP of them."""

    name: str
    site: Site | None = None
    contents: list[Inputs | Gap | Label | Output] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)
    """It goes to the first of these that has room."""
    address: int | None = None
    alignment: int = 1
    is_high: bool = False
    may_split: bool = False
    marks: dict[str, str] = field(default_factory=dict)
    """By symbol, whether that is its `start`, its `end` or its `size`."""


@dataclass
class CommandFile:
    regions: dict[str, Region] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    """Those of `stack` and `heap`, if it gives them."""
    symbols: dict[str, int] = field(default_factory=dict)


@cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(Path(__file__).with_suffix(".lark").read_text(), parser="lalr", propagate_positions=True)


@lru_cache(maxsize=16)
def parsed(text: bytes) -> CommandFile:
    """`text` has been through the preprocessor, and may hold several files."""
    return _Reader(text).file if text else CommandFile()


class _Reader:
    def __init__(self, text: bytes) -> None:
        from lark import UnexpectedInput

        self.file, self._sites = CommandFile(), [site for site, _ in lines_of(text)]
        try:
            self._read(_parser().parse(text.decode("latin-1")))
        except UnexpectedInput as error:
            ends_early = getattr(error, "token", None) == ""
            fault = "ends too early. Close its last brace" if ends_early else "cannot be read here. Check its syntax"
            raise EmuError(f"The linker command file {fault}.\n  {self._site(error.line).quote()}") from None
        except RecursionError:
            raise EmuError("The linker command file nests too deeply. Simplify it.") from None
        for output in self.file.outputs:
            if unknown := next((name for name in output.regions if name not in self.file.regions), None):
                known = ", ".join(self.file.regions) or "none"
                raise refusal(
                    f"{output.name} goes to {unknown}, but MEMORY has no such region. It has: {known}.", output
                )

    def _site(self, line: int) -> Site:
        return next(filter(None, reversed(self._sites[:line])))

    def _read(self, tree: Any) -> None:
        for statement in tree.children:
            if statement.data in ("memory", "sections"):
                self._read(statement)
            elif statement.data == "region":
                self._add_region(statement)
            elif statement.data == "output":
                self.file.outputs.append(self._output(statement))
            elif statement.data == "size_option":
                option, value = statement.children
                self.file.sizes["stack" if "stack" in option.lower() else "heap"] = self._value(value)
            else:
                self._assign(statement)

    def _add_region(self, tree: Any) -> None:
        name, *extents = tree.children
        given = {key[0].lower(): self._value(value) for key, value in (each.children for each in extents)}
        if not given.keys() >= {"o", "l"}:
            raise self._refusal(f"The region {name} needs both an origin and a length.", name)
        if name in self.file.regions:
            raise self._refusal(f"MEMORY names {name} twice. Give one command file that has it.", name)
        addresses = range(given["o"], given["o"] + given["l"])
        self.file.regions[str(name)] = Region(str(name), addresses, self._site(name.line))

    def _output(self, tree: Any) -> Output:
        name, *properties = tree.children
        output = Output(name.strip('"'), self._site(name.line))
        has_run_address = False
        for each in properties:
            kind = _kind(each)
            if kind == "allocation" and not has_run_address:  # a variable is used at its run address
                has_run_address = each.children[0].lower() == "run"
                self._allocate(output, each.children)
            elif kind == "alignment":
                output.alignment = max(self._value(each.children[0]), 1)
            elif kind == "mark":
                output.marks |= _marks([each])
            elif kind == "HIGH":
                output.is_high = True
            elif kind == "output":
                output.contents.append(self._output(each))
            elif kind == "inputs":
                output.contents += [part for item in each.children for part in self._contents(item)]
        if name.type == "SECTION":
            output.contents.append(Inputs("*", output.name))
        return output

    def _allocate(self, output: Output, words: list[Any]) -> None:
        output.may_split = ">>" in words
        output.regions = [str(word) for word in words if _kind(word) == "NAME"]
        output.address = None if output.regions else self._value(words[-1].children[0])

    def _contents(self, item: Any) -> list[Inputs | Gap | Label | Output]:
        if item.data == "input":
            files, *sections = (word.strip('"') for word in item.children if isinstance(word, str))
            inputs = [Inputs(files, section) for section in sections or ["*"]]
            return [Output(files, contents=[*inputs], marks=_marks(item.find_data("mark")))]
        symbol, how, value = item.children
        if symbol != ".":
            self._assign(item)
            return [Label(str(symbol))] if value == "." else []
        if how == "+=":
            return [Gap(self._value(value))]
        if _kind(value) == "call" and value.children[0].lower() == "align":
            return [Gap(alignment=max(self._value(value.children[1]), 1))]
        raise self._refusal("Only `. += BYTES` and `. = align(BYTES)` can move a section's address.", symbol)

    def _assign(self, tree: Any) -> None:
        """A symbol whose value depends on the code's addresses stays undefined, which matters only if C uses it."""
        symbol, how, value = tree.children
        if how == "=":
            with contextlib.suppress(EmuError):
                self.file.symbols[str(symbol)] = self._value(value)

    def _value(self, node: Any) -> int:
        if not 0 <= (value := self._evaluated(node)) <= 2**32:
            raise self._refusal("A number here is negative, or too large for 32 bits.", node)
        return value

    def _evaluated(self, node: Any) -> int:
        if _kind(node) == "NUMBER":
            return _number(node)
        if _kind(node) == "NAME":
            if node in self.file.symbols:
                return self.file.symbols[node]
            raise self._refusal(f"{node} has no value here. Define it with #define or -D.", node)
        if node.data == "binary":
            left, sign, right = node.children
            try:
                return int(_OPERATORS[sign](self._evaluated(left), self._evaluated(right)))
            except (ZeroDivisionError, ValueError):
                raise self._refusal("This divides by zero, or shifts by a negative count.", sign) from None
        function, name = node.children
        if not (region := self.file.regions.get(name)) or function.lower() == "align":
            raise self._refusal(f"{function}() needs a region that MEMORY has named before it.", function)
        start, stop = region.addresses.start, region.addresses.stop
        return {"start": start, "end": stop, "size": stop - start}[function.lower()]

    def _refusal(self, message: str, node: Any) -> EmuError:
        line = getattr(node, "meta", node).line
        return EmuError(f"{message}\n  {self._site(line).quote()}")


def refusal(message: str, about: Output | Region) -> EmuError:
    return EmuError(f"{message}\n  {about.site.quote()}" if about.site else message)


def _kind(node: Any) -> str:
    """The name of its rule or its terminal in the grammar."""
    return node.data if hasattr(node, "data") else node.type


def _marks(trees: Iterable[Any]) -> dict[str, str]:
    return {str(symbol): word.lower().rpartition("_")[2] for word, symbol in (tree.children for tree in trees)}


def _number(text: str) -> int:
    digits = text.lower().rstrip("ul")[:40]
    if digits.startswith("0x") or digits.endswith("h"):
        return int(digits.removesuffix("h"), 16)
    is_octal = digits.startswith("0") and max(digits) < "8"
    return int(digits, 8 if is_octal else 10)
