import pytest

import emu


@pytest.fixture
def project(tmp_path):
    """Compiles files for a board. A keyword such as `link_cmd` is the file link.cmd."""

    def make(main_c, options=(), **others):
        paths = []
        for key, text in {"main_c": main_c, **others}.items():
            paths.append(tmp_path / ".".join(key.rsplit("_", 1)))
            paths[-1].write_bytes(text if isinstance(text, bytes) else text.encode())
        return emu.compile_c([path for path in paths if path.suffix != ".h"], **{"board": True, **dict(options)})

    return make
