"""The terminal, the log, profiles, debugging, the finishing command, and the Python API."""

import asyncio
import os
import pty
import random
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from hiway_py import api
from hiway_py.api.tasks import _Tail
from hiway_py.cli.main import main
from hiway_py.worker.processes import Outcome
from project import HIWAY, eventually

STEPS = """
    def step( i : Str ) -> <o : Str> in Bash *{ sleep 0.4; o=$i }*
    def last( os : [Str] ) -> <f : File> in Bash *{ sleep 0.2; f=all; echo "${os[@]}" > $f }*
    let is : [Str] = [1, 2, 3, 4 : Str];
    ( last( os = for i <- is do ( step( i = i ) | o ) : Str end ) | f );"""


def on_a_terminal(project, *arguments):
    ours, theirs = pty.openpty()
    project.env |= {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    shown = b""
    with (
        project.spawn(*arguments, stderr=theirs),
        open(ours, "rb", 0) as terminal,
        suppress(OSError),
    ):
        os.close(theirs)
        while data := terminal.read(4096):
            shown += data
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode())


def test_a_terminal_shows_a_bar_for_each_function_and_a_finish_time_from_the_last_run(local):
    local.run(STEPS, "--slots", "4")
    shown = on_a_terminal(local, *local.run_command(None, "--slots", "1"))
    assert re.search(r"function +done +reused +failed +running +waiting", shown)
    assert re.search(r"step +█{6}▒{6}·{12} +1 +1 +2", shown)
    assert re.search(r"last +·{24} +1", shown)
    assert re.search(r"1 worker; .* so far; about [12] s to go, until \d\d:\d\d", shown)
    assert "Results are in" in shown


@pytest.mark.slow_on_yarn
def test_the_log_is_kept_with_the_run_and_shown_when_asked_for(anywhere):
    program = "def f() -> <o : Str> in Bash *{ echo '{x}'; exit 3 }* f();"
    assert "worker 1" not in anywhere.failure(program)
    assert "asking for worker 1" in anywhere.failure(None, "-v")
    log = anywhere.hiway("logs", "last", "--master").stdout
    assert re.search(
        r"(?m)^\S+ \S+ WARNING attempt 2 of task 1 ended as failed: exit status 3$", log
    )
    assert log.endswith("the run has ended as failed\n")


def test_follow_shows_what_a_task_prints_while_it_runs_and_all_of_it_once(anywhere):
    program = f"""def f() -> <o : Str> in Bash *{{
        echo early; until [ -e {anywhere.folder}/go ]; do sleep 0.05; done; echo late; o=1 }}* f();"""
    anywhere.run(program, "--detach")
    with anywhere.spawn("logs", "last", "1", "--follow") as follower:
        assert follower.stdout.readline().startswith("== task 1, f, on ")
        assert follower.stdout.readline() == "early\n"
        anywhere.write("go", "")
        assert follower.stdout.read() == "late\n"
    anywhere.hiway("attach", "last")


def test_a_follower_misses_only_what_the_log_has_dropped_and_says_how_much():
    chance, outcome, tail, shown = random.Random(5), Outcome(), _Tail(None, ""), ""
    whole = "".join(f"{number}\n" for number in range(60_000))
    at = 0
    while at < len(whole):
        step = chance.choice([10, 3000, 50_000])
        outcome.add_to_log(whole[at : (at := at + step)].encode())
        shown += "".join(text for _, text in tail.news(outcome.log))
    at = 0
    for index, piece in enumerate(re.split(r"\n\[([\d,]+) bytes omitted\]\n", shown)):
        assert index % 2 or whole.startswith(piece, at)
        at += int(piece.replace(",", "")) if index % 2 else len(piece)
    assert at == len(whole)


@pytest.mark.slow_on_yarn
def test_debug_rebuilds_the_sandbox_of_the_task_that_failed(anywhere):
    anywhere.write("bin/tool", '#!/bin/sh\necho "$GREETING, $(cat "$1")"').chmod(0o755)
    anywhere.write("hiway.toml", '[tasks.use]\nretries = 0\nenv = { GREETING = "it\'s $x" }')
    anywhere.failure("""
        def make( i : Str ) -> <f : File> in Bash *{ f="a b"; echo $i > "$f" }*
        def use( f : File ) -> <o : Str> in Bash *{ tool "$f"; grep -q 1 "$f"; o=1 }*
        use( f = ( make( i = 1 ) | f ) ); use( f = ( make( i = 2 ) | f ) );""")
    anywhere.shell("rm -r bin hiway.toml")
    anywhere.hiway("debug", "last", "use", "--out", "it's here")
    again = subprocess.run(anywhere.folder / "it's here/run.sh", capture_output=True, text=True)
    assert (again.returncode, again.stdout) == (1, "it's $x, 2\n")
    assert (anywhere.folder / "it's here/recorded.log").read_text() == again.stdout
    assert "did you mean `use`" in anywhere.hiway("debug", "last", "uses", status=2).stderr


@pytest.mark.slow_on_yarn
def test_on_finish_runs_for_a_detached_run_and_its_failure_is_told(anywhere):
    note = anywhere.folder / "note"
    command = f'echo $HIWAY_STATUS $HIWAY_RUN $(cat "$HIWAY_OUT/all") > {note}.tmp; mv {note}.tmp {note}; exit 4'
    anywhere.write("hiway.toml", f"on_finish = '{command}'")
    run = anywhere.run(STEPS, "--detach", "--set", "is=[7]")["run"]
    eventually(note.exists)
    assert note.read_text() == f"succeeded {run}{' 7' * (anywhere.on == 'local')}\n"
    assert "warning: `on_finish` exited with status 4" in anywhere.failure(
        None, "--set", "is=[]", status=0
    )


def test_profiles_switch_settings_and_config_says_where_each_came_from(local):
    local.write(".config/hiway/hiway.toml", '[profiles.cluster]\non = "yarn"\nslots = 9')
    local.write("hiway.toml", 'slots = 2\n[profiles.cluster.tasks."a*"]\nmemory = "2 GB"')
    assert local.json("config", "--changed") == {"slots": {"value": 2, "source": "hiway.toml"}}
    chosen = local.json("config", "--profile", "cluster")
    assert chosen["slots"] == {
        "value": 9,
        "source": f"{local.folder}/.config/hiway/hiway.toml, profile cluster",
    }
    assert chosen['tasks."a*".memory'] == {
        "value": "2048 MB",
        "source": "hiway.toml, profile cluster",
    }
    assert chosen["scheduler.name"] == {"value": "adaptive", "source": "default"}
    assert "did you mean `cluster`" in local.failure("1;", "--profile", "Cluster", status=2)
    local.write("hiway.toml", "[profiles.unused]\nslot = 1")
    assert "hiway.toml:2:1: error: there is no setting `profiles.unused.slot`" in local.failure(
        status=2
    )


def test_every_command_has_an_example_in_its_help(local):
    for name in main.list_commands(None):
        assert re.search(rf"(?is)example.*hiway {name}\b", local.hiway(name, "--help").stdout), name


def test_bash_completes_commands_runs_schedulers_and_files(local):
    run = local.run("1;")["run"]

    def completions(line):
        words = line.split(" ")
        return local.shell(f"""
            compopt() {{ echo "$@"; }}; eval "$(_HIWAY_COMPLETE=bash_source hiway)"; set +eu
            COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}; _hiway_completion {HIWAY}
            echo "${{COMPREPLY[@]}}" """).strip()

    assert completions("hiway sta") == "status"
    assert completions("hiway logs 2") == run
    assert completions("hiway run --scheduler he") == "heft"
    assert completions("hiway run ma") == "-o default"


@pytest.fixture
def inside(local, monkeypatch):
    monkeypatch.chdir(local.folder)
    for name in ("XDG_CONFIG_HOME", "HADOOP_CONF_DIR"):
        monkeypatch.setenv(name, local.env[name])
    return local.write("main.cfl", STEPS)


def test_the_api_works_where_an_event_loop_is_running(inside):
    async def cell():
        return api.run(
            inside, {"is": ["a", "b"]}, slots=2, settings={"tasks": {"step": {"retries": 0}}}
        )

    (path,) = asyncio.run(cell()).values
    assert path.read_text() == "a b\n"
    with api.submit(inside, slots=1) as run:
        with pytest.raises(TimeoutError):
            run.wait(timeout=0.1)
        assert run.cancel().status == "interrupted"
        assert run.tables()["runs"]["outcome"].to_pylist() == ["interrupted"]
    assert api.tables()["runs"]["outcome"].to_pylist() == ["succeeded", "interrupted"]


def test_as_a_library_we_are_silent_and_a_failure_is_an_exception(local):
    local.write("main.cfl", 'def f() -> <o : Str> in Bash *{ echo noise; exit 1 }* "fine"; f();')
    script = """
from hiway_py import api
try:
    api.run("main.cfl")
except api.RunError as error:
    print(error.result.values, "exit status 1" in str(error))"""
    options = {"cwd": local.folder, "env": local.env, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], **options)
    assert (done.stdout, done.stderr) == ("['fine', None] True\n", "")
