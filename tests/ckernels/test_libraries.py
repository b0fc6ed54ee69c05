"""`libraries` and `-L`, on a small library that is laid out as TI lays out its own."""

import pickle

import numpy as np
import pytest

import emu

SELECTING = """#if defined(_TMS320C6600)
#include <ti/siglib/src/{0}/c66/{0}.h>
#else
#error invalid target
#endif
"""
FILES = {
    "siglib.h": "".join(f"#include <ti/siglib/src/{name}/{name}.h>\n" for name in ("scale", "negate", "twice")),
    **{f"src/{name}/{name}.h": SELECTING.format(name) for name in ("scale", "negate", "twice")},
    **{f"src/{name}/c674/{name}.h": f"int {name}(int x);\n" for name in ("scale", "negate", "twice")},
    "src/scale/c674/scale.c": '#include "scale.h"\nextern int gains[];\nint scale(int x)\n{ return x * gains[1]; }',
    "src/scale/c64P/scale.c": "int scale(int x) { return -1; }\n",
    "src/scale/c674/scale_cn.c": "int scale_cn(int x) { return -2; }\n",
    "src/scale/c674/scale_d.c": "int gains[] = {0, 0};\nint main(void) { return 0; }\n",
    "src/common/options.c": "#ifdef OTHER_GAINS\nint gains[] = {0, 0};\n#endif\n",
    "src/common/tables.c": "/* int negate(int x) { */\nint gains[2] = {1, 10};\n",
    "src/negate/c674/negate.asm": "",
    "src/negate/c674/negate_cn.c": "int sign = -1;\nint negate_cn(int x) { return sign * fabsf(x); }\n",
    "src/twice/c674/twice.asm": "",
    "src/common/odd.c": "int\nsplit(int x)\n#if 1\n{ return 1; }\n#endif\n",
    "src/common/old.c": "int old(x) int x; { return 2; }\n",
    "src/unused/unused.c": "void unused(void) { this is not C }\n",
    "src/common/stdio.h": "#error the emulator's own header comes first\n",
}


@pytest.fixture
def library(tmp_path):
    root = tmp_path / "sig lib 库"
    for name, text in FILES.items():
        (path := root / "packages" / "ti" / "siglib" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


def program(tmp_path, value, header='"siglib.h"', more=""):
    (path := tmp_path / "main.c").write_text(
        f"#include <stdio.h>\n#include {header}\n{more}\nvoid kernel(int *y) {{ *y = {value}; }}"
    )
    return path


def result(dev, compiled):
    run = dev.launch(compiled.kernel, y := np.array([3], np.int32), core_mask=1)
    return y[0], run


@pytest.mark.parametrize(("inside", "header"), [(".", '"siglib.h"'), ("packages/ti/siglib", "<ti/siglib/siglib.h>")])
def test_only_what_is_called_is_taken_and_the_profile_shows_its_lines(dev, tmp_path, library, inside, header):
    compiled = emu.compile_c(program(tmp_path, "scale(*y)", header), libraries=library / inside)
    assert dir(compiled) == ["kernel", "scale"]
    value, run = result(dev, pickle.loads(pickle.dumps(compiled)))
    assert value == 30
    assert "x * gains[1]" in str(run.profile)
    assert not any("twin" in warning for warning in run.report.warnings)


def test_the_programs_own_definition_comes_first(tmp_path, library):
    source = program(tmp_path, "scale(*y)", more="int scale(int x) { return 7; }")
    (library / "packages/ti/siglib/src/scale/c674/scale.c").write_text("int scale(int x) { this is not C }")
    assert dir(emu.compile_c(source, libraries=[library])) == ["kernel", "scale"]


def test_a_definition_is_found_however_it_is_laid_out(tmp_path, library):
    source = program(tmp_path, "split(0) + old(0)", more="int split(int), old(int);")
    assert sorted(dir(emu.compile_c(source, libraries=[library]))) == ["kernel", "old", "split"]


def test_the_natural_c_twin_serves_for_assembly_with_a_warning(dev, tmp_path, library):
    source = program(tmp_path, "100 * negate(*y) + negate_cn(1)", more="int negate_cn(int);")
    value, run = result(dev, emu.compile_c(source, libraries=[library]))
    assert value == -301
    assert any("negate_cn" in warning and "not those of the tuned" in warning for warning in run.report.warnings)


def test_an_edit_to_the_library_is_seen(tmp_path, library):
    source = program(tmp_path, "scale(*y)")
    emu.compile_c(source, libraries=[library])
    (library / "packages/ti/siglib/src/scale/c674/scale.c").write_text("int scale(int x) { return x }")
    with pytest.raises(emu.EmuError, match=r"scale\.c:1.*expected ';'"):
        emu.compile_c(source, libraries=[library])


def test_each_refusal_says_what_to_pass(tmp_path, library):
    with pytest.raises(emu.EmuError, match=r"(?s)dsplib\.h' file not found.*-L FOLDER"):
        emu.compile_c(program(tmp_path, "0", "<ti/dsplib/dsplib.h>"))
    with pytest.raises(emu.EmuError, match=r"scale is defined nowhere.*-L"):
        emu.compile_c(program(tmp_path, "scale(1)", "<stdio.h>", "int scale(int);"))
    with pytest.raises(emu.EmuError, match=r"twice only as assembly.*twice\.asm"):
        emu.compile_c(program(tmp_path, "twice(1)"), libraries=[library])
    with pytest.raises(emu.EmuError, match=r"absent is not a folder"):
        emu.compile_c(program(tmp_path, "0"), libraries=[tmp_path / "absent"])
