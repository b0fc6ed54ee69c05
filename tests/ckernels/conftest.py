import pytest

import emu


@pytest.fixture
def c(tmp_path):
    """Compiles a source that has the dialect's headers. Its own first line is line 1."""

    def make(source, name="kernel.c", **options):
        (tmp_path / name).write_text(f'#include <assert.h>\n#include "78NE/utils.h"\n#line 1\n{source}')
        return emu.compile_c(tmp_path / name, **options)

    return make
