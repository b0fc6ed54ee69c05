"""Each faulty kernel has a clean twin: the same kernel with `faulty` false, which mends one line."""

import inspect
import pickle

import numba
import numpy as np
import pytest

import emu

X = np.arange(64, dtype=np.float32)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(getattr(kernel, "py_func", kernel))
    (place,) = [place for place, line in enumerate(lines) if text in line]
    return first + place


def warnings_of(run):
    """These tests also run without the JIT, which has a warning of its own."""
    return [each for each in run.report.warnings if not (numba.config.DISABLE_JIT and "NUMBA_DISABLE_JIT" in each)]


def fault_and_twin(dev, kernel, *args, mask=0b110):
    """The faulty kernel's fault, once its twin has passed with no warning."""
    assert warnings_of(dev.launch(kernel, X, np.zeros_like(X), *args, False, core_mask=mask, check=True)) == []
    with pytest.raises(emu.KernelFault) as caught:
        dev.launch(kernel, X, np.zeros_like(X), *args, True, core_mask=mask, check=True)
    return caught.value


@numba.njit
def first_of(buffer):
    return buffer[0]


@emu.kernel
def early_use(core, x, y, use, faulty):
    a, b = core.alloc(16, np.float32), core.alloc(16, np.float32)
    core.fill(b, 0.0)
    ticket = core.load(a, x, 16)
    if not faulty:
        core.wait(ticket)
    if use == 0:
        b[0] = a[3]
    elif use == 1:
        a[3] = 1.0
    elif use == 2:
        a *= 2
    elif use == 3:
        b[:] = a + b * 2
    elif use == 4:
        b[0] = a.sum()
    elif use == 5:
        core.add(b, a, 1.0)
    elif use == 6:
        core.store(y, 16 * core.rank, a)
    elif use == 7:
        np.sqrt(b, a)
    elif use == 8:
        for value in a[2:4]:
            b[0] += value
    elif use == 9:
        a.reshape(4, 4)[:, 1] = 0
    elif use == 10:
        a.fill(0)
    elif use == 11:
        b[:2] = a[np.array([5, 1])]
    else:
        b[0] = first_of(a)
    core.wait_all()


USES = [
    "= a[3]",
    "a[3] =",
    "a *= 2",
    "a + b",
    "a.sum()",
    "core.add",
    "core.store",
    "sqrt",
    "for value",
    "reshape",
    "a.fill",
    "np.array",
]


@pytest.mark.parametrize("use", range(len(USES)), ids=USES)
def test_a_buffer_used_before_its_load_was_waited_for(dev, use):
    fault = fault_and_twin(dev, early_use, use)
    assert (fault.kind, fault.core, fault.cores, fault.phase, fault.tensor) == (
        "missing-wait",
        1,
        (1, 2),
        "early_use",
        "x",
    )
    assert (fault.file, fault.line) == (__file__, line_of(early_use, USES[use]))
    assert fault.elements == {0: (19, 20), 1: (19, 20), 8: (18, 20), 9: (17, 18), 11: (21, 22)}.get(use, (16, 32))
    assert vars(pickle.loads(pickle.dumps(fault))) == vars(fault)


def test_a_helper_is_checked_too(dev):
    assert fault_and_twin(dev, early_use, len(USES)).line == line_of(first_of, "return")


@emu.kernel
def early_indices(core, x, y, faulty):
    indices, out = core.alloc(1, np.float32), core.alloc(4, np.float32)
    ticket = core.load(indices, x, 0)
    core.wait(0 if faulty else ticket)
    core.select_equal(out, indices.view(np.int32), (1, 4, 1), 0, 1.0, 0.0)
    core.wait(core.store(y, 4 * core.rank, out))


def test_an_operators_own_primitive_is_checked_too(dev):
    fault = fault_and_twin(dev, early_indices)
    assert (fault.kind, fault.line) == ("missing-wait", line_of(early_indices, "select_equal"))


def test_without_the_checker_the_same_bug_goes_unseen(dev):
    y = np.zeros_like(X)
    dev.launch(early_use, X, y, 6, True, core_mask=1)
    assert y[:16].tolist() == X[16:32].tolist()


@emu.kernel
def early_reuse(core, x, y, reload, faulty):
    halves = core.alloc((2, 8), np.float32)
    core.wait(core.load(halves, x, 0))
    ticket = core.store(y, 8 * core.rank, halves[0])
    halves[1, 0] = halves[0, 0]  # reading it is fine, and so is writing its neighbour
    if not faulty:
        core.wait(ticket)
    if reload:
        core.load(halves[0], x, 8)
    else:
        halves[0, -1] = 0
    core.wait_all()


@pytest.mark.parametrize(("reload", "elements"), [(False, (7, 8)), (True, (0, 8))])
def test_a_buffer_changed_while_its_store_is_in_flight(dev, reload, elements):
    fault = fault_and_twin(dev, early_reuse, reload)
    assert (fault.kind, fault.tensor, fault.elements) == ("missing-wait", "y", elements)
    assert f":{line_of(early_reuse, 'core.store')}, is in flight" in str(fault)


@emu.kernel
def past_the_end(core, x, y, which, faulty):
    a = core.alloc((4, 4), np.float32)
    core.fill(a, 0.0)
    if which == 0:
        a[0][3 + faulty] = 1
    elif which == 1:
        a[0, 0] = a[1, -4 - faulty]
    elif which == 2:
        core.fill(a[3 + faulty], 1.0)
    else:
        a[..., 3 + faulty] = 1


@pytest.mark.parametrize("which", range(4))
def test_an_index_outside_a_buffer(dev, which):
    fault = fault_and_twin(dev, past_the_end, which)
    assert (fault.kind, fault.core) == ("out-of-bounds", 1)
    assert f"index {-5 if which == 1 else 4} is outside a buffer of 4" in str(fault)


@emu.kernel
def interleave(core, x, y, read, faulty):
    """Each core has every other pair of elements. Faulty, the second starts one element early."""
    a = core.alloc(32, np.float32)
    core.wait(core.load(a, x, 0))
    if read and core.rank:
        core.wait(core.load_strided(a, y, 2 - faulty, 16, 4))
    else:
        core.wait(core.store_strided(y, (2 - faulty) * core.rank, a, 16, 4))


@pytest.mark.parametrize("read", [False, True])
def test_a_race_needs_the_same_bytes_and_a_write(dev, read):
    fault = fault_and_twin(dev, interleave, read, mask=0b101000)
    assert (fault.kind, fault.core, fault.cores, fault.tensor, fault.elements) == ("race", 3, (3, 5), "y", (1, 2))
    assert fault.line == line_of(interleave, "store_strided")
    assert f"core 5 {'reads' if read else 'writes'}" in str(fault)


def test_a_race_through_two_names_for_one_array(dev):
    y = np.zeros_like(X)
    with pytest.raises(emu.KernelFault, match="race"):
        dev.launch(interleave, y, y, False, False, core_mask=0b11, check=True)


def test_a_barrier_separates_what_would_race(dev):
    y, z = np.zeros_like(X), np.zeros_like(X)
    with dev.job(core_mask=0b11, check=True) as job:
        job.phase(interleave, X, y, False, False)
        job.phase(interleave, y, z, False, False)
    assert warnings_of(job) == []


@emu.kernel
def doubtful(core, y, doubt):
    a = core.alloc(8, np.float32)
    a[: 7 if doubt == 1 else 8] = 1
    ticket = core.store(y, 8 * core.rank, a)
    if doubt != 3:
        core.wait(ticket)


@pytest.mark.parametrize(
    ("doubt", "words", "line"),
    [
        (1, "nothing in this job has written", "core.store"),
        (3, "never waited for", "core.store"),
    ],
)
def test_warnings(dev, doubt, words, line):
    y = np.zeros_like(X)
    assert warnings_of(dev.launch(doubtful, y, 0, check=True)) == []
    (warning,) = warnings_of(dev.launch(doubtful, y, doubt, check=True))
    assert words in warning
    assert f":{line_of(doubtful, line)})" in warning


def test_checking_does_not_change_the_estimate(dev):
    plain, checked = (dev.launch(early_use, X, X.copy(), 6, False, core_mask=3, check=c).report for c in (False, True))
    assert plain == checked
