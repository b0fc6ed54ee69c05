"""An operator's model: its inputs' domains, constants and links, and its outputs' rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import emu.cases.schema as schema
from emu.cases.labels import Domain
from emu.cases.schema import checked
from emu.errors import EmuError
from emu.files.text import read_json
from emu.operators.origins import installed

_Part = TypeVar("_Part", schema.Input, schema.Output)


@dataclass
class Model:
    op_name: str | None = None
    domains: dict[str, Domain] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)
    leaders: dict[str, str] = field(default_factory=dict)
    """For an input that follows another's shape: the input at the head of that chain."""
    same_as: dict[str, str] = field(default_factory=dict)
    """For an output: the input whose shape it has."""
    fixed: set[str] = field(default_factory=set)
    """Outputs whose shapes never change. One that is neither here nor in `same_as` is derived."""


def installed_name(op_name: str | None) -> str | None:
    """Returns the installed operator that a model names, as `OneHot` names one_hot. It never names a file to run."""
    if not op_name:  # listing the operators would import the library
        return None
    names = {name.replace("_", "").lower(): name for name in installed()}
    return names.get(op_name.replace("_", "").lower())


def read_model(path: Path) -> Model:
    document = read_json(path)
    model = Model(checked(schema.ModelFile, document, str(path)).op_name)
    links: dict[str, str | None] = {}
    for given, source, _ in _parts(schema.Input, document["inputs"], f"{path}, input"):
        shape = source.shape or schema.InputShape()
        links[source.name] = shape.sync_with
        if source.value_domain:
            model.domains[source.name] = given["value_domain"]
        constraints = shape.constraints if isinstance(shape.constraints, list) else [shape.constraints]
        if any(isinstance(text, str) and "ValueDepend" in text for text in constraints):
            model.constants.add(source.name)
    model.leaders = {name: _leader(name, links, path) for name, link in links.items() if link is not None}

    for _, output, where in _parts(schema.Output, document["outputs"], f"{path}, output"):
        rule = output.shape or schema.OutputShape()
        kind, _, name = (word.strip() for word in (rule.rule or "derived").partition(":"))
        if kind == "same_as_input":
            if (followed := name or rule.input) not in links:
                found = f"names {followed!r}, which is no input" if followed else "is missing"
                raise EmuError(f"{where}: shape.{'rule' if name else 'input'} {found}. Name one of {', '.join(links)}.")
            model.same_as[output.name] = followed
        elif kind == "fixed":
            model.fixed.add(output.name)
        elif kind != "derived":
            raise EmuError(f"{where}: shape.rule is {rule.rule!r}. Use same_as_input, derived or fixed.")
    return model


def _parts(kind: type[_Part], entries: list[Any], side: str) -> Iterator[tuple[Any, _Part, str]]:
    """Each input or output as given and as checked, and where it is."""
    names = set()
    for index, given in enumerate(entries):
        where = f"{side} {given['name']}" if isinstance(given, dict) and "name" in given else f"{side}s[{index}]"
        part = checked(kind, given, where)
        if part.name in names:
            raise EmuError(f"{where}: name is a duplicate. Give each its own.")
        names.add(part.name)
        yield given, part, where


def _leader(name: str, links: dict[str, str | None], path: Path) -> str:
    chain = [name]
    while (link := links[chain[-1]]) is not None:
        where = f"{path}, input {chain[-1]}: shape.sync_with"
        if link not in links:
            raise EmuError(f"{where} names {link!r}, which is no input. Name one of {', '.join(links)}.")
        if link in chain:
            raise EmuError(f"{where} is cyclic: {' -> '.join([*chain, link])}. Remove one of these links.")
        chain.append(link)
    return chain[-1]
