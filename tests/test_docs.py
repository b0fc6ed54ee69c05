"""Runs the examples in the README and in docs/, page by page, in an empty folder.

A comment on the line before a block changes that: `no-run`, `file: NAME` (write it there), or `exits: STATUS`.
"""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([\w-]+):? ?([^\n]*?) -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def emu_commands(block):
    return [
        words[1:]
        for line in block.replace("\\\n", " ").splitlines()
        if (words := shlex.split(line, True))[:1] == ["emu"]
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "docs" / "examples", "docs/examples")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    scope = {"__name__": "__docs__"}
    for mark, detail, language, block in BLOCK.findall(page.read_text()):
        if mark == "file":
            Path(detail).parent.mkdir(exist_ok=True)
            Path(detail).write_text(block)
        elif mark != "no-run" and language == "python":
            exec(compile(block, f"<{page.name}>", "exec"), scope)
        elif mark != "no-run" and language == "sh":
            for words in emu_commands(block):
                redirected = words[-2:-1] == [">"]
                done = cli(*words[: -2 if redirected else None])
                assert done.returncode == (int(detail) if mark == "exits" else 0), (words, done.stderr)
                if redirected:
                    Path(words[-1]).write_text(done.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub("`.*?`", "", BLOCK.sub("", page.read_text()))
    for name, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", prose)):
        target = page.parent / (name or page.name)
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], name


def test_the_generated_tables_are_current(cli):
    tables = cli("ops", "--markdown").stdout.split("\n\n")
    for name, table in zip(("operators.md", "c-functions.md"), tables, strict=True):
        is_current = f"\n\n{table.strip()}\n\n" in (ROOT / "docs" / name).read_text() + "\n"
        assert is_current, f"Copy the table of `emu ops --markdown` into docs/{name}."


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_radar_finds_the_planted_targets(capsys):
    example = runpy.run_path(str(ROOT / "docs" / "examples" / "radar.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert list(map(tuple, example["found"].tolist())) == example["TARGETS"]
    assert example["job"].report.warnings == []
    assert all(word in printed for word in ("Doppler bin 50", "ifft", "gather", "core 7"))
