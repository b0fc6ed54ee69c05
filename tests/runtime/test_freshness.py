"""A kernel runs with the values that it refers to now."""

import sys

import numba
import numpy as np
import pytest

import emu

GAIN = 1.0
TABLE = np.array([1.0, 2.0])


def result(dev, kernel):
    y = np.zeros(1, np.float32)
    dev.launch(kernel, y, core_mask=1)
    return y[0]


@numba.njit
def from_table():
    return TABLE[1]


@emu.kernel
def emit(core, y, value):
    buffer = core.alloc(1, np.float32)
    buffer[0] = value
    core.wait(core.store(y, 0, buffer))


@emu.kernel
def from_globals(core, y):
    emit(core, y, GAIN * from_table())


def test_a_global_that_is_bound_anew_or_changed_in_place(dev, monkeypatch):
    assert result(dev, from_globals) == 2
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 10.0)
    assert result(dev, from_globals) == 20
    TABLE[1] = 5
    assert result(dev, from_globals) == 50
    TABLE[1] = 2
    monkeypatch.undo()
    assert result(dev, from_globals) == 2


def test_a_closure_variable(dev):
    @emu.kernel
    def from_closure(core, y):
        emit(core, y, value)

    for value in (3.0, 4.0):
        assert result(dev, from_closure) == value


def test_a_helper_that_has_no_file(dev):
    scope = {"emit": emit, "emu": emu, "numba": numba}
    source = "@numba.njit\ndef helper(): return {}\n@emu.kernel\ndef kernel(core, y): emit(core, y, helper())"
    for value in (8, 9):
        exec(source.format(value), scope)
        assert result(dev, scope["kernel"]) == value


@emu.kernel
def shifted(core, x, up):
    b = core.alloc(x.size, x.dtype)
    core.wait(core.load(b, x, 0))
    if up:
        core.add(b[1:], b[:-1], b[1:])
    else:
        core.copy(b[:-2], b[2:])
    core.wait(core.store(x, 0, b))


@pytest.mark.parametrize("up", [False, True])
def test_primitives_on_buffers_that_overlap_in_part_are_numpys(dev, up):
    x, wanted = np.arange(200, dtype="i4"), np.arange(200, dtype="i4")
    np.add(wanted[:-1], wanted[1:], wanted[1:]) if up else np.copyto(wanted[:-2], wanted[2:])
    dev.launch(shifted, x, up, core_mask=1)
    assert np.array_equal(x, wanted)


@emu.kernel
def narrowing(core, x, y, scalar, way):
    wide, narrow = core.alloc(x.size, np.float32), core.alloc(x.size, np.int8)
    core.wait(core.load(wide, x, 0))
    core.copy(narrow, wide)
    if way == 1:
        for i in range(x.size):
            narrow[i] = wide[i]
    elif way == 2:
        core.less(narrow, narrow, scalar)
    elif way == 3:
        core.add(narrow, narrow, scalar)
    core.wait(core.store(y, 0, narrow))


@pytest.mark.parametrize("way", [0, 1])
@pytest.mark.parametrize(("value", "wanted"), [(200, 127), (-1e30, -128), (np.nan, 0), (-5.9, -5)])
def test_a_float_saturates_in_the_vectors_body_and_in_its_tail(dev, way, value, wanted):
    y = np.ones(131, np.int8)
    dev.launch(narrowing, np.full(131, value, "f4"), y, 0, way, core_mask=1)
    assert set(y.tolist()) == {wanted}


def test_a_scalar_that_does_not_fit_compares_by_value_and_is_refused_in_arithmetic(dev):
    x, y = np.array([-100, 100], "f4"), np.zeros(2, np.int8)
    dev.launch(narrowing, x, y, 200, 2, core_mask=1)
    assert y.tolist() == [1, 1]
    dev.launch(narrowing, x, y, 100, 3, core_mask=1)
    assert y.tolist() == [0, -56]
    with pytest.raises(emu.KernelFault, match="does not fit"):
        dev.launch(narrowing, x, y, 200, 3, core_mask=1)


@emu.kernel
def charging(core, cycles):
    core.charge(cycles)
    core.charge(cycles)


@pytest.mark.parametrize("cycles", [np.nan, np.inf, 2.0**62, 2.0**49 + 1])
def test_a_charge_that_is_no_number_or_overflows_is_refused(dev, cycles):
    assert dev.launch(charging, 2.0**49, core_mask=1).report.charged_cycles == 2**50
    with pytest.raises(emu.KernelFault, match="a charge must be"):
        dev.launch(charging, cycles, core_mask=1)


@emu.kernel
def integer_product(core):
    a = core.alloc((2, 2), np.int32)
    a[:] = a @ a


def test_errors_name_their_cause(dev):
    half = np.float16(2)

    @emu.kernel
    def closes_over_half(core):
        core.fill(core.alloc(1, np.float32), half)

    for kernel, words in ((integer_product, "only float and complex"), (closes_over_half, "fp16 global or closure")):
        with pytest.raises(emu.EmuError, match=words):
            dev.launch(kernel)
