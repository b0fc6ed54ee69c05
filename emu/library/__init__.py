"""What an operator's host code may use, beside the names in `emu`: checks of arguments, references and tolerances."""

from emu.blocks.estimator import Estimator, Traffic, even_sizes_from
from emu.blocks.search import even_cuts
from emu.cabi.call import VendorCall
from emu.cabi.declaration import CFunction
from emu.chips import Chip
from emu.limits import MAX_RANK
from emu.operators.adapters import Adapter, Effect, are_constant, by_position
from emu.operators.examples import seeded
from emu.operators.families.common import in_high_precision, widened, working_dtype
from emu.operators.families.elementwise import broadcast_shape, map_elements
from emu.operators.families.reduction import part_length, reduced_shape
from emu.operators.families.rowwise import Rows, row_tolerance
from emu.operators.families.tolerances import rounding, summing
from emu.operators.hooks import Case, CaseHooks, Params, Shapes, Suite, new_case
from emu.operators.sizing import quickest_blocks
from emu.values import dtypes
from emu.values.units import as_axes, as_axis, whole
from emu.values.untyped import Untyped

__all__ = [
    "MAX_RANK",
    "Adapter",
    "CFunction",
    "Case",
    "CaseHooks",
    "Chip",
    "Effect",
    "Estimator",
    "Params",
    "Rows",
    "Shapes",
    "Suite",
    "Traffic",
    "Untyped",
    "VendorCall",
    "are_constant",
    "as_axes",
    "as_axis",
    "broadcast_shape",
    "by_position",
    "dtypes",
    "even_cuts",
    "even_sizes_from",
    "in_high_precision",
    "map_elements",
    "new_case",
    "part_length",
    "quickest_blocks",
    "reduced_shape",
    "rounding",
    "row_tolerance",
    "seeded",
    "summing",
    "whole",
    "widened",
    "working_dtype",
]
