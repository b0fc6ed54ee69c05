"""A plan: how each layer of a model runs on a chip, and where each tensor lies. It is a stored format."""

from __future__ import annotations

import json
import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from emu.errors import EmuError
from emu.files.output import write_text
from emu.files.text import read_json
from emu.runtime.stages import Setting
from emu.runtime.tiling import Tiling
from emu.values.display import printable

VERSION = 1

Shapes = list[list[int]]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())


class Identity(_Record):
    name: str
    digest: str
    """Of a chip's figures; or of a model's graph, without the values of its weights."""


class PlanOptions(_Record):
    """The keywords of `run_model` that the plan was made with."""

    core_mask: int | None
    memory: str
    dtype: str | None
    smc: bool
    output_region: str | None
    pad_weights: bool
    no_fuse: list[str]
    host_fallback: bool


class LayerPlan(_Record):
    name: str
    node: str
    fused: list[str]
    kernel: str | None
    """The operator that runs it. None on the host, and where it has nothing to do."""
    on_host: bool
    inputs: list[str]
    outputs: list[str]
    input_shapes: Shapes
    output_shapes: Shapes
    parameters: dict[str, Any]
    core_mask: int
    tiling: dict[Literal["tile_bytes", "schedule", "buffers", "algorithm"], int | str | None] | None
    knobs: dict[str, Any]
    tuned: bool
    """Whether its search has been made."""
    cycles: int | None
    default_cycles: int

    def setting(self) -> Setting | None:
        if self.kernel is None:
            return None
        try:
            return Setting(self.kernel, Tiling(**self.tiling or {}), self.core_mask, self.knobs)  # type: ignore[arg-type]
        except EmuError as error:
            raise EmuError(f"The plan's layer {printable(self.name)}: {error}") from None


class TensorPlan(_Record):
    name: str
    role: Literal["weight", "input", "intermediate", "output"]
    dtype: str
    shape: list[int]
    region: str
    address: int
    size_bytes: int
    """Without any gaps."""
    lifetime: tuple[int, int]
    """The first and the last layer, by index, during which its memory is taken."""
    piece_bytes: int | None = None
    gap_bytes: int | None = None
    """If set, so many bytes are left unused after each `piece_bytes` of the tensor."""


class Plan(_Record):
    """What `emu.tune_model` returns, and `emu.run_model` takes as `plan=`."""

    version: int
    emu_version: str
    model: Identity
    chip: Identity
    inputs: dict[str, dict[str, Any]]
    operators: list[str]
    """The user's own, which must be given again."""
    options: PlanOptions
    complete: bool
    """False if the tuning was interrupted. The layers that are not `tuned` then have their defaults."""
    cycles: int | None
    """None in a plan that was saved while its tuning went on."""
    default_cycles: int
    layers: list[LayerPlan]
    tensors: list[TensorPlan]

    def __repr__(self) -> str:
        cycles = "" if self.cycles is None else f", {self.cycles:,} cycles for {self.default_cycles:,}"
        return f"<Plan of {printable(self.model.name)} on {self.chip.name}: {len(self.layers)} layers{cycles}>"

    __str__ = __repr__

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Each layer and each tensor has one line."""

        def text(value: Any) -> str:
            if isinstance(value, list) and value and isinstance(value[0], dict):
                return "[\n" + ",\n".join(f"    {text(each)}" for each in value) + "\n  ]"
            return json.dumps(value, ensure_ascii=False)

        members = (f'  "{key}": {text(value)}' for key, value in self.to_dict().items())
        write_text(path, "{\n" + ",\n".join(members) + "\n}\n")

    @classmethod
    def load(cls, source: Any) -> Plan:
        """From a file's path, or from what `to_dict` gave."""
        if isinstance(source, Plan):
            return source
        if not isinstance(source, str | os.PathLike | dict):
            raise EmuError(f"The plan is a {type(source).__name__}. Give its file's path, or what tune_model returned.")
        name, data = ("The plan", source) if isinstance(source, dict) else (os.fspath(source), read_json(source))
        if not isinstance(data, dict) or not {"version", "layers"} <= data.keys():
            raise EmuError(f"{name} is no plan. Make one with emu model --tune FILE.")
        if data["version"] != VERSION:
            raise EmuError(
                f"{name} is a plan of version {data['version']!r}, and this emu reads version {VERSION}. "
                "Upgrade emu, or tune the model again."
            )
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = printable(".".join(map(str, first["loc"])))
            raise EmuError(f"{name} is damaged at {where}: {first['msg']}. Correct it, or tune again.") from None
