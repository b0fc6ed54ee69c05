"""Runs a suite on the emulator."""

from __future__ import annotations

import inspect
import os
import random
import shlex
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

from emu.cases.baseline import Baseline
from emu.cases.declared import unused_params
from emu.cases.judging import MaskedCase, SuiteSetup, crashed_case, running_mask, try_case
from emu.cases.layout import LOW_FILE, MODEL_FILE
from emu.cases.model import installed_name, read_model
from emu.cases.reading import read_suite
from emu.cases.results import Outcome, Results
from emu.cases.schema import LabelledTensor
from emu.chips import Chip
from emu.chips.masks import resolve
from emu.errors import EmuError
from emu.explore.executor import InProcess, run_all
from emu.files.streams import StrPath, usable_path
from emu.operators.declare import Operator
from emu.operators.hooks import Case
from emu.operators.registry import find_operator
from emu.runtime.device import Device
from emu.values.units import whole
from emu.values.version import __version__


def run(
    file: StrPath,
    op: str | Operator,
    chip: StrPath | Chip | None = None,
    *,
    masks: Iterable[int | None] = (None,),
    check: bool = False,
    strict: bool = False,
    ids: Iterable[str] = (),
    sample: int | None = None,
    seed: int = 0,
    baseline: StrPath | None = None,
    max_slowdown: str | float | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Runs each case on each mask, and compares its result with the operator's reference.

    `ids` keeps only those cases, and `sample` that many, picked by `seed`. `max_slowdown` is a share, or text such as
    `"2%"`. `progress` is told how many runs are done, and of how many.
    """
    file, operator, device = Path(usable_path(file)), find_operator(op), Device(chip, poison=True)
    if file.is_dir():
        raise EmuError(f"{file} is a folder. Name a file in it, such as {file / LOW_FILE}.")
    if baseline is None and max_slowdown is not None:
        raise EmuError("--max-slowdown needs something to compare with. Give an earlier --json result as --baseline.")
    earlier = None if baseline is None else Baseline(baseline, max_slowdown or 0)
    masks = list(masks)
    warnings = [warning for mask in masks for warning in resolve(device.chip, mask)[1]]
    cases = _chosen(file, [ids] if isinstance(ids, str) else list(ids), sample, seed)
    unused = {key for case in cases for key, meant in unused_params(operator, case).items() if not meant}
    if unused:
        warnings.append(
            f"{operator.name} does not use params.{', params.'.join(sorted(unused))}. "
            "Check the spelling, or start a key that is only a remark with _."
        )
    model_file = file.parent / MODEL_FILE
    setup = SuiteSetup(operator, device, read_model(model_file).constants if model_file.exists() else None, check)

    distinct: dict[tuple[str, int | None], MaskedCase] = {}
    for masked in ((case, mask) for case in cases for mask in masks):
        distinct.setdefault((masked[0]["id"], running_mask(device.chip, masked)), masked)
    if earlier:
        earlier.require_any(set(distinct))
    runs = list(distinct.values())

    command = ["emu", "cases", "run", str(file), "--op", _spelling(op)]
    if check:
        command.append("--check")
    if chip is not None:
        command += ["--chip", chip.name if isinstance(chip, Chip) else os.fspath(chip)]
    done: dict[int, Outcome] = {}
    tell = progress or (lambda count, total: None)
    tell(0, len(runs))
    crashed = partial(crashed_case, device.chip)
    for position, outcome in run_all(executor or InProcess(), try_case, setup, runs, crashed):
        done[position] = _with_command(earlier.judge(outcome) if earlier else outcome, command, runs[position][1])
        tell(len(done), len(runs))

    outcomes = [done[position] for position in range(len(runs))]
    if earlier:
        warnings += earlier.warnings(operator.name, device.chip, outcomes)
    return Results(
        str(file), operator.name, device.chip.name, device.chip.digest, __version__, strict, warnings, outcomes
    )


def _chosen(file: Path, ids: list[str], sample: int | None, seed: int) -> list[Case]:
    cases = read_suite(file, LabelledTensor)["cases"]
    if wanted := set(ids):
        cases = [case for case in cases if case["id"] in wanted]
        if unknown := wanted - {case["id"] for case in cases}:
            raise EmuError(f"{file} has no case {min(unknown)}. Give a whole id, as the file has it.")
    if sample is None:
        return cases
    if whole(sample, "sample") < 1:
        raise EmuError(f"sample is {sample}. Ask for 1 case or more.")
    indices = random.Random(whole(seed, "seed")).sample(range(len(cases)), min(sample, len(cases)))
    return [cases[index] for index in sorted(indices)]


def _spelling(op: str | Operator) -> str:
    """Returns the text that names this operator after `--op`."""
    if isinstance(op, str):
        return op
    name = installed_name(op.name)
    return name if name and find_operator(name) is op else f"{inspect.getfile(op.function)}:{op.name}"


def _with_command(outcome: Outcome, command: list[str], mask: int | None) -> Outcome:
    if outcome.status == "passed" and not outcome.slower:
        return outcome
    flags = ["--case", outcome.id] + ([] if mask is None else ["--mask", hex(mask)])
    return replace(outcome, command=shlex.join(command + flags))
