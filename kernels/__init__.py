"""The operator library. It uses `emu`, `emu.math` and `emu.library`, as users' own operators can."""

from kernels.activations import elu, gelu, hard_sigmoid, hard_swish, leaky_relu, relu, sigmoid, silu, softplus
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
    multiply,
    power,
    select,
    subtract,
)
from kernels.extremes import argmax, argmin
from kernels.filtering import fir
from kernels.fourier import fft, ifft
from kernels.functions import abs, cast, ceil, clip, cos, erf, exp, floor, log, negative, reciprocal, sin, sqrt, tanh
from kernels.gathering import gather
from kernels.movement import concat, expand, slice, transpose
from kernels.nonzero.operator import where
from kernels.normalising import batch_norm
from kernels.onehot.operator import one_hot
from kernels.pooling import average_pool, max_pool
from kernels.products.conv2d import conv2d
from kernels.products.matmul import matmul
from kernels.ranges import arange, linspace
from kernels.reductions import reduce_max, reduce_mean, reduce_min, reduce_sum
from kernels.rows import layer_norm, log_softmax, softmax

__all__ = [
    "abs",
    "add",
    "arange",
    "argmax",
    "argmin",
    "average_pool",
    "batch_norm",
    "cast",
    "ceil",
    "clip",
    "concat",
    "conv2d",
    "cos",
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
    "gelu",
    "greater",
    "greater_equal",
    "hard_sigmoid",
    "hard_swish",
    "ifft",
    "layer_norm",
    "leaky_relu",
    "less",
    "less_equal",
    "linspace",
    "log",
    "log_softmax",
    "matmul",
    "max_pool",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "one_hot",
    "power",
    "reciprocal",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_sum",
    "relu",
    "select",
    "sigmoid",
    "silu",
    "sin",
    "slice",
    "softmax",
    "softplus",
    "sqrt",
    "subtract",
    "tanh",
    "transpose",
    "where",
]
