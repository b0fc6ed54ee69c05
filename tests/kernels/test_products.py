"""What the products' algorithms and epilogues save, and what they refuse."""

import numpy as np
import pytest

import emu
from emu.library import seeded
from kernels import attention, conv2d, lstm, matmul
from kernels.products.epilogue import ACTIVATIONS


def floats(*shapes):
    rng = np.random.default_rng(0)
    return [seeded(rng, shape) for shape in shapes]


@pytest.mark.slow
@pytest.mark.parametrize(("weights", "groups", "gain"), [((48, 1, 3, 3), 48, 3), ((96, 16, 1, 1), 1, 1.5)])
def test_a_shallow_convolution_runs_directly(dev, weights, groups, gain):
    inputs = floats((1, weights[1] * groups, 28, 28), weights)
    settings = {"groups": groups, "padding": weights[2] // 2, "core_mask": 1}
    chosen, unfolded = (conv2d(dev, *inputs, **settings, tiling=emu.Tiling(algorithm=a)) for a in (None, "unfold"))
    assert chosen.report.tiling["algorithm"] == "direct"
    assert chosen.report.cycles * gain < unfolded.report.cycles
    np.testing.assert_allclose(chosen.output, unfolded.output, atol=1e-4)
    knobs = {name: chosen.report.parameters[name] for name in conv2d.knobs}
    again = conv2d(dev, *inputs, **settings, **knobs, tiling=emu.Tiling(**chosen.report.tiling))
    assert again.report.cycles == chosen.report.cycles


@pytest.mark.exhaustive
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_epilogue_moves_nothing_but_its_operands(dev, activation):
    a, b, bias, residual = inputs = floats((40, 64), (48, 64), (48,), (40, 48))
    call = {"residual": residual, "activation": activation, "transpose_b": True, "alpha": 0.25}
    run = matmul(dev, a, b, bias, **call, rows=40, columns=48, depth=64, check=True)
    assert matmul.judge(dev.chip, a, b, bias, **call)(run.output) is None
    assert run.report.ddr_read_bytes == sum(each.nbytes for each in inputs)
    assert run.report.ddr_write_bytes == run.output.nbytes


@pytest.mark.exhaustive
def test_attentions_scores_stay_in_l2_and_a_masked_row_gives_zeros(dev):
    q, k, v = floats((600, 16), (3000, 16), (3000, 16))
    mask = np.float32([[0]] * 599 + [[-np.inf]])
    run = attention(dev, q, k, v, mask)
    assert attention.judge(dev.chip, q, k, v, mask)(run.output) is None
    assert run.report.ddr_write_bytes == run.output.nbytes
    assert run.output[0].all()
    assert not run.output[-1].any()


@pytest.mark.exhaustive
def test_a_recurrent_layer_loads_its_weights_once_if_they_fit(dev):
    inputs = lstm.make_inputs((10, 1, 320))
    shared, alone = (lstm(dev, **inputs, core_mask=mask) for mask in (0xFF, 1))
    assert lstm.judge(dev.chip, **inputs)(alone.output) is None
    assert shared.report.ddr_read_bytes < 3 * inputs["recurrent"].nbytes < alone.report.ddr_read_bytes / 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"activation": "swish"}, "Use one of relu, relu6, gelu"),
        ({"activation": "gelu", "dtype": "int16"}, "gelu needs real floats"),
        ({"residual": np.ones((3, 3), np.float32)}, "do not broadcast"),
        ({"transpose_b": True}, "have no product"),
        ({"alpha": 0.5, "dtype": "int16"}, "cannot hold alpha"),
        ({"a": np.ones((1,) * 33, np.float32)}, "rank 33"),
    ],
)
def test_a_bad_product_is_refused(dev, changes, cause):
    with pytest.raises(emu.EmuError, match=cause):
        matmul.plan(dev, **{"a": np.ones((2, 3), np.float32), "b": np.ones((3, 4), np.float32)} | changes)


def test_factors_may_differ_in_byte_order(dev):
    a = np.arange(4, dtype=np.float32).reshape(2, 2)
    assert matmul(dev, a.astype(">f4"), a, check=True).output.tolist() == [[2, 3], [6, 11]]


def test_a_factor_that_a_batch_shares_is_not_written_out_past_l2(dev):
    run = matmul(dev, np.ones((257, 384), np.float32), np.ones((3, 384, 384), np.float32), check=True)
    assert (run.output == 384).all()
