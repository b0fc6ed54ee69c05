"""One property serves every operator: under the checker, on any tiling and cores, it gives its reference's result."""

import math
import zlib

import numpy as np
import pytest

import emu
import kernels
from emu.chips import shipped_chips
from emu.library import dtypes, seeded
from emu.operators.inputs import dtypes_of

DEVICES = [emu.Device(chip, poison=True) for chip in shipped_chips()]
CALLS = 12


def shape_of(rng, least_rank=0, most_rank=4, empty=True):
    extents = [0] * empty + [1, 1, 1, 2, 2, 3, 3, 5, 5, 8, 8, 17, 17, 33, 70]
    while (
        math.prod(shape := tuple(int(rng.choice(extents)) for _ in range(rng.integers(least_rank, most_rank + 1))))
        > 6000
    ):
        pass
    return shape


def partner(rng, shape):
    """A shape that broadcasts to this one."""
    return tuple(n if rng.random() < 0.6 else 1 for n in shape)[
        rng.integers(len(shape) + 1) if rng.random() < 0.4 else 0 :
    ]


def axis_of(rng, shape):
    return int(rng.integers(-len(shape), len(shape)))


def maybe(rng, value):
    return value if rng.random() < 0.5 else None


def elementwise(rng, make, op):
    shape = shape_of(rng)
    flags = {name: bool(rng.integers(2)) for name, each in op.parameters.items() if isinstance(each.default, bool)}
    return {name: make(partner(rng, shape), "bool" if name == "mask" else None) for name in op.inputs} | flags


def clip(rng, make, op):
    return {"x": make(shape_of(rng)), "min": -1, "max": maybe(rng, 1)}


def cast(rng, make, op):
    return {"x": make(shape_of(rng)) * 100, "dtype": rng.choice(["int16", "cplx64", "bool"])}


def reduction(rng, make, op):
    shape = (
        shape_of(rng, empty=op.name in ("reduce_sum", "reduce_mean", "reduce_l2"))
        if rng.random() < 0.8
        else (3, 5000, 2)
    )
    axes = tuple(int(axis) for axis in np.flatnonzero(rng.random(len(shape)) < 0.5))
    return {"x": make(shape), "axis": maybe(rng, axes), "keepdims": bool(rng.integers(2))}


def extreme(rng, make, op):
    shape = shape_of(rng, 1, empty=False) if rng.random() < 0.7 else (2, 20_001)
    x = np.round(make(shape))  # so that there are ties
    return {
        "x": x,
        "axis": maybe(rng, axis_of(rng, shape)),
        "keepdims": bool(rng.integers(2)),
        "last": bool(rng.integers(2)),
    }


def rows(rng, make, op):
    shape = shape_of(rng, 1)
    axis = axis_of(rng, shape)
    return {"x": make(shape), "axis": axis} | {
        name: maybe(rng, make(partner(rng, shape[axis:]))) for name in op.inputs[1:]
    }


def batch_norm(rng, make, op):
    shape = shape_of(rng, 1)
    vectors = {name: make(shape[1:2] or (1,)) for name in op.inputs[1 : rng.choice([3, 5])]}
    return {"x": make(shape)} | {name: abs(each) + 1 if name == "variance" else each for name, each in vectors.items()}


def matmul(rng, make, op):
    batch, (m, k, n) = shape_of(rng, 0, 2)[:2] if rng.random() < 0.5 else (), shape_of(rng, 3, 3)
    batch = tuple(min(extent, 3) for extent in batch)
    a, b = (make((k,) if rng.random() < 0.15 else partner(rng, batch) + last) for last in ((m, k), (k, n)))
    added = {name: make(partner(rng, np.matmul(a, b).shape)) for name in ("bias", "residual")}
    call = [{}, added | {"activation": "relu6", "alpha": 3}][rng.integers(2)] | {"depth": maybe(rng, 7)}
    for name, factor in (("a", a), ("b", b)):
        call[f"transpose_{name}"] = transposed = bool(rng.integers(2))
        call[name] = factor.mT.copy() if transposed and factor.ndim > 1 else factor
    return call


def sliding(rng, extents):
    window = [int(rng.integers(1, min(extent, 4) + 1)) for extent in extents]
    settings = {name: tuple(rng.integers(1, 3, len(extents)).tolist()) for name in ("stride", "dilation")}
    return window, settings | {
        "padding": tuple(size - 1 for size in window) + tuple(int(rng.integers(size)) for size in window)
    }


def conv2d(rng, make, op):
    groups, (count, each, deep), extents = (
        int(rng.integers(1, 3)),
        rng.integers(1, 4, 3).tolist(),
        rng.integers(1, 12, 2).tolist(),
    )
    window, settings = sliding(rng, extents)
    x, weights = make((count, groups * deep, *extents)), make((groups * each * 3, deep, *window))
    call = {"x": x, "weights": weights, "groups": groups} | settings
    if rng.random() < 0.5:
        return call
    residual = make(op.plan(DEVICES[x.dtype == np.float16], **call).shape)
    return call | {"bias": make((len(weights),)), "residual": residual, "activation": "relu"}


def quantise(rng, make, op):
    shape = shape_of(rng)
    scale = np.abs(make(partner(rng, shape), "fp32")) / 9 + np.float32(0.01)
    return {"x": make(shape), "scale": scale, "zero": make(partner(rng, shape), "int16")}


def requantising(rng, make, count):
    scale = maybe(rng, np.abs(make(partner(rng, (count,)), "fp32")) / 99)
    zero = None if scale is None else maybe(rng, -7)
    return {"scale": scale, "bias": maybe(rng, make((count,), "int32")), "zero": zero, "bounds": (-7, 100)}


def quantised_matmul(rng, make, op):
    batch, (m, k, n) = (2, 3)[: rng.integers(3)], shape_of(rng, 3, 3)
    factors = {"a": make((*batch, m, k)), "b": make((*partner(rng, batch), k, n))}
    return factors | requantising(rng, make, n) | {"b_zero": maybe(rng, make(partner(rng, (n,))))}


def quantised_conv2d(rng, make, op):
    taken = *op.inputs, *op.parameters
    call = {key: value for key, value in conv2d(rng, make, kernels.conv2d).items() if key in taken}
    zeros = {"weights_zero": maybe(rng, make((len(call["weights"]),))), "pad_value": int(rng.integers(-9, 9))}
    return call | requantising(rng, make, len(call["weights"])) | zeros


def pool(rng, make, op):
    extents = rng.integers(2, 10, rng.integers(1, 4)).tolist()
    window, settings = sliding(rng, extents)
    more = {"count_padding": bool(rng.integers(2))} if "count_padding" in op.parameters else {}
    return {"x": make((2, 3, *extents)), "window": tuple(window), "ceil_mode": bool(rng.integers(2))} | settings | more


def transpose(rng, make, op):
    shape = shape_of(rng, 0, 5)
    return {"x": make(shape), "axes": maybe(rng, tuple(rng.permutation(len(shape)).tolist()))}


def slicing(rng, make, op):
    shape = shape_of(rng, 1)
    axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    steps = rng.choice([1, 1, 2, -1, -3], len(axes)).tolist()
    starts, ends = [int(rng.integers(3)) if step > 0 else -1 for step in steps], [99 * step for step in steps]
    return {"x": make(shape), "starts": starts, "ends": maybe(rng, ends), "axes": axes, "steps": steps}


def concat(rng, make, op):
    shape = shape_of(rng, 1)
    axis = axis_of(rng, shape) % len(shape)
    return {"arrays": [make((*shape[:axis], int(n), *shape[axis + 1 :])) for n in rng.integers(0, 6, 3)], "axis": axis}


def expand(rng, make, op):
    shape = shape_of(rng, 1)
    return {"x": make(partner(rng, shape)), "to": shape}


def gather(rng, make, op):
    shape = shape_of(rng, 1, 3, empty=False)
    axis = axis_of(rng, shape)
    indices = rng.integers(-shape[axis], shape[axis], tuple(min(n, 5) for n in shape_of(rng, 0, 2)), np.int32)
    return {"x": make(shape), "indices": np.asarray(indices), "axis": axis}


def arange(rng, make, op):
    return {
        "start": int(rng.integers(-50, 50)),
        "stop": int(rng.integers(-50, 120)),
        "step": int(rng.choice([1, 3, -2])),
        "dtype": make(()).dtype,
    }


def linspace(rng, make, op):
    return {
        "start": -1.5,
        "stop": 7,
        "num": int(rng.choice([0, 1, 2, 999])),
        "endpoint": bool(rng.integers(2)),
        "dtype": make(()).dtype,
    }


def fft(rng, make, op):
    return {"x": make((*(min(n, 5) for n in shape_of(rng, 0, 2)), 1 << rng.integers(10)))}


def fir(rng, make, op):
    taps = int(rng.choice([1, 3, 4, 9, 70]))
    return {
        "x": make((3, taps + int(rng.integers(1200))) if rng.random() < 0.5 else (int(rng.integers(1, 300)),)),
        "taps": make((taps,)),
    }


def one_hot(rng, make, op):
    return {
        "indices": np.asarray(rng.integers(-1, 9, shape_of(rng, 0, 2), np.int32)),
        "depth": 8,
        "dtype": make(()).dtype,
    }


def where(rng, make, op):
    return {"condition": np.round(make(shape_of(rng)))}


def reduce_prod(rng, make, op):
    call = reduction(rng, make, op)
    return call | {"x": np.asarray(1 + call["x"] / 64).astype(call["x"].dtype)}


def by_channel(rng, make, op):
    groups = int(rng.integers(1, 4))
    x = make((int(rng.integers(3)), groups * int(rng.integers(1, 4)), *shape_of(rng, 0, 2)))
    if op.name == "lrn":
        return {"x": x, "size": int(rng.choice([1, 2, 5, 40])), "alpha": 0.3}
    vectors = {name: make(x.shape[1:2]) for name in ("scale", "bias")} if rng.random() < 0.7 else {}
    return {"x": x, **vectors} | ({"groups": groups} if "groups" in op.parameters else {})


def tile(rng, make, op):
    return {"x": make(shape_of(rng, 0, 2)), "repeats": rng.integers(0, 4, rng.integers(1, 4)).tolist()}


def pad(rng, make, op):
    mode = str(rng.choice(["constant", "constant", "edge", "reflect", "wrap"]))
    shape = shape_of(rng, 0, 3, empty=mode == "constant")
    pads = [int(rng.integers(-(extent > 2), 4)) for extent in shape * 2]
    return {"x": make(shape), "pads": pads, "mode": mode, "value": 1}


def trilu(rng, make, op):
    return {"x": make(shape_of(rng, 2)), "k": int(rng.integers(-4, 5)), "upper": bool(rng.integers(2))}


def shuffle(rng, make, op):
    side, (count, depth, height, width) = int(rng.integers(1, 4)), rng.integers(1, 5, 4).tolist()
    shape = (depth * side**2, height, width) if op.name == "depth_to_space" else (depth, height * side, width * side)
    return {"x": make((count, *shape)), "blocksize": side, "mode": str(rng.choice(["DCR", "CRD"]))}


def cumsum(rng, make, op):
    shape = shape_of(rng, 1)
    return {"x": make(shape), "axis": axis_of(rng, shape)} | {
        n: bool(rng.integers(2)) for n in ("exclusive", "reverse")
    }


def top_k(rng, make, op):
    shape = shape_of(rng, 1)
    axis, x = axis_of(rng, shape), np.round(make(shape))  # so that there are ties
    if x.dtype.kind == "f":
        x[x == 2] = np.nan
    return {"x": x, "k": int(rng.integers(shape[axis] + 1)), "axis": axis, "largest": bool(rng.integers(2))}


def gather_elements(rng, make, op):
    shape = shape_of(rng, 1, 3, empty=False)
    axis = axis_of(rng, shape) % len(shape)
    own = [int(rng.integers(7)) if at == axis else max(n - int(rng.integers(2)), 1) for at, n in enumerate(shape)]
    return {"x": make(shape), "indices": rng.integers(-shape[axis], shape[axis], own, np.int32), "axis": axis}


def at_coordinates(rng, make, op):
    shape = shape_of(rng, 1, 4, empty=False)
    batch = int(rng.integers(len(shape))) if op.name == "gather_nd" else 0
    extents = np.array(shape[batch : rng.integers(batch, len(shape)) + 1])
    own = (*shape[:batch], *(min(n, 5) for n in shape_of(rng, 0, 2)))
    call = {"x": make(shape), "indices": rng.integers(-extents, extents, (*own, len(extents)), np.int32)}
    if op.name == "gather_nd":
        return call | {"batch_dims": batch}
    return call | {"updates": make(own + shape[len(extents) :]), "reduction": str(rng.choice(["none", "add"]))}


def resize(rng, make, op):
    x = make(shape_of(rng, 2, 3, empty=False))
    call = (
        {"sizes": rng.integers(0, 30, 2).tolist()} if rng.random() < 0.4 else {"scales": rng.choice([0.6, 1, 2, 2], 2)}
    )
    if x.dtype.kind == "f":
        call |= {"mode": str(rng.choice(["nearest", "linear", "cubic"])), "antialias": bool(rng.integers(2))}
        if rng.random() < 0.2:
            call |= {"coordinates": "tf_crop_and_resize", "roi": [-0.2, 0.3, 0.8, 1.4], "fill": 7}
    return {"x": x} | call


def conv_transpose(rng, make, op):
    groups, (count, each, deep) = int(rng.integers(1, 3)), rng.integers(1, 4, 3).tolist()
    window, extents = rng.integers(1, 5, 2).tolist(), rng.integers(3, 9, 2).tolist()
    ranges = {"stride": (1, 4, 2), "dilation": (1, 3, 2), "padding": (0, 2, 4), "output_padding": (0, 3, 2)}
    call = {"x": make((count, groups * deep, *extents)), "weights": make((groups * deep, 3 * each, *window))}
    call |= {"bias": make((groups * 3 * each,)), "activation": "relu", "groups": groups}
    return call | {name: rng.integers(*each).tolist() for name, each in ranges.items()}


def attention(rng, make, op):
    batch, heads = tuple(min(n, 3) for n in shape_of(rng, 0, 2)), maybe(rng, 2)
    (queries, keys), (depth, width) = (
        (int(rng.choice([0, 1, 5, 33])), int(rng.choice([0, 2, 17, 70]))),
        2 * rng.integers(1, 9, 2),
    )
    shapes = (*batch, queries, depth), (*partner(rng, batch), keys, depth), (*partner(rng, batch), keys, width)
    scores = (*batch, *([heads] if heads else []), queries, keys)
    call = dict(zip("qkv", map(make, shapes), strict=True))
    if mask_dtype := {2: "bool", 4: "fp32"}.get(call["q"].itemsize):  # each kind of mask is a compilation
        call["mask"] = make((*partner(rng, scores[:-1]), keys), mask_dtype)
    return call | {"heads": heads, "causal": bool(rng.integers(2)), "keys": maybe(rng, 5)}


def recurrent(rng, make, op):
    gates, direction = 4 if op.name == "lstm" else 3, str(rng.choice(["forward", "reverse", "bidirectional"]))
    time, features, count = int(rng.integers(5)), int(rng.integers(1, 9)), 2 if direction == "bidirectional" else 1
    batch, hidden = int(rng.choice([0, 1, 3, 35])), int(rng.choice([1, 5, 19]))
    state, rows = (count, batch, hidden), gates * hidden
    shapes = {"bias": (count, 2 * rows), "initial_h": state, "initial_c": state, "peepholes": (count, 3 * hidden)}
    call = {name: maybe(rng, make(shape)) for name, shape in shapes.items() if name in op.inputs}
    call |= {"weights": make((count, rows, features)), "recurrent": make((count, rows, hidden)) / 4}
    call |= {"linear_before_reset": call["weights"].itemsize != 4} if op.name == "gru" else {}
    lengths = maybe(rng, rng.integers(0, time + 1, batch, np.int32))
    return call | {"x": make((time, batch, features)), "lengths": lengths, "direction": direction}


MAKERS = {
    **{maker.__name__: maker for maker in (reduce_prod, tile, pad, trilu, cumsum, top_k, gather_elements, resize)},
    **{"conv_transpose": conv_transpose, "attention": attention, "lstm": recurrent, "gru": recurrent},
    **dict.fromkeys(("group_norm", "instance_norm", "lrn"), by_channel),
    **dict.fromkeys(("depth_to_space", "space_to_depth"), shuffle),
    **dict.fromkeys(("gather_nd", "scatter_nd"), at_coordinates),
    **dict.fromkeys(("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_l2"), reduction),
    **dict.fromkeys(("softmax", "log_softmax", "layer_norm", "rms_norm"), rows),
    **{maker.__name__: maker for maker in (quantise, quantised_matmul, quantised_conv2d)},
    "dequantise": quantise,
    **{"argmax": extreme, "argmin": extreme, "max_pool": pool, "average_pool": pool, "slice": slicing, "ifft": fft},
    **{maker.__name__: maker for maker in (clip, cast, batch_norm, matmul, conv2d, transpose, concat, expand, gather)},
    **{maker.__name__: maker for maker in (arange, linspace, fft, fir, one_hot, where)},
}


# Each pair of an operator and a dtype is a compilation. So the default run has one of each family, and the slow run
# has every other operator once, in dtypes that differ within a family.
DEFAULT = {
    "bool": "gather",
    "int8": "reduce_sum",
    "int16": "divide",
    "fp16": "add max_pool",
    "fp32": "gelu softmax matmul",
    "cplx64": "fft",
}
SLOW = {
    "bool": "logical_not logical_and logical_or logical_xor tile trilu depth_to_space space_to_depth "
    "equal reduce_max concat",
    "int8": "quantised_matmul pad gather_elements gather_nd less abs conv2d log_softmax transpose",
    "int16": "dequantise quantised_conv2d mod sign scatter_nd subtract relu argmin fir arange one_hot",
    "int32": "reduce_prod conv_transpose power greater negative ceil average_pool",
    "fp16": "maximum less_equal select exp tanh floor cast sigmoid hard_swish argmax layer_norm linspace where",
    "fp32": "attention lstm gru resize cumsum top_k group_norm instance_norm rms_norm lrn reduce_l2 "
    "quantise silu greater_equal sin erf leaky_relu batch_norm",
    "fp64": "is_nan is_inf round prelu minimum cos clip elu hard_sigmoid softplus reduce_min ifft slice",
    "cplx64": "multiply sqrt log reduce_mean",
    "cplx128": "reciprocal expand",
}


def pairs_of(tier):
    return {(name, dtype) for dtype, names in tier.items() for name in names.split()}


def cases():
    marks = dict.fromkeys(pairs_of(DEFAULT), ()) | dict.fromkeys(pairs_of(SLOW), pytest.mark.slow)
    for name in kernels.__all__:
        kinds = getattr(kernels, name).kinds
        for dtype in dict.fromkeys(each for dev in DEVICES for each in dtypes_of(dev.chip, kinds)):
            yield pytest.param(
                name, dtype, id=f"{name}-{dtype}", marks=marks.get((name, dtype), pytest.mark.exhaustive)
            )


def test_every_operator_runs_outside_the_exhaustive_tier():
    chosen = pairs_of(DEFAULT) | pairs_of(SLOW)
    assert {name for name, _ in chosen} == set(kernels.__all__)
    assert chosen <= {case.values for case in cases()}


@pytest.mark.parametrize(("name", "dtype"), list(cases()))
def test_the_result_is_the_references(name, dtype):
    op, rng = getattr(kernels, name), np.random.default_rng(zlib.crc32(f"{name} {dtype}".encode()))
    devices = [dev for dev in DEVICES if dtype in (*dev.chip.dtypes, "bool")]
    for _ in range(CALLS):
        dev = devices[rng.integers(len(devices))]
        call = MAKERS.get(name, elementwise)(rng, lambda shape, own=None: seeded(rng, shape, own or dtype), op)
        call = {
            key: np.asarray(value) if isinstance(value, np.generic) and key in op.inputs else value
            for key, value in call.items()
        }
        tile_bytes, algorithm = (
            [None, 16, 48, 200, 4096][rng.integers(5)],
            maybe(rng, rng.choice(op.algorithms or [None])),
        )
        tiling = emu.Tiling(tile_bytes, maybe(rng, "cyclic"), maybe(rng, 1), algorithm and str(algorithm))
        private = rng.random() < 0.15
        options = {"memory": "private"} if private else {"core_mask": int(rng.integers(1, 1 << dev.chip.cores))}
        run = op(dev, **call, **options, tiling=tiling, check=True)
        about = f"{ {key: getattr(value, 'shape', value) for key, value in call.items()} } {tiling} {options}"
        assert op.judge(dev.chip, **call)(run.output) is None, about
        assert [each for each in run.report.warnings if "NUMBA_DISABLE_JIT" not in each] == [], about
        assert run.report.charged_cycles == 0
        assert (run.report.gflops or 0) <= (run.report.peak_gflops or 0), about


def extremes_of(dtype):
    dtype = dtypes.parse(dtype)
    if dtype.kind == "i":
        return np.array([np.iinfo(dtype).min, -7, -1, 0, 1, 2, np.iinfo(dtype).max], dtype)
    limits = np.finfo(dtype)
    reals = np.array([0, -0.0, 1, -2.5, 30, -100, limits.max, -limits.max, limits.smallest_subnormal, np.inf, -np.inf])
    return np.append(reals, np.nan).astype(dtype)


def elementwise_cases():
    for case in cases():
        name, dtype = case.values
        if name not in MAKERS and name != "select" and dtypes.parse(dtype).kind in "if":
            yield case


@pytest.mark.parametrize(("name", "dtype"), list(elementwise_cases()))
def test_the_ends_of_a_dtype_give_the_references_result(name, dtype):
    op, values = getattr(kernels, name), extremes_of(dtype)
    dev = next(dev for dev in DEVICES if dtype in dev.chip.dtypes)
    inputs = [np.ascontiguousarray(each) for each in np.meshgrid(*[values] * len(op.inputs))]
    assert op.judge(dev.chip, *inputs)(op(dev, *inputs, check=True).output) is None


@pytest.mark.slow
def test_a_complex_root_keeps_its_branch_cut_and_its_range():
    parts = extremes_of("fp32")
    x = np.stack(np.meshgrid(parts, parts), -1).view(np.complex64)[:-1, :-1, 0]
    found, expected = kernels.sqrt(DEVICES[0], x.copy(), check=True).output, np.sqrt(x.astype(complex))
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(found), part(expected), 1e-6, 1e-37)
    assert np.array_equal(np.signbit(found.imag), np.signbit(expected.imag))


@pytest.mark.parametrize(("shape", "busy"), [((16384,), 8), ((2, 16384), 8), ((64,), 1)])
def test_a_long_fft_that_fits_l2_is_still_shared_by_the_cores(shape, busy):
    x = seeded(np.random.default_rng(0), shape, "cplx64")
    run = kernels.fft(DEVICES[0], x, check=True)
    assert kernels.fft.judge(DEVICES[0].chip, x)(run.output) is None
    assert sum(core.compute_cycles > run.report.cycles / 50 for core in run.report.cores) == busy
    again = kernels.fft(DEVICES[0], x, check=True, tiling=emu.Tiling(**run.report.tiling))
    assert again.report.cycles == run.report.cycles
