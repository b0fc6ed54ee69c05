"""A checked run tests what a source promises its compiler. An unchecked one runs the C as it stands."""

import numpy as np
import pytest

import emu

SOURCE = """\
void asserts(int *x, int n, int stop) {
    _nassert((int)(x + stop) % 8 == 0 && n > 0);
    x[0] = n;
}
void counts(int *x, int n, int stop) {
    for (int pass = 0; pass < 2; pass++)
#pragma MUST_ITERATE(2 * 2, 64 >> 2, 2)
#pragma PROB_ITERATE(1, 2)
#pragma UNROLL(2)
        for (int i = 0; i < n; i++) {
            x[0] += pass;
            if (i + 1 == stop) break;
        }
}
void waits(int *x, int n, int stop) {
    if (stop)
        #pragma MUST_ITERATE(, , 3)
        while (n--) { if (++x[0] == stop) return; }
    else
        #pragma MUST_ITERATE(2)
        do x[0]++; while (--n > 0);
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    (path := tmp_path_factory.mktemp("promises") / "kernel.c").write_text(SOURCE)
    return emu.compile_c(path)


@pytest.mark.parametrize(
    ("name", "false", "true", "line", "words"),
    [
        ("asserts", (4, 1), (4, 2), 2, "_nassert is false"),
        ("asserts", (0, 0), (1, 0), 2, "_nassert is false"),
        ("counts", (2, 0), (4, 0), 7, "makes 2 trips, and MUST_ITERATE says 4 or more"),
        ("counts", (0, 0), (4, 0), 7, "makes 0 trips"),
        ("counts", (18, 0), (16, 0), 7, "makes 18 trips, and MUST_ITERATE says 16 at most"),
        ("counts", (7, 0), (8, 0), 7, "makes 7 trips, and MUST_ITERATE says a multiple of 2"),
        ("counts", (8, 5), (8, 6), 7, "makes 5 trips"),
        ("waits", (4, 99), (6, 99), 17, "makes 4 trips"),
        ("waits", (6, 2), (6, 3), 17, "makes 2 trips"),
        ("waits", (1, 0), (2, 0), 20, "makes 1 trips"),
    ],
)
def test_a_false_promise_is_undefined_and_a_true_one_passes(dev, library, name, false, true, line, words):
    def run(arguments, check):
        dev.launch(library[name], x := np.zeros(8, np.int32), *arguments, core_mask=1, check=check)
        return x[0]

    with pytest.raises(emu.KernelFault, match=words) as caught:
        run(false, check=True)
    assert (caught.value.kind, caught.value.line) == ("undefined", line)
    assert run(true, check=True) == (true[1] if 0 < true[1] < true[0] and name != "asserts" else true[0])


def test_an_unchecked_run_takes_no_promise_on_trust(dev, library):
    dev.launch(library.counts, x := np.zeros(8, np.int32), 3, 0, core_mask=1)
    assert x[0] == 3


def test_an_alignment_must_be_a_power_of_two(c):
    with pytest.raises(emu.EmuError, match="DATA_ALIGN takes a power of two"):
        c("#pragma DATA_ALIGN(table, 12)\nint table[4];")
