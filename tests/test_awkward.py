"""Awkward but ordinary work. The large and the slow cases are in the second suite."""

import json
import os
import time
from pathlib import Path

import pytest

from awkward import NAMES, TWO_COPIES, give_up_root, large, nothing_is_left, tree  # noqa: F401
from hiway_provenance.records import InputMissing
from hiway_provenance.values import File
from hiway_py.storage.intake import InputIntake
from hiway_py.storage.local import LocalFileSystem
from hiway_py.storage.mounts import Mounts
from hiway_py.storage.store import SMALL_BYTES, Store
from hiway_py.worker.cache import NodeCache
from programs import require


def test_awkward_names_as_large_files_and_inside_a_folder(local):
    for name in NAMES:
        local.write(f"in/{name}", large(name))
    paths = json.dumps(["in", *(f"in/{name}" for name in NAMES)])
    ran = local.run(TWO_COPIES, "--set", f"fs={paths}", "--out", "o" * 250)
    folder, *files = (Path(each["file"]) for each in ran["results"][0])
    expected = {name: large(name) for name in NAMES}
    assert tree(folder) == {path.name: path.read_bytes() for path in files} == expected


def test_a_result_whose_name_would_be_too_long_is_refused(local):
    local.write("n" * 250, "")
    report = local.failure(f"'{'n' * 250}';", "--layout", "sorted_{name}", status=2)
    assert f"the name sorted_{'n' * 250} is longer than 255 bytes" in report


@pytest.mark.slow_on_yarn
def test_untidy_tasks_of_a_user_who_is_not_root(anywhere, monkeypatch):
    give_up_root(anywhere, monkeypatch, '[tasks."*"]\nretries = 0')
    anywhere.env["HOME"] = str(anywhere.write("home/.cache/keep", "").parent.parent)
    anywhere.write("keep/precious", "safe").parent.chmod(0o555)
    anywhere.write("empty", "")
    anywhere.write("large", bytes(33 * 2**20))
    tomorrow = time.time() + 86400
    for name in ("empty", "large"):
        os.utime(anywhere.folder / name, (tomorrow, tomorrow))
    ran = anywhere.run(
        f"""
        def mess( e : File, big : File, after : Str )
          -> <sizes : Str, d : File, link : File, none : File> in Bash *{{
          test ~ -ef ../home; test $TMPDIR -ef ../tmp  # They are about to be removed.
          mkdir ~/.cache; mktemp; touch ~/litter
          echo -n $after >> $e; echo -n $after >> $big; sizes=$(stat -c %s $e $big | xargs)
          d=locked; mkdir -p $d/in; head -c 300000 /dev/zero > $d/in/zeros; chmod 500 $d/in $d
          link=link; ln -s {anywhere.folder}/keep $link; ln -s {anywhere.folder}/keep ~/link
          none=none; touch $none
          mkdir -p closed/in; chmod 0 closed; chmod 500 .
          case $after in
            x) rm -rf $TMPDIR ~ ;;
            0*) rm -rf $TMPDIR/* ~/.cache ~/*; chmod 500 $TMPDIR ~ ;;
          esac
        }}*
        let <sizes = a : Str> = mess( e = 'empty', big = 'large', after = "x" );
        let <sizes = b : Str> = mess( e = 'empty', big = 'large', after = "0" );
        mess( e = 'empty', big = 'large', after = ( mess( e = 'empty', big = 'empty', after = b ) | sizes ) );
        a;""",
        *("--slots", "1"),
    )
    last, first = ran["results"]
    assert (first, last["sizes"]) == (f"1 {33 * 2**20 + 1}", f"5 {33 * 2**20 + 5}")
    assert tree(last["d"]["file"]) == {"in/zeros": bytes(300_000)}
    assert tree(last["link"]["file"]) == tree(anywhere.folder / "keep") == {"precious": b"safe"}
    assert Path(last["none"]["file"]).read_bytes() == b""
    assert (anywhere.folder / "keep").stat().st_mode & 0o777 == 0o555
    assert (anywhere.folder / "large").stat().st_size == 33 * 2**20
    assert tree(anywhere.folder / "home") == {".cache/keep": b""}


def test_a_string_of_three_megabytes_goes_in_and_out(local):
    text = "it's é☕ \\ $x\n" * 190_000
    program = f"""
        def make() -> <s : Str> in Python *{{ s = {text[: len(text) // 190_000]!r} * 190_000 }}*
        def keep( s : Str ) -> <t : Str> in Bash *{{ t=$s. }}*
        ( keep( s = ( make() | s ) ) | t );"""
    assert len(text.encode()) > 3_000_000
    assert local.results(program) == [text + "."]


@pytest.mark.parametrize(
    ("language", "program", "install", "body"),
    [
        (
            *("Python", "/usr/bin/python3"),
            'd=$(/usr/bin/python3 -m site --user-site); mkdir -p $d; echo "o = 42" > $d/mine.py',
            "from mine import o",
        ),
        (
            *("R", "Rscript"),
            """d=$(Rscript -e 'cat(path.expand(Sys.getenv("R_LIBS_USER")))')
            mkdir -p $d; echo 42 > $d/mine""",
            'o <- readLines(file.path(.libPaths()[1], "mine"))',
        ),
        (
            *("Racket", "racket"),
            """d=$(racket -n -l racket/base -l setup/dirs -e '(display (find-user-collects-dir))')
            mkdir -p $d/mine; echo '#lang racket/base (provide n) (define n 42)' > $d/mine/main.rkt""",
            "(require mine) (define o n)",
        ),
    ],
    ids=["Python", "R", "Racket"],
)
def test_local_tasks_find_the_packages_in_the_users_home(local, language, program, install, body):
    require(program)
    local.env["HOME"] = str(local.write("home/.keep", "").parent)
    for name in ("PYTHONUSERBASE", "R_LIBS_USER", "PLTADDONDIR", "XDG_DATA_HOME"):
        local.env.pop(name, None)
    local.shell(install)
    local.write("hiway.toml", '[interpreters]\npython = "/usr/bin/python3"')
    assert local.results(f"def f() -> <o : Str> in {language} *{{ {body} }}* ( f() | o );") == [
        "42"
    ]


def test_java_is_started_in_a_locale_that_knows_any_name(local):
    require("javac")
    local.env["LC_ALL"] = "C"
    local.write("é☕", "four")
    program = """
        def f( x : File ) -> <n : Str> in Java *{ long n = new File(x).length(); }*
        ( f( x = 'é☕' ) | n );"""
    assert local.results(program) == ["4"]


def test_a_setting_gives_tasks_the_users_home(local):
    local.write("home/.toolrc", "mine")
    local.write("hiway.toml", f'[tasks."*"]\nenv.HOME = "{local.folder}/home"')
    program = "def f() -> <o : Str> in Bash *{ o=$(cat ~/.toolrc) }* ( f() | o );"
    assert local.results(program) == ["mine"]


class Busy(LocalFileSystem):
    """Makes a change just after each read of one file, a moment that no test could hit."""

    def __init__(self, name, change):
        self.name, self.change = name, change

    def read(self, location, offset=0, length=None):
        yield from super().read(location, offset, length)
        if location.endswith(self.name):
            time.sleep(0.02)  # A tick of the file system's clock.
            self.change()


def look_up(folder, path, files):
    mounts = Mounts()
    mounts.local = files
    return InputIntake(Store(f"{folder}/store", mounts), "run").look_up(path, str(folder))


@pytest.mark.parametrize("size", [10, SMALL_BYTES + 1])
@pytest.mark.parametrize(
    ("path", "culprit", "change"),
    [
        ("d/b", "d/b", lambda d, size: (d / "b").write_bytes(os.urandom(size))),
        ("d", "d/a", lambda d, size: (d / "a").write_bytes(os.urandom(size))),
        ("d", "d", lambda d, size: (d / os.urandom(4).hex()).touch()),
    ],
)
def test_an_input_that_keeps_changing_as_it_is_taken_in_is_named(
    local, size, path, culprit, change
):
    for name in "ab":
        local.write(f"d/{name}", bytes(size))
    answer = look_up(local.folder, path, Busy("d/b", lambda: change(local.folder / "d", size)))
    assert isinstance(answer, InputMissing)
    assert answer.reason == f"{local.folder}/{culprit} changed while it was being read"
    assert not answer.hint


def test_a_folder_that_changes_once_is_taken_as_it_is_afterwards(local):
    paths = [local.write(f"d/{name}", "old") for name in "abc"]

    def renew():
        for path in paths:
            if path.read_text() == "old":
                path.write_text("new")

    taken = look_up(local.folder, "d", Busy("d/b", renew)).file
    assert taken.hash == look_up(local.folder, "d", LocalFileSystem()).file.hash


@pytest.mark.parametrize("path", ["d/large", "d"])
def test_a_large_input_that_changes_between_two_tasks_is_named(local, path):
    local.write("d/large", large(""))
    report = local.failure(f"""
        def f( x : File, after : Str ) -> <o : Str> in Bash *{{
          o=done; echo changed 1<> {local.folder}/d/large
        }}*
        f( x = '{path}', after = ( f( x = '{path}', after = "" ) | o ) );""")
    assert f"the input {local.folder}/d/large has changed since it was first read" in report


def test_the_work_of_the_cache_grows_linearly_and_its_bound_holds(tmp_path, monkeypatch):
    seen, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: [seen.append(e) or e for e in scandir(path)])
    cache = NodeCache(f"{tmp_path}/cache", Store(str(tmp_path), Mounts()), 10_000, 1.0)
    for number in range(2000):
        (path := tmp_path / "output").write_bytes(bytes(10))
        cache.keep(File("f", str(number), 10), str(path))
        path.unlink()
    assert len(seen) < 20 * 2000
    assert 1000 <= len(os.listdir(tmp_path / "cache")) < 1100
