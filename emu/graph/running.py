"""`emu.run_model`"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from emu.graph.deployment import Deployment, Request
from emu.graph.execution import Progress
from emu.runtime.device import Device
from emu.runtime.run import Run
from emu.runtime.tiling import Tiling


def run_model(
    device: Device,
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    core_mask: int | None = None,
    memory: str = "shared",
    check: bool = False,
    background_gbps: float = 0.0,
    tiling: Tiling | None = None,
    output_region: str | None = None,
    dtype: Any = None,
    operators: Any = (),
    smc: bool = True,
    fold_norms: bool = True,
    fold_activations: bool = True,
    no_fuse: str | Collection[str] = (),
    pad_weights: bool = True,
    host_fallback: bool = False,
    plan: Any = None,
    progress: Progress | None = None,
) -> Run:
    """Runs an ONNX model, a path or a ModelProto, as the stages of one job. `run.output` has its outputs by name.

    `tiling` is for every layer, and `dtype` for all floats. `operators` serve nodes ahead of the installed ones, and
    with `host_fallback` the host runs those that nothing serves. `no_fuse` names fusions to switch off. `plan` is what
    `tune_model` returned, or its file. With `check`, the first layer that differs from its reference raises.
    `progress` is told what is going on, how many are done, and of how many.
    """
    request = Request(
        device,
        core_mask=core_mask,
        memory=memory,
        check=check,
        background_gbps=background_gbps,
        tiling=tiling,
        output_region=output_region,
        dtype=dtype,
        operators=operators,
        smc=smc,
        fold_norms=fold_norms,
        fold_activations=fold_activations,
        no_fuse=no_fuse,
        pad_weights=pad_weights,
        host_fallback=host_fallback,
        progress=progress,
    )
    if plan is None:
        return Deployment.of(request, model, inputs).run()

    from emu.graph import planning  # it needs pydantic, which takes long to import
    from emu.graph.plan import Plan

    plan = Plan.load(plan)
    deployment = planning.following(plan, Deployment.of(planning.with_options_of(plan, request), model, inputs))
    run = deployment.run(recorder := planning.Recorder(deployment))
    run.report.warnings += planning.warnings_about(plan, run, recorder.tensors())
    return run
