import math

import numpy as np
import pytest

import kernels
from emu import EmuError
from emu.cases.labels import LABELS, NORMAL, barred, bounds
from emu.cases.values import make_values, seeded
from emu.values import dtypes

DTYPES = [*dtypes.NAMES, *map(np.dtype, ("bool", "int64", "uint8", "uint64"))]
DOMAINS = [
    *({"type": kind} for kind in ("positive", "non_negative", "non_zero", "range")),
    *(
        {"type": "range", "min": low, "max": high}
        for low, high in ((0, 0.3), (0.1, 1.1), (1, None), (None, 0), (-1e308, 1e308), (-math.inf, 1))
    ),
]


def values(label, dtype="float32", domain=None, normal=None, params=None, size=2000):
    hook = normal and (lambda *given: normal(*given, params or {}))
    return make_values(seeded("case"), (size,), np.dtype(dtype), label, domain, hook)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats(dtype):
    for label, value in {"zero": 0, "all_ones": 1, "tiny_pos": 1e-6, "extreme": np.finfo(dtype).max}.items():
        assert values(label, dtype).tobytes() == np.full(2000, value, dtype).tobytes()
    for label, span in {"negative": (-10, 0), "near_zero": (-0.01, 0.01)}.items():
        made = values(label, dtype).astype(float)
        assert (made.min(), made.max()) == pytest.approx(span, abs=(span[1] - span[0]) / 100)
    normal = values(NORMAL, dtype).astype(float)
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.1)
    for label, first in {"with_inf": math.inf, "with_nan": math.nan}.items():
        np.testing.assert_array_equal(values(label, dtype), [first, *normal[1:]])


def test_integers_bool_and_complex():
    spans = {label: (int((made := values(label, "int8")).min()), int(made.max())) for label in (NORMAL, *LABELS)}
    assert list(spans.values()) == [
        (-100, 100), (0, 0), (127, 127), (-10, -1), (1, 1), (1, 1), (-1, 1), (-100, 127), (-128, 100),
    ]  # fmt: skip
    assert [set(values(label, "bool")) for label in (NORMAL, "zero", "extreme")] == [{False, True}, {False}, {True}]
    assert [values(label, "complex128")[0] for label in ("all_ones", "tiny_pos")] == [1, 1e-6 + 1e-6j]
    assert values("negative", "complex64").imag.max() < 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("domain", DOMAINS, ids=str)
def test_every_label_stays_inside_the_domain(domain):
    low, high = bounds(domain)
    for dtype in DTYPES:
        for label in (NORMAL, *LABELS):
            made = values(label, dtype, domain, size=200)
            parts = np.concatenate([made.real, made.imag] if dtype.kind == "c" else [made]).astype(float)
            assert made.dtype == dtype
            assert ((low <= parts) & (parts <= high)).all(), (dtype, label)
            assert domain["type"] not in ("positive", "non_zero") or made.all(), (dtype, label)
            assert label != "with_inf" or dtype.kind not in "fc" or np.isinf(made[0]) != (label in barred(domain))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("span", [(500, 600), (500, None), (None, -500)])
def test_normal_values_stay_varied_in_a_distant_domain(dtype, span):
    assert len(set(values(NORMAL, dtype, {"type": "range", "min": span[0], "max": span[1]}))) > 50


@pytest.mark.parametrize(("dtype", "low", "high"), [("int32", 0.2, 0.8), ("int8", 200, None), ("float16", 1e6, None)])
def test_a_domain_that_the_dtype_misses_is_refused(dtype, low, high):
    with pytest.raises(EmuError, match="no value in the domain"):
        values(NORMAL, dtype, {"type": "range", "min": low, "max": high})


def test_scalars_and_empty_tensors():
    for shape in ((), (0, 3)):
        for label in (NORMAL, *LABELS):
            assert make_values(seeded(), shape, np.dtype("float32"), label, {"type": "positive"}).shape == shape


def test_the_seed_is_the_same_everywhere(shell):
    printed = shell("-c", "from emu.cases.values import seeded; print(seeded('a').random())").stdout
    assert float(printed) == seeded("a").random() != seeded("b").random()


def test_one_hot_draws_indices_on_both_sides_of_each_edge():
    normal = kernels.one_hot.cases.normal["indices"]
    assert {-1001, -1000, -1, 0, 999, 1000} <= set(values(NORMAL, "int32", None, normal, {"depth": 1000}, size=12))
    assert values(NORMAL, "int32", {"type": "non_negative"}, normal, {"depth": 5}).min() == 0


def test_where_mixes_zeros_with_what_is_easily_taken_for_one():
    normal = kernels.where.cases.normal["condition"]
    assert {"0.0", "-0.0", "nan", "inf", "1e-45"} <= set(map(str, values(NORMAL, "float32", normal=normal)))
    assert {0, 1j, 1} <= set(values(NORMAL, "complex64", normal=normal).tolist())
    assert {0, 1, 128} <= set(values(NORMAL, "bool", normal=normal).view(np.uint8))
