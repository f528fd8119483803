"""Runs as a user sees them, locally and on YARN."""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hiway_provenance import records
from project import eventually, is_alive, with_contents

SLEEPER = """
    def nap( folder : Str ) -> <o : Str> in Bash *{
      setsid sleep 300 &
      echo $! $$ $PPID > "$folder/pids.tmp"
      mv "$folder/pids.tmp" "$folder/pids"
      sleep 300
    }*
    let folder : Str = "";
    nap( folder = folder );"""


def sleeper(project, *options):
    """The command line of a run that never ends by itself."""
    return project.run_command(SLEEPER, "--set", f"folder={project.folder}", *options)


def sleeping_processes(project):
    eventually((project.folder / "pids").exists)
    return [int(pid) for pid in (project.folder / "pids").read_text().split()]


def test_results_follow_the_shape_of_the_answer_under_their_real_names(anywhere):
    ran = anywhere.run(
        """
        def make( i : Str ) -> <f : File> in Bash *{ f=out.txt; echo $i > $f }*
        def sort( f : File ) -> <g : File> in Bash *{ g=sorted_$f; sort $f > $g }*
        <files = for i <- [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 : Str] do ( make( i = i ) | f ) : File end,
         sorted = sort( f = ( make( i = 3 ) | f ) )>;""",
        *("--out", "out"),
    )
    out = anywhere.folder / "out"
    manifest = json.loads((out / f"manifest-{ran['run']}.json").read_text())["results"]
    assert manifest[3] == {
        "path": "files/03/out.txt",
        "size": 2,
        "sha256": hashlib.sha256(b"3\n").hexdigest(),
        "task": 4,
        "function": "make",
    }
    assert {str(p.relative_to(out)): p.read_text() for p in out.rglob("*.txt")} == {
        **{f"files/{i:02}/out.txt": f"{i}\n" for i in range(11)},
        "sorted/g/sorted_out.txt": "3\n",
    }
    assert ran["tasks"] == {"ran": 12, "reused": 0, "failed": 0}
    assert ran["results"][0]["sorted"] == {"g": {"file": str(out / "sorted/g/sorted_out.txt")}}


def test_results_never_overwrite_and_are_not_lost(local):
    local.write("out/a.txt", "mine")
    program = "def f() -> <a : File> in Bash *{ a=a.txt; echo new > $a }* ( f() | a );"
    assert "hiway attach" in local.failure(program, "--out", "out", status=2)
    assert (local.folder / "out/a.txt").read_text() == "mine"
    fetched = local.json("attach", "last", "--out", "other")
    assert with_contents(fetched["results"]) == [{"file": "new\n"}]
    assert local.run()["results"] != local.run()["results"]


def test_a_failure_is_retried_once_and_reported_in_full(anywhere):
    report = anywhere.failure("""\
        def picky( x : Str ) -> <y : Str> in Bash *{
          seq 100000
          exit 3
        }*
        picky( x = "it's" );""")
    attempts = anywhere.records(records.AttemptStarted)
    assert len(attempts) == 2
    for part in (
        "main.cfl:5:1: error: task 1, `picky`, failed 2 times: exit status 3",
        f"node: {attempts[1].node}",
        "|   exit 3",
        "| 100000",
        "Resume it with: hiway run --resume main.cfl",
    ):
        assert part in report
    assert "bytes omitted" in anywhere.hiway("logs", "last", "picky").stdout


def test_a_task_finds_nothing_of_those_that_had_its_slot_before(local):
    program = """
        def litter( i : Str ) -> <o : Str> in Bash *{
          o=$i$(ls -A . ~ $TMPDIR | grep -v : | tr -d '\\n'); touch a ~/b $TMPDIR/c ../d
          case $i in 1) chmod 400 $0;; 2) ln $0 link; chmod 500 .;; 3) rm $0;; esac
        }*
        def perl( i : Str ) -> <o : Str> in Perl *{ $o = $i; }*
        def early( i : Str ) -> <o : Str> in Bash *{ exit 0 }*
        let o : Str = fold o = "", i <- [0, 1, 2, 3, 4 : Str] do
          if ( o == "x" ) then o else ( litter( i = i ) | o ) end end;
        for i <- [0, 1, 2, 3, 4 : Str] do ( litter( i = i ) | o ) : Str end; perl( i = o ); early( i = o );"""
    ran = local.run(program, "--slots", "1", status=1)
    assert ran["results"] == [list("01234"), {"o": "4"}, None]


def test_a_task_that_fails_once_still_succeeds(local):
    program = f"""
        def flaky() -> <o : Str> in Bash *{{
          mkdir {local.folder}/tried && exit 1
          o=fine
        }}*
        ( flaky() | o );"""
    assert local.results(program) == ["fine"]


def test_later_queries_are_answered_after_one_has_failed(local):
    program = 'def f() -> <o : Str> in Bash *{ o=1 }* error "no" : Str; ( f() | o );'
    ran = local.run(program, status=1)
    assert (ran["status"], ran["results"]) == ("failed", [None, "1"])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("exit 0", "exited before its end"),
        ("true", "`f`"),
        ("f=", "must name a file"),
        ("f=pipe; mkfifo $f", "neither a regular file nor a directory"),
        ("f=link; ln -s nowhere $f", "broken link"),
        ("f=loop; mkdir $f; ln -s . $f/again", "Too many levels"),
        ("f=d; mkdir $f; touch $f/$'\\xff'", "is not UTF-8"),
        ("kill -9 $$", "killed by signal 9"),
        ("kill -9 $PPID; sleep 300", "supervised the task"),
    ],
)
def test_ways_to_fail(local, body, words):
    assert words in local.failure(f"def t() -> <f : File> in Bash *{{ {body} }}* t();")


def test_no_task_can_harm_an_original_or_another_output(anywhere):
    anywhere.write("keep/precious.txt", "safe")
    large = random.Random(1).randbytes(33 * 2**20)
    anywhere.write("small.txt", "small\n")
    anywhere.write("large.bin", large)
    results = anywhere.results(f"""
        def vandal( a : File, b : File ) -> <x : File, y : File, size : Str> in Bash *{{
          echo more >> $a; echo more >> $b; size=$(wc -c < $b)
          ln -s {anywhere.folder}/keep link
          mkdir d e; x=d/a.txt; y=$PWD/e/a.txt; echo d > $x; echo e > $y
          chmod 500 d; cd /
        }}*
        def size( fs : [File], s : Str ) -> <n : Str> in Bash *{{ n=$(cat "${{fs[@]}}" | wc -c) }}*
        let <x = x : File, y = y : File, size = s : Str> = vandal( a = 'small.txt', b = 'large.bin' );
        [x, y : File]; s; ( size( fs = ['small.txt', 'large.bin', x, y : File], s = s ) | n );""")
    assert results == [
        [{"file": "d\n"}, {"file": "e\n"}],
        str(len(large) + 5),
        str(len(large) + 10),
    ]
    assert (anywhere.folder / "large.bin").read_bytes() == large
    assert (anywhere.folder / "small.txt").read_text() == "small\n"
    assert (anywhere.folder / "keep/precious.txt").read_text() == "safe"


def test_directories_large_files_and_many_small_ones_pass_through_tasks(anywhere):
    anywhere.write("tree/deep/er/run.sh", "#!/bin/sh\necho ran\n").chmod(0o755)
    (anywhere.folder / "tree/empty").mkdir()
    ran = anywhere.run(
        f"""
        def grow( t : File ) -> <u : File, inside : File> in Bash *{{
          u=$t; $t/deep/er/run.sh > $t/said
          inside=$t/big; head -c 3000000 /dev/urandom > $inside
          for i in $(seq 100); do head -c 200000 /dev/urandom > $t/part$i; done
          (cd $t; sha256sum big part* > sums)
        }}*
        def check( t : File, big : File ) -> <u : File> in Bash *{{
          cmp $t/big $big; (cd $t; sha256sum -c sums); u=$t
        }}*
        let <u = u : File, inside = inside : File> = grow( t = '{anywhere.folder}/tree/' );
        ( check( t = u, big = inside ) | u );""",
    )
    tree = Path(ran["results"][0]["file"])
    assert tree.name == "tree"
    assert (tree / "said").read_text() == "ran\n"
    assert (tree / "empty").is_dir()
    assert os.access(tree / "deep/er/run.sh", os.X_OK)
    assert anywhere.shell(f"cd {tree}; sha256sum -c sums").count("OK") == 101


def test_awkward_file_names_survive_two_tasks(anywhere):
    names = ["a b", "a#1", "50%25", "a+b", "chr1:5", "é☕", "-n", "$(x)", "#LATEST", "n" * 250]
    for name in names:
        anywhere.write(f"in/{name}", name)
    ran = anywhere.run(
        """
        def copy( f : File ) -> <g : File> in Bash *{ mkdir to; g="to/$f"; cp -- "$f" "$g" }*
        let fs : [File] = [: File];
        for f : File <- fs do ( copy( f = ( copy( f = f ) | g ) ) | g ) : File end;""",
        *("--set", "fs=" + json.dumps([f"in/{name}" for name in names])),
    )
    paths = [Path(each["file"]) for each in ran["results"][0]]
    assert [path.name for path in paths] == [path.read_text() for path in paths] == names


def test_a_name_may_grow_through_a_hundred_calls(local):
    local.write("a.txt", "a")
    ran = local.run(f"""
        def f( x : File ) -> <y : File> in Bash *{{ y=sorted_$x; cp $x $y }}*
        fold x = 'a.txt', i <- [{", ".join("0" * 100)} : Str] do ( f( x = x ) | y ) end;""")
    assert ran["results"][0]["file"].endswith("sorted_sorted_a.txt")


def test_tasks_run_side_by_side_but_within_the_slots(anywhere):
    program = f"""
        def meet( i : Str ) -> <n : Str> in Bash *{{
          cd {anywhere.folder}; touch in$i been$i
          until [ $(ls been* | wc -l) -ge 3 ]; do sleep 0.05; done
          here=(in*); n=${{#here[@]}}; sleep 0.2; rm in$i
        }}*
        for i <- [1, 2, 3, 4, 5, 6 : Str] do ( meet( i = i ) | n ) : Str end;"""
    assert max(anywhere.results(program, "--slots", "3")[0]) == "3"


def test_a_task_leaves_no_process_but_its_late_writers_finish(anywhere):
    (pid, text), *_ = (
        each.values()
        for each in anywhere.results("""
        def f() -> <pid : Str, text : File> in Bash *{
          pid=$(setsid sh -c 'sleep 300 >/dev/null & echo $!')
          text=late.txt; echo late > >(sleep 0.3; cat > $text)
          read -r nothing || true
        }*
        f();""")
    )
    assert not is_alive(int(pid))
    assert text == {"file": "late\n"}


def test_ctrl_c_stops_everything(anywhere):
    with anywhere.spawn(*sleeper(anywhere, "--json")) as client:
        pids = sleeping_processes(anywhere)
        client.send_signal(signal.SIGINT)
        stdout, stderr = client.communicate(timeout=30)
    assert client.returncode == 130, stderr
    assert json.loads(stdout)["status"] == "interrupted"
    assert "Resume it with" in stderr
    assert not any(map(is_alive, pids))
    assert anywhere.json("status", "last")["status"] == "interrupted"


def test_tasks_end_with_a_killed_local_client(local):
    with local.spawn(*sleeper(local)) as client:
        pids = sleeping_processes(local)
        client.kill()
    eventually(lambda: not any(map(is_alive, pids)))
    assert local.json("status", "last")["status"] == "interrupted"
    eventually(lambda: not any((local.folder / ".hiway/scratch").iterdir()))


def test_detach_status_logs_and_kill(anywhere):
    run = anywhere.hiway(*sleeper(anywhere, "--detach")).stdout.strip()
    pids = sleeping_processes(anywhere)
    status = anywhere.json("status", run[:-1])
    assert (status["run"], status["status"], status["tasks"]["running"]) == (run, "running", 1)
    eventually(lambda: "nap" in anywhere.hiway("logs", "last").stdout)
    anywhere.hiway("kill", "last")
    eventually(lambda: not any(map(is_alive, pids)), 5)
    assert "interrupted" in anywhere.hiway("status", run).stdout


def test_a_detached_run_delivers_on_attach(anywhere):
    program = "def f() -> <a : File> in Bash *{ a=a; echo hello | tee $a }* ( f() | a );"
    run = anywhere.run(program, "--detach")["run"]
    assert with_contents(anywhere.json("attach", run)["results"]) == [{"file": "hello\n"}]
    assert "\nhello\n" in anywhere.hiway("logs", run, "1").stdout


def test_a_killed_worker_costs_its_task_no_retry(anywhere):
    anywhere.write("hiway.toml", "[tasks.once]\nretries = 0")
    program = f"""
        def once() -> <o : Str> in Bash *{{
          if mkdir {anywhere.folder}/tried; then
            read -r _ _ _ worker _ < /proc/$PPID/stat; kill -9 $worker; sleep 300
          fi
          o=fine
        }}*
        ( once() | o );"""
    assert anywhere.results(program) == ["fine"]
    endings = [each.report.ending for each in anywhere.records(records.AttemptEnded)]
    assert endings == ["lost", "succeeded"]


def test_a_missing_interpreter_is_reported_before_the_tasks_ahead_of_it_end(anywhere):
    anywhere.write("hiway.toml", '[interpreters]\nperl = "no-such-perl -w"')
    report = anywhere.failure("""
        def slow() -> <o : Str> in Bash *{ sleep 300; o=1 }*
        def last( s : Str ) -> <o : Str> in Perl *{ $o = $s; }*
        last( s = ( slow() | o ) );""")
    assert "the Perl interpreter `no-such-perl -w` was not found" in report
    assert "[interpreters]" in report


def test_a_missing_input_matters_only_if_a_call_receives_it(anywhere):
    program = """
        def f( x : File ) -> <o : Str> in Bash *{ o=1 }*
        if false then f( x = 'absent' ) else <o = 2> end;"""
    assert anywhere.results(program) == [{"o": "2"}]


def test_settings_reach_a_task_and_nothing_of_ours_does(anywhere):
    anywhere.write("hiway.toml", '[tasks."sh*".env]\nA = "x"\nB = "x"\n[tasks.show.env]\nB = "$y"')
    program = """
        def show() -> <vars : [Str]> in Bash *{
          mapfile -t vars < <(env); test -w ~
          python3 -c 'import multiprocessing; multiprocessing.Manager()'  # A socket in TMPDIR.
        }*
        ( show() | vars );"""
    variables = dict(line.split("=", 1) for line in anywhere.results(program)[0] if "=" in line)
    assert (variables["A"], variables["B"]) == ("x", "$y")
    ours = {"LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "HIWAY_REMEDY", "HIWAY_LIBRARY_PATH"}
    assert not (variables.keys() - anywhere.env.keys()) & ours


def test_the_record_has_the_peak_memory_of_the_whole_tree(local):
    local.run("""
        def hog() -> <o : Str> in Bash *{
          for i in 1 2; do python3 -c 'import time; x = b"x" * 100_000_000; time.sleep(1)' & done
          wait; o=1
        }*
        hog();""")
    (ended,) = local.records(records.AttemptEnded)
    assert 200e6 < ended.report.usage.peak_memory_bytes < 300e6
    assert 0 < ended.report.usage.cpu_s < ended.report.usage.run_s * 2


def test_the_store_is_private(local):
    local.run("1;")
    assert (local.folder / ".hiway").stat().st_mode & 0o077 == 0


def test_ctrl_c_stops_an_evaluation_that_would_take_years(local):
    levels = "".join(f"def f{i + 1}() -> Bool {{ ( f{i}() and f{i}() ) }}\n" for i in range(60))
    with local.spawn(*local.run_command(f"def f0() -> Bool {{ true }} {levels} f60();")) as client:
        assert "has started" in client.stderr.readline()
        client.send_signal(signal.SIGINT)
        client.communicate(timeout=8)
    assert client.returncode == 130
    assert local.json("status", "last")["status"] == "interrupted"


def test_ctrl_c_in_the_making_of_an_http_response_shows_no_traceback(local):
    script = """
import http.client, unittest.mock
from hiway_py import api
from hiway_py.cli.main import main
interrupted = unittest.mock.Mock(**{"makefile.side_effect": KeyboardInterrupt})
api.list_runs = lambda *_, **__: http.client.HTTPResponse(interrupted)
main(["runs"])"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=local.folder,
        env=local.env,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (130, "")
