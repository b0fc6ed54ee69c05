"""Every intrinsic against a model in NumPy, on seeded operands at the edges of saturation, sign and rounding."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.ckernels.intrinsics.table import ACCESS, INT40, REFUSED, X128, intrinsics

MODELS = runpy.run_path(str(Path(__file__).with_name("numpy_model.py")))["MODELS"]
ROWS = [row for row in intrinsics().values() if row.cost not in (ACCESS, REFUSED) and row.group != "Control"]
WIDTHS = {"int": 4, "unsigned": 4, "float": 4, "long long": 8, "double": 8, "__float2_t": 8, INT40: 8, X128: 16}
FLOAT_RESULTS = {"_qmpysp": "f4", "_cmpysp": "f4", "__float2_t": "f4", "float": "f4", "double": "f8"}


def operands(seed):
    """By trial: four operands of 16 bytes."""
    rng = np.random.default_rng(seed)

    def edges(bits):
        half = 2 ** (bits - 1)
        return [0, 1, 2, -1, -2, half - 1, -half, 1 - half, half // 2, -half // 2, half // 2 - 1]

    reals = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 32767.5, 32768.5, 2.0**31 - 0.5, 2.0**31, 1e-38, 1e-42, 3e38, np.inf, np.nan]
    reals += [-each for each in reals]
    pools = [np.array(edges(bits), f"i{bits // 8}") for bits in (8, 16, 32)]
    pools += [np.array(edges(40)), np.arange(-40, 70, dtype="i4"), np.array(reals, "f4")]
    pools += [np.array([*reals, 1e-310, 1.7e308]), rng.normal(0, 100, 999).astype("f4"), rng.normal(0, 100, 999)]
    pools += [
        rng.integers(0, 256, 999, "u1"),
        rng.integers(-(2**31), 2**31, 999, "i4") >> np.arange(999, dtype="i4") % 32,
    ]
    drawn = np.concatenate([rng.choice(pool, (200, 4, 16 // pool.itemsize)).view(np.uint8) for pool in pools])
    mixed = rng.permuted(np.arange(len(drawn))[:, None].repeat(4, 1), axis=0)
    # Some results saturate only when every lane holds an extreme.
    uniform = [
        [np.full(16 // pool.itemsize, value).view(np.uint8) for value in (a, b, a, b)]
        for pool in pools[:3]
        for a, b in itertools.product(pool, repeat=2)
    ]
    return np.concatenate([drawn, drawn[mixed, np.arange(4)], uniform])


def call(row):
    def member(kind):
        return "as_long_long" if kind == INT40 else f"as_{kind.replace(' ', '_')}"

    arguments = ", ".join(f"{'abcd'[index]}.{member(kind)}" for index, (kind, _) in enumerate(row.parameters))
    return f"result.{member(row.result)} = {row.name}({arguments});"


@pytest.fixture(scope="module", params=[False, pytest.param(True, marks=pytest.mark.exhaustive)], ids=["host", "board"])
def results(tmp_path_factory, request):
    path = tmp_path_factory.mktemp("intrinsics") / "all.c"
    members = " ".join(f"{kind} as_{kind.replace(' ', '_')};" for kind in WIDTHS)
    cases = "\n".join(f"case {index}: {call(row)} break;" for index, row in enumerate(ROWS))
    path.write_text(f"""
        typedef union {{ {members} }} Value;
        void all(Value *x, Value *y, int trials) {{
            for (int i = 0; i < trials * {len(ROWS)}; i++) {{
                Value *given = x + i / {len(ROWS)} * 4, a = given[0], b = given[1], c = given[2], d = given[3];
                Value result = {{0}};
                switch (i % {len(ROWS)}) {{ {cases} }}
                y[i] = result;
            }}
        }}""")
    x = operands(seed=66)
    y = np.zeros((len(x), len(ROWS), 16), np.uint8)
    emu.Device().launch(emu.compile_c(path, board=request.param).all, x, y, len(x), core_mask=1)
    return x, dict(zip((row.name for row in ROWS), y.transpose(1, 0, 2), strict=True))


def test_the_table_and_the_model_have_the_same_names():
    assert {row.name for row in ROWS} == set(MODELS)


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_it_agrees_with_numpy(results, row):
    x, y = results
    given = [x[:, index, : WIDTHS[kind]] for index, (kind, _) in enumerate(row.parameters)]
    with np.errstate(all="ignore"):
        expected = np.ascontiguousarray(MODELS[row.name](*given))
    got = np.ascontiguousarray(y[row.name][:, : WIDTHS[row.result]])
    assert got.shape == expected.shape
    if row.group == "Floating point":  # a NaN's sign and payload are the host's
        dtype = FLOAT_RESULTS.get(row.name) or FLOAT_RESULTS[row.result]
        for values in got.view(dtype), expected.view(dtype):
            values[np.isnan(values)] = np.nan
    for trial in np.flatnonzero((got != expected).any(1))[:1]:
        shown = [each[trial, ::-1].tobytes().hex() for each in (*given, got, expected)]
        pytest.fail(f"{row.name}({', '.join(shown[:-2])}) gives {shown[-2]}, not {shown[-1]}")
