"""Fixtures that compile and run real C."""

import json
import shutil
import sys

import pytest

from emu.cli import app
from tests.conftest import Finished


@pytest.fixture
def compiler():
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("emu cc needs Linux and a C compiler")


@pytest.fixture
def cc(compiler, capfd, tmp_path, monkeypatch):
    """Runs `emu cc` on a source in this process. `.reports` is what `--report` wrote."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "400")

    def run(source, *args, chip="MT7004"):
        (tmp_path / "program.c").write_text(source)
        with pytest.raises(SystemExit) as ended:
            app(["cc", "--chip", chip, "--report", "calls.json", "program.c", *args], prog_name="emu")
        done, report = Finished(args, ended.value.code or 0, *capfd.readouterr()), tmp_path / "calls.json"
        done.reports = json.loads(report.read_text()) if report.exists() else None
        return done

    return run
