import csv
import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

USERS = Path(__file__).parent.parent / "explore" / "users_operator.py"
ONE_HOT = ("one_hot", "--depth", 50, "--shape", 600)


def test_json_is_the_product_of_the_lists_and_each_row_is_a_runs_report(cli):
    lists = "--mask 0x1,0xf --tile-bytes 4K,64K --schedule block,cyclic --buffers 1 --buffers 2"
    rows = cli("sweep", *ONE_HOT, *lists.split(), "--json").json
    assert len({(row["core_mask"], *row["tiling"].values()) for row in rows}) == len(rows) == 16
    last = "--mask 0xf --tile-bytes 64K --schedule cyclic --buffers 2"
    assert rows[-1] == cli("run", *ONE_HOT, *last.split(), "--json").json


def test_the_table_is_ranked_and_gives_reasons(cli):
    done = cli("sweep", *ONE_HOT, "--cores", "0", "--cores", "0,2-3", "--tile-bytes", "2,4K")
    assert done.returncode == 0
    first, second = (line.split() for line in done.stdout.splitlines() if "█" in line)
    assert (first[:2], second[:2], second[-3:-1]) == (["1", "0xd"], ["2", "0x1"], ["1.00x", "100%"])
    assert done.stdout.count("holds no element") == 2


def test_a_wide_table_cuts_no_number(cli):
    command = "sweep", *ONE_HOT, "--chip", "FT78NE,MT7004", "--mask", "1,3", "--algorithm", "compare,scatter"
    command += "--schedule", "block,cyclic", "--buffers", "1,2"
    text = cli(*command).stdout
    assert all(f"{row['cycles']:,}" in text for row in cli(*command, "--json").json)


def test_csv(cli, tmp_path):
    path = tmp_path / "rows.csv"
    rows = cli("sweep", *ONE_HOT, "--chip", "MT7004", "--dtype", "fp64,fp32", "--csv", path, "--json").json
    ran, refused = csv.DictReader(path.read_text().splitlines())
    assert (ran["rank"], ran["dtype"], int(ran["cycles"]), ran["error"]) == ("1", "fp32", rows[1]["cycles"], "")
    assert (refused["cycles"], refused["error"]) == ("", rows[0]["error"])


def test_a_wrong_output_is_status_1(cli):
    assert cli("sweep", f"{USERS}:add", "--shape", 999, "--mask", "1,3").returncode == 0
    done = cli("sweep", f"{USERS}:wrong_on_two_cores", "--shape", 999, "--mask", "1,3")
    assert (done.returncode, "FAILED" in done.stdout) == (1, True)
    assert cli("tune", f"{USERS}:wrong_on_two_cores", "--shape", 999, "--mask", "3").returncode == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mask 1,,3", "empty entry"),
        ("--mask 1,x", "not a core mask"),
        ("--mask 1 --cores 0", "Give one of them"),
        ("--buffers two", "must be an integer"),
        ("--dtype fp32,fp33", "fp33"),
        ("--axis 7", "Every candidate was refused. axis is 7"),
        ("--csv no/such/folder.csv", "Create its folder"),
    ],
)
def test_refusals(cli, flags, message):
    done = cli("sweep", *ONE_HOT, *flags.split())
    assert (done.returncode, message in done.stderr) == (2, True)


def test_without_dask_it_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "emu.explore.cluster", raising=False)
    assert '".[distributed]"' in cli("sweep", *ONE_HOT, "--scheduler", "").stderr


def test_ctrl_c_prints_the_finished_rows(tmp_path):
    flag = tmp_path / "stalled"
    command = "sweep", f"{USERS}:stalls_on_three_cores", "--flag", flag, "--mask", "1,3,7,15", "--json"
    with subprocess.Popen(
        [sys.executable, "-m", "emu", *command],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    ) as process:
        while not flag.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        rows = json.loads(process.communicate()[0])
    assert (process.returncode, [row["core_mask"] for row in rows]) == (130, [1, 3])


def test_tune_prints_a_command_that_reproduces_the_best(cli):
    command = "tune", "one_hot", "--input", "[[1, -2], [0, 3]]", "--depth", 40, "--axis", -2, "--neg-index"
    command += "--chip", "mt7004", "--cores", "1-2", "--background-gbps", 3
    again = shlex.split(cli(*command).stdout.splitlines()[-1])
    tuned = cli(*command, "--json").json
    assert cli(*again[1:], "--json").json == tuned["best"]
    assert shlex.split(tuned["command"]) == again
