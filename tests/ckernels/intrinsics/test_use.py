"""Intrinsics as sources use them: with no header, beside a source's own names, and through memory."""

from pathlib import Path

import numpy as np
import pytest

import emu
from emu.ckernels import clang
from emu.ckernels.intrinsics.listing import markdown


def compiled(tmp_path, *sources, **options):
    paths = [tmp_path / f"source{index}.c" for index in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        path.write_text(source)
    return emu.compile_c(paths, **options)


@pytest.mark.parametrize("board", [False, True])
def test_loads_and_stores_can_be_assigned_to_at_any_address(dev, tmp_path, board):
    library = compiled(
        tmp_path,
        """void move(char *x, char *y) {
            _amem8(y) = _mem8_const(x + 3), _mem4(y + 9) = _amem4_const(x + 4), _mem2(y + 13) = _mem2(x + 1);
            _amem2(y + 16) = _amem2_const(x + 2), _amem2(y + 16) += 1, _mem8_f2(y + 19) = _amemd8(x + 8);
            y[27] = _get32_128(_dup32_128(x[5]), 3), y[28] = (unsigned __int40_t)-x[1] >> 36, y[29] = sizeof(__int40_t);
            y[30] = _hill(_hi128(_dmpy2(_itoll(x[6] << 16, 0), _itoll(x[7] << 16, 0))));
        }""",
        board=board,
    )
    dev.launch(library.move, np.arange(16, dtype=np.uint8), y := np.zeros(32, np.uint8), core_mask=1)
    assert y.tolist() == [*range(3, 11), 0, 4, 5, 6, 7, 1, 2, 0, 3, 3, 0, *range(8, 16), 5, 15, 8, 42, 0]


def test_the_checker_names_an_aligned_access_at_a_wrong_address(dev, tmp_path):
    library = compiled(
        tmp_path,
        """void aligned(char *x, int at) { _amem8(x + at) = _hill(_amem8(x)); }
        void anywhere(char *x, int at) { _mem8(x + at) = _hill(_amem8(x)); }""",
    )
    x = np.zeros(32, np.uint8)
    dev.launch(library.aligned, x, 8, core_mask=1, check=True)
    dev.launch(library.anywhere, x, 4, core_mask=1, check=True)
    with pytest.raises(emu.KernelFault) as fault:
        dev.launch(library.aligned, x, 4, core_mask=1, check=True)
    assert (fault.value.kind, fault.value.line) == ("misaligned", 1)


@pytest.mark.parametrize("board", [False, True])
def test_a_source_keeps_its_own_meaning_for_an_intrinsics_name(dev, tmp_path, board):
    library = compiled(
        tmp_path,
        """
        typedef struct { float re, im; } __float2_t;
        static int _sadd(int a, int b) { return 1; }
        short _pack2(short a) { return 2; }
        int _abs(int a) { return 3; }
        int _ssub(int, int), _hi = 5;
        #define _dotp2(a, b) 6
        static int _amem4(int a) { return 7; }
        static int _set, _clr, _ext, _lo, _norm, _deal;
        void own(int *y) {
            int _sat = 8;
            __float2_t z = {9, 0};
            int all[] = {_sadd(0, 0), _pack2(0), _abs(0), _ssub(0, 0), _hi, _dotp2(0, 0), _amem4(0), _sat, z.re,
                         _max2(0, 0), _add2(5, 6), _hif2(_ftof2(12, 0))};
            for (int i = 0; i < 12; i++) y[i] = all[i];
        }""",
        "int _ssub(int a, int b) { return 4; }",
        define=["_max2(a,b)=10", "low=1"],
        board=board,
    )
    dev.launch(library.own, y := np.zeros(12, np.int32), core_mask=1)
    assert y.tolist() == list(range(1, 13))


def test_a_source_without_intrinsics_is_compiled_as_it_is(monkeypatch, tmp_path):
    compiled(tmp_path, "void warm(void) {}")
    given, run = [], clang._run
    monkeypatch.setattr(clang, "_run", lambda flags, text=None: given.append(text) or run(flags, text))
    compiled(tmp_path, "#include <c6x.h>\nvoid plain(int *y) { *y = DNUM; }")
    assert not any(b"<intrinsic" in text or b"emu.instruction" in text for text in given if text)


def test_what_cannot_be_defined_is_refused_by_name(tmp_path):
    with pytest.raises(emu.EmuError, match=r"(?s)_gmpy is not supported: .*GPLYA.*source0\.c:2"):
        compiled(tmp_path, "void field(int *y) {\n*y = _gmpy(y[0], y[1]); }")


def test_a_run_warns_of_an_unknown_instruction_set_and_of_an_uncertain_result(dev, mt, tmp_path):
    library = compiled(
        tmp_path,
        """static long long product(long long a) { return _ccmpy32r1(a, a); }
        void square(long long *y) { *y = product(*y); }
        void join(long long *y) { *y = _itoll(1, 2); }""",
    )

    def warnings(device, kernel):
        return " ".join(device.launch(kernel, np.zeros(1, np.int64), core_mask=1).report.warnings)

    assert "real instructions are unknown" in warnings(mt, library.square)
    assert "real instructions" not in warnings(dev, library.square) + warnings(mt, library.join)
    assert "_ccmpy32r1 is uncertain" in warnings(dev, library.square)
    assert "uncertain" not in warnings(dev, library.join)


def test_the_manuals_list_is_current():
    page = Path(emu.__file__).parents[1] / "docs" / "intrinsics.md"
    is_current = f"\n\n{markdown()}\n\n" in page.read_text()
    assert is_current, "Copy the output of `python -m emu.ckernels.intrinsics.listing` into docs/intrinsics.md."
