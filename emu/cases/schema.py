"""What the files must hold. They are only checked against it: keys that it does not name pass through."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from emu.cases.labels import DOMAIN_TYPES, LABELS, NORMAL, bounds
from emu.errors import EmuError


class Object(BaseModel):
    model_config = ConfigDict(strict=True)


class Domain(Object):
    type: Literal[DOMAIN_TYPES]  # type: ignore[valid-type]
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _holds_a_value(self) -> Self:
        low, high = bounds(vars(self))
        if not low <= high:
            raise ValueError("Its min must be a number no greater than its max")
        return self


class TensorSchema(Object):
    shape: list[Annotated[int, Field(ge=0)]]
    dtype: str
    domain: Domain | None = Field(None, alias="_value_domain")


class LabelledTensor(TensorSchema):
    label: Literal[(NORMAL, *LABELS)] = Field(NORMAL, alias="_data_range")  # type: ignore[valid-type]


class _Tensors(Object):
    inputs: dict[str, Any]
    outputs: dict[str, Any]


class Case(Object):
    id: str = Field(min_length=1)
    params: dict[str, Any]
    tensors: _Tensors


class SuiteFile(Object):
    cases: list[Any]


class ModelFile(Object):
    op_name: str | None = None
    inputs: list[Any]
    outputs: list[Any]


class InputShape(Object):
    sync_with: str | None = None
    constraints: Any = None


class Input(Object):
    name: str
    param_type: Literal["REQUIRED", "OPTIONAL", "DYNAMIC"] | None = None
    shape: InputShape | None = None
    value_domain: Domain | None = None


class OutputShape(Object):
    rule: str | None = None
    input: str | None = None


class Output(Object):
    name: str
    shape: OutputShape | None = None


_Checked = TypeVar("_Checked", bound=Object)


def checked(schema: type[_Checked], value: Any, where: str, field: str = "") -> _Checked:
    """`where` names the file and the case, and `field` the path to `value` in it."""
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    field = (field + steps).removeprefix(".") or "it"
    if problem["type"] == "missing":
        raise EmuError(f"{where}: {field} is missing. Add it.")
    found = json.dumps(problem["input"], ensure_ascii=False)
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "It must")
    if problem["type"] in ("model_type", "dict_type"):
        rule = "It must be an object"
    raise EmuError(f"{where}: {field} is {found[:80]}{'...' if len(found) > 80 else ''}. {rule}.")
