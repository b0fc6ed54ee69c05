"""Runs the examples in the README and in docs/, page by page, in an empty folder.

A comment on the line before a block changes what is done with it:

    no-run          The block is skipped.
    file: NAME      The block is written to that file.
    edit: NAME      The block is a diff of one line, which is applied to that file.
    exits: STATUS   The block's commands must end with that status.
    prints          The block before must have printed this text. A line of three dots stands for what is left out.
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


def run_commands(block, cli, status):
    """Runs `emu` and the example scripts, and skips any other command. Returns what `emu` printed."""
    printed = ""
    for line in block.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["python", script] if script.startswith("docs/examples/"):
                runpy.run_path(script, run_name="__main__")
            case ["emu", *words]:
                redirected = words[-2:-1] == [">"]
                done = cli(*words[: -2 if redirected else None])
                assert done.returncode == status, (words, done.stderr)
                if redirected:
                    Path(words[-1]).write_text(done.stdout)
                printed += done.stdout + done.stderr
    return printed


def excerpts_not_in(printed, shown):
    """Spaces and line breaks do not count, since a page wraps long lines by itself."""
    words = " ".join(printed.replace(f"{Path.cwd()}/", "").split())
    return [excerpt for excerpt in shown.split("\n...\n") if " ".join(excerpt.split()) not in words]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "docs" / "examples", "docs/examples")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("COLUMNS", "100")
    scope, printed = {"__name__": "__docs__"}, ""
    for mark, detail, language, block in BLOCK.findall(page.read_text()):
        if mark == "file":
            Path(detail).parent.mkdir(exist_ok=True)
            Path(detail).write_text(block)
        elif mark == "edit":
            old, new = (line[1:] for line in block.splitlines())
            Path(detail).write_text(Path(detail).read_text().replace(old, new))
        elif mark == "prints":
            assert not excerpts_not_in(printed, block), f"Update {page.name}. Its example now prints:\n{printed}"
        elif mark != "no-run" and language == "python":
            exec(compile(block, f"<{page.name}>", "exec"), scope)
            printed = capsys.readouterr().out
        elif mark != "no-run" and language == "sh":
            printed = run_commands(block, cli, int(detail) if mark == "exits" else 0)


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
