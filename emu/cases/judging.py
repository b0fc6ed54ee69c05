"""Runs one case and judges it. This is the part that an executor's workers do."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from emu.cases.calls import CaseCall, case_mask
from emu.cases.declared import require_spelling, undeclared_output
from emu.cases.labels import NORMAL
from emu.cases.layout import inputs_of, members
from emu.cases.results import Outcome
from emu.chips import Chip, masks
from emu.errors import EmuError, KernelFault, Unsupported
from emu.operators.declare import Operator
from emu.operators.hooks import Case
from emu.runtime.device import Device

MaskedCase = tuple[Case, int | None]
"""A case, and the mask that was asked for."""


@dataclass(frozen=True)
class SuiteSetup:
    """What all of a suite's cases share."""

    operator: Operator
    device: Device
    constants: Collection[str] | None
    check: bool


def running_mask(chip: Chip, masked: MaskedCase) -> int | None:
    """The mask after defaults and clipping. None if the case's own is bad, for which it will fail."""
    try:
        return masks.resolve(chip, case_mask(*masked), masked[0]["params"].get("memory") or "shared")[0]
    except EmuError:
        return None


def try_case(setup: SuiteSetup, masked: MaskedCase) -> Outcome:
    """Nothing that the case or the operator does wrong gets out of here: one failure must not stop the rest."""
    operator, chip, case = setup.operator, setup.device.chip, masked[0]
    outcome = _outcome_of(chip, masked)
    culprit = ""
    try:
        require_spelling(operator, case)
        call = CaseCall(operator, case, setup.constants)
        call.require_room(chip)
        arguments = call.make_inputs() | call.parameters
        options = {"core_mask": case_mask(*masked), "memory": call.memory, "tiling": call.tiling, "check": setup.check}
        run = operator(setup.device, **arguments, **options)
        culprit = "the reference: "
        difference = operator.judge(chip, **arguments)(run.output)
    except Unsupported as error:
        return outcome("unsupported", reason=str(error))
    except Exception as error:
        return outcome("failed", reason=culprit + _describe(error))
    report, difference = run.report, difference or undeclared_output(operator, case, run.output)
    return outcome(
        "failed" if difference else "passed",
        reason=difference,
        cycles=report.cycles,
        seconds=report.seconds,
        ddr_bytes=report.ddr_read_bytes + report.ddr_write_bytes,
        bandwidth_gbps=report.bandwidth_gbps,
    )


def crashed_case(chip: Chip, masked: MaskedCase, why: str) -> Outcome:
    return _outcome_of(chip, masked)("failed", reason=why)


def _outcome_of(chip: Chip, masked: MaskedCase) -> partial[Outcome]:
    case = masked[0]
    group = str(case["params"].get("_group", ""))
    return partial(Outcome, case["id"], group, _label(case), core_mask=running_mask(chip, masked))


def _label(case: Case) -> str:
    labels = {tensor.get("_data_range", NORMAL) for entry in inputs_of(case).values() for tensor in members(entry)}
    return "+".join(sorted(labels - {NORMAL})) or NORMAL


def _describe(error: Exception) -> str:
    if isinstance(error, KernelFault):
        return f"fault ({error.kind}): {error}"
    return f"refused: {error}" if isinstance(error, EmuError) else f"{type(error).__name__}: {error}"
