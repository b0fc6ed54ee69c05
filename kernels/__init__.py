"""The operator library. It uses `emu`, `emu.math` and `emu.library`, as users' own operators can."""

from kernels.activations import elu, gelu, hard_sigmoid, hard_swish, leaky_relu, prelu, relu, sigmoid, silu, softplus
from kernels.arithmetic import (
    add,
    divide,
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    maximum,
    minimum,
    mod,
    multiply,
    power,
    select,
    subtract,
)
from kernels.extremes import argmax, argmin
from kernels.filtering import fir
from kernels.fourier import fft, ifft
from kernels.functions import (
    abs,
    cast,
    ceil,
    clip,
    cos,
    erf,
    exp,
    floor,
    log,
    negative,
    reciprocal,
    round,
    sign,
    sin,
    sqrt,
    tanh,
)
from kernels.gathering import gather, gather_elements, gather_nd
from kernels.layouts import depth_to_space, pad, space_to_depth, trilu
from kernels.logic import is_inf, is_nan, logical_and, logical_not, logical_or, logical_xor
from kernels.movement import concat, expand, slice, tile, transpose
from kernels.nonzero.operator import where
from kernels.normalising import batch_norm, group_norm, instance_norm, lrn
from kernels.onehot.operator import one_hot
from kernels.pooling import average_pool, max_pool
from kernels.products.attention import attention
from kernels.products.conv2d import conv2d
from kernels.products.conv_transpose import conv_transpose
from kernels.products.matmul import matmul
from kernels.quantised.converting import dequantise, quantise
from kernels.quantised.products import quantised_conv2d, quantised_matmul
from kernels.ranges import arange, linspace
from kernels.ranking import top_k
from kernels.recurrent.operators import gru, lstm
from kernels.reductions import reduce_l2, reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum
from kernels.resizing.operator import resize
from kernels.rows import layer_norm, log_softmax, rms_norm, softmax
from kernels.scans import cumsum
from kernels.scattering import scatter_nd

__all__ = [
    "abs",
    "add",
    "arange",
    "argmax",
    "argmin",
    "attention",
    "average_pool",
    "batch_norm",
    "cast",
    "ceil",
    "clip",
    "concat",
    "conv2d",
    "conv_transpose",
    "cos",
    "cumsum",
    "depth_to_space",
    "dequantise",
    "divide",
    "elu",
    "equal",
    "erf",
    "exp",
    "expand",
    "fft",
    "fir",
    "floor",
    "gather",
    "gather_elements",
    "gather_nd",
    "gelu",
    "greater",
    "greater_equal",
    "group_norm",
    "gru",
    "hard_sigmoid",
    "hard_swish",
    "ifft",
    "instance_norm",
    "is_inf",
    "is_nan",
    "layer_norm",
    "leaky_relu",
    "less",
    "less_equal",
    "linspace",
    "log",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "lrn",
    "lstm",
    "matmul",
    "max_pool",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "one_hot",
    "pad",
    "power",
    "prelu",
    "quantise",
    "quantised_conv2d",
    "quantised_matmul",
    "reciprocal",
    "reduce_l2",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "relu",
    "resize",
    "rms_norm",
    "round",
    "scatter_nd",
    "select",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "slice",
    "softmax",
    "softplus",
    "space_to_depth",
    "sqrt",
    "subtract",
    "tanh",
    "tile",
    "top_k",
    "transpose",
    "trilu",
    "where",
]
