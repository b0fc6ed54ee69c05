"""Turns Numba's report on a kernel that does not compile into the user's line and one cause."""

from __future__ import annotations

import re
import traceback
from typing import Any

from emu.core import METHODS, plugin_primitives
from emu.core.tensor import OPAQUE
from emu.errors import EmuError
from emu.log.sites import Site

_NO_HALF_ARITHMETIC = (
    "Plain arithmetic and assignment of numbers do not work on fp16 buffers. "
    "Use the core's vector primitives, such as core.add and core.fill, or core.copy to an fp32 buffer."
)
_NO_HALF_CONSTANTS = "A kernel cannot use an fp16 global or closure variable. Make it fp32, or pass it as an argument."
_NOISE = re.compile(r"Failed in |During: |Internal error at |Enable logging|- Resolution failure|$")


def diagnose(function: Any, files: set[str], error: Exception) -> EmuError:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    code = function.__code__
    places = [Site(file, int(line)) for file, line in re.findall(r'File "(.+?)", line (\d+)', text)]
    places += [Site(file, int(line)) for file, line in re.findall(r"Raised from (.+) \((\d+)\)", text)]
    # Some of Numba's errors name neither line nor types, but the frames that were typing the statement hold both.
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
    holders = [frame.get("self") for frame in frames]
    text += "".join(f"\nDuring: {frame.get('fnty')} {frame['pos_args']}" for frame in frames if "pos_args" in frame)
    locations: list[Any] = [
        vars(holder).get("loc") for holder in (error, *reversed(holders)) if hasattr(holder, "__dict__")
    ]
    places += [Site(loc.filename, loc.line or 0) for loc in locations if hasattr(loc, "filename")]
    site = _first_own(places, files) or Site(code.co_filename, code.co_firstlineno)
    refusal = EmuError(f"{site.quote()}\nThe kernel {function.__name__} does not compile. {_cause(text)}")
    refusal.__context__ = error
    return refusal


def _first_own(places: list[Site], files: set[str]) -> Site | None:
    """Numba lists the innermost place first, and shortens paths to relative ones."""
    for place in places:
        tail = re.sub(r"^(\.\.[/\\])+", "", place.file)
        if file := next((file for file in sorted(files) if file.endswith(tail)), None):
            return Site(file, place.line)
    return None


def _cause(text: str) -> str:
    if misuse := re.search(r"<<emu (.*?)>>", text):
        return misuse[1]
    if re.search(r"(getitem|setitem|getiter)\(Tensor\[|Invalid use of getiter with parameters \(Tensor\[", text):
        return OPAQUE
    if unknown := re.search(r"Unknown attribute '(\w+)' of type (Core|Tensor)", text):
        if unknown[2] == "Tensor":
            return f"A tensor has no {unknown[1]}, only shape, ndim, size, itemsize and dtype. {OPAQUE}"
        methods = ", ".join((*METHODS, *plugin_primitives.NAMES))
        return f"The core has no {unknown[1]}. It has id, rank, group_size, {methods}."
    if re.search(r">>> (?:i?matmul|dot)\(array\((?:u?int|bool)|(?:np\.dot\(\)|'@') only supported on float", text):
        return "`@` and np.dot take only float and complex buffers. Write a product of integers as loops."
    if re.search(r"(?<!np\.)(?<!class\()\bfloat16\b(?!\])", text) and "fp16_bits" not in text and "Tensor[" not in text:
        return _NO_HALF_CONSTANTS
    # Numba also says this of each overload that it passes over, so it counts only where no other is left.
    call = re.search(r">>> (.*)", text)
    arguments = re.search(r"missing a required argument: '\w+'|too many positional arguments", text)
    if arguments and (not call or "Core" in call[1] or "emu" in text.partition(">>>")[0]):
        return f"A call has the wrong arguments: {arguments[0]}."
    if call and "Tensor[" in call[1]:
        return f"Nothing implements {call[1]}. {OPAQUE}"
    if "fp16_bits" in text and not re.search("Untyped global|NameError", text):
        return _NO_HALF_ARITHMETIC
    if unpacked := re.search(r"wrong tuple length.*expected (\d+), got (\d+)", text):
        return f"It unpacks {unpacked[2]} values into {unpacked[1]} names. core.blocks gives a step, then each operand."
    if name := re.search(r"Untyped global name '(\w+)'", text):
        return f"A kernel cannot use the global {name[1]}. Decorate a helper with @emu.kernel; pass data as arguments."
    if call:
        return f"Nothing implements {call[1]}."
    return next((line.strip() for line in text.splitlines() if not _NOISE.match(line.strip())), "")
