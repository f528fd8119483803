"""Every foreign language, run by its real interpreter the way a worker runs it."""

import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from dialects import DIALECTS
from hiway_provenance.values import Function, Port
from hiway_py.errors import TaskError
from hiway_py.worker.bindings import binding_for
from hiway_py.worker.bindings.base import Call
from hiway_py.worker.bindings.matlab import Matlab
from hiway_py.worker.bindings.reply import END, read_reply
from programs import require

AWKWARD = [
    *("", " ", "\n", "a\n\n", "\r\n", "\t", "\\", "\\\\", "a\\", "\\\n", r"C:\new\table", "\x012"),
    *("it's", '"', "'''", '"""', "*", "-n", "%s %d", "$HOME @x", "$(false)", "`false`", "#{1}"),
    *(r"\u0041", "\u2028\\u0041\\", r"\U+221E", "}*", "*/", "; # %", "NA", "007", "1e5", "true"),
    *("grüße", "☕", "😀", "\ufeff", "\u202e", "\ufffe\uffff", "\U0010ffff", "1", "?", "\nÿÀ\n"),
    "".join(map(chr, range(1, 0x180))),
]
AWKWARD_FILE_NAMES = ["a b", "-n", "a=b", "$(x)", "é☕", "it's", "a$b.txt", "_result"]


class BodyFailedError(Exception):
    pass


class ExitedEarlyError(Exception):
    pass


def ports(signature):
    pairs = (port.split(":") for port in signature.split())
    return tuple(Port(name, kind.strip("[]"), kind.startswith("[")) for name, kind in pairs)


def port_for(name, value):
    items = value if isinstance(value, list) else [value]
    kind = "Bool" if items and isinstance(items[0], bool) else "Str"
    return Port(name, kind, isinstance(value, list))


class Runner:
    """Does what a worker does, in the C locale and in a folder with an awkward name."""

    def __init__(self, dialect, folder):
        require(dialect.interpreter.split()[0])
        self.dialect = dialect
        self.language = dialect.language
        self.binding = binding_for(dialect.language)
        self.folder = folder
        self.locale = "C"

    def name(self, name):
        return name.capitalize() if self.language == "Erlang" else name

    def say(self, statement, to="", source=""):
        names = {"TO": to, "FROM": source}
        return re.sub("TO|FROM", lambda word: names[word[0]], statement)

    def prepare(self, body, outputs, arguments, files):
        """The first of `files` is Awk's input, if the arguments do not start with a file."""
        parameters = [
            Port(name, "File")
            if isinstance(value, str) and value in files
            else port_for(name, value)
            for name, value in arguments.items()
        ]
        if self.language == "Awk":
            if not parameters or parameters[0].kind != "File":
                parameters.insert(0, Port("awk_input", "File"))
                arguments = {"awk_input": next(iter(files)), **arguments}
            outputs = (*outputs, Port("result", "File"))
        function = Function("f", self.language, body, tuple(parameters), outputs)
        private = Path(tempfile.mkdtemp(prefix="é '\" $x ", dir=self.folder))
        script, reply = private / self.binding.script_name, private / "reply"
        return Call(function, arguments, str(script), str(reply))

    def __call__(self, body, outputs, arguments=None, files=None):
        files = files or {"input.txt": "a\nb\nc\n"}
        outputs = ports(outputs) if isinstance(outputs, str) else outputs
        call = self.prepare(body, outputs, arguments or {}, files)
        self.sandbox = Path(tempfile.mkdtemp(dir=self.folder))
        for name, content in files.items():
            (self.sandbox / name).write_text(content)
        self.script = self.binding.script(call)
        Path(call.script_path).write_bytes(self.script.encode())

        log = Path(call.script_path).with_name("log")
        result = self.binding.stdout_file(call)
        with log.open("ab") as errors, (self.sandbox / result if result else log).open("ab") as out:
            status = subprocess.call(
                self.binding.command(self.dialect.interpreter.split(), call),
                cwd=self.sandbox,
                env={**os.environ, "LC_ALL": self.locale},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
            )
        self.log = log.read_text(errors="replace")
        if status != 0:
            raise BodyFailedError(self.log[:2000])
        if not os.path.exists(call.reply_path):
            raise ExitedEarlyError(self.log[:2000])
        values = self.binding.outputs(call, Path(call.reply_path).read_bytes())
        if result:
            self.printed = (self.sandbox / values.pop("result")).read_text()
        return values

    def assert_copies(self, values, *, then=None, names=None):
        """Pass each value in under one name of a pair, and expect it back under the other."""
        names = names or [(self.name(f"i{n}"), self.name(f"o{n}")) for n in range(len(values))]
        arguments, expected, statements = {}, {}, []
        for (source, to), value in zip(names, values, strict=True):
            arguments[source] = expected[to] = value
            copy = (isinstance(value, list) and self.dialect.copy_list) or self.dialect.copy
            statements.append(self.say(copy, to, source))
        body = self.dialect.separator.join([*statements, then] if then else statements)
        got = self(body, tuple(port_for(*item) for item in expected.items()), arguments)
        assert [name for name in expected if got[name] != expected[name]] == []

    def accepts(self, name):
        try:
            self.binding.script(self.prepare("", (Port(name, "Str"),), {}, ["input.txt"]))
        except TaskError:
            return False
        return True


@pytest.fixture(params=DIALECTS)
def run(request, tmp_path):
    return Runner(DIALECTS[request.param], tmp_path)


def only(*dialects):
    return pytest.mark.parametrize("run", dialects, indirect=True)


def random_text(generator):
    def piece():
        if generator.random() < 0.8:
            return generator.choice(AWKWARD)[:8]
        return chr(generator.choice([*generator.sample(range(1, 0xD800), 2), 0x1F600, 0xE000]))

    return "".join(piece() for _ in range(generator.randrange(12)))


# Every language


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_values_cross_unchanged(run, locale):
    run.locale = locale
    generator = random.Random(f"{run.language} {locale}")
    texts = [random_text(generator) for _ in range(300)]
    lists = [AWKWARD, texts, [""], ["a b"], ["*"], [True], [False, True, False]]
    empty = [] if run.language == "Gnuplot" else [[]]
    run.assert_copies([True, False, *AWKWARD, *texts[:30], *lists, *empty])
    assert "error" not in run.log.lower()


def test_large_values_cross_unchanged(run):
    line = 'It\'s a "line" of $text; \\ é ☕ 😀 and some more words to go with it\n'
    text = line * (3_000_000 // len(line.encode()))
    run.assert_copies(
        [text, [f"{n} é" for n in range(20_000)], [n % 3 == 0 for n in range(20_000)]]
    )


def test_nul_crosses_or_is_refused(run):
    if run.language in ("Bash", "Gnuplot", "R"):
        for value in ("a\0b", ["a", "\0"]):
            with pytest.raises(TaskError, match="argument `i0` has a NUL"):
                run.assert_copies([value])
    else:
        run.assert_copies(["a\0b", ["\0", "\0001"]])


@pytest.mark.parametrize("as_outputs", [False, True])
def test_any_word_of_the_script_can_name_a_parameter_or_an_output(run, as_outputs):
    outputs = ports(" ".join(run.name(port) for port in ("o0:Str", "o1:[File]", "o2:[Bool]")))
    arguments = {run.name("i0"): "\n", run.name("i1"): ["a"]}
    script = run.binding.script(run.prepare("", outputs, arguments, ["input.txt"]))
    words = {*re.findall(r"\b[A-Za-z]\w*", script, re.ASCII), "TMP", "x", "cat", "json", "char"}
    names = sorted(w for w in words - {"awk_input"} if run.accepts(w) and not w[-1].isdigit())
    pairs = [(run.name(f"i{n}"), name) for n, name in enumerate(names)]
    samples = ["a\nb", ["c", "d"], True, [False]]
    values = [samples[n % len(samples)] for n in range(len(names))]
    run.assert_copies(values, names=pairs if as_outputs else [pair[::-1] for pair in pairs])


def test_outputs_survive_whatever_else_the_body_does(run):
    run.assert_copies(["a é", ["a", "b c"], True, [False, True]], then=run.dialect.mischief)


def test_a_body_may_end_in_a_comment(run):
    name = run.name("o")
    body = f"{run.say(run.dialect.copy, name, run.name('i'))} {run.dialect.comment} the end"
    assert run(body, f"{name}:Str", {run.name("i"): "a"}) == {name: "a"}


@pytest.mark.parametrize(("name", "kind"), [("process", "Str"), ("eps", "[Bool]")])
def test_an_empty_body_leaves_its_output_unset(run, name, kind):
    name = run.name(name)
    if run.language in ("Awk", "Perl"):
        assert run("", f"{name}:{kind}") == {name: "" if kind == "Str" else []}
    else:
        with pytest.raises(TaskError, match=f"output `{name}` is not set"):
            run("", f"{name}:{kind}")


def test_a_body_that_exits_early_leaves_no_reply(run):
    with pytest.raises(ExitedEarlyError):
        run.assert_copies(["a"], then=run.dialect.leave)


def test_an_output_that_is_not_text_is_named(run):
    name = run.name("o")
    with pytest.raises(TaskError, match=f"output `{name}` is not valid UTF-8"):
        run(run.say(run.dialect.not_utf8, name), f"{name}:Str")


@only(*(key for key, dialect in DIALECTS.items() if dialect.read_line))
def test_a_body_can_open_files_with_awkward_names(run):
    files = {name: f"text{n}\n" for n, name in enumerate(AWKWARD_FILE_NAMES)}
    arguments = {run.name(f"i{n}"): name for n, name in enumerate(files)}
    expected = {run.name(f"o{n}"): f"text{n}" for n in range(len(files))}
    reads = [
        run.say(run.dialect.read_line, *pair) for pair in zip(expected, arguments, strict=True)
    ]
    outputs = tuple(Port(name, "Str") for name in expected)
    assert run(run.dialect.separator.join(reads), outputs, arguments, files) == expected


def test_the_line_of_a_syntax_error_is_its_line_in_the_script(run):
    with pytest.raises(BodyFailedError) as failure:
        run.assert_copies(["a\nb\rc\u2028d", ["\n", "\f"]], then="x = ) = = ;")
    line = run.script[: run.script.index("x = ) = =")].count("\n") + 1
    assert re.search(rf"(line |:){line}\b", str(failure.value))


@pytest.mark.parametrize(
    ("language", "name"),
    [
        *((language, "my-x") for language in ("Bash", "Python", "Perl", "R", "Octave", "Matlab")),
        *((language, "a; b") for language in ("Racket", "Wal", "Gnuplot")),
        ("Bash", "RANDOM"),
        ("Bash", "OPTIND"),
        ("Python", "lambda"),
        ("Javascript", "this"),
        ("Java", "int"),
        ("Erlang", "lower"),
        ("Elixir", "Upper"),
        ("Matlab", "x" * 64),
        ("Awk", "length"),
    ],
)
def test_a_name_that_the_language_cannot_hold_is_refused(language, name):
    port = Port(name, "Str")
    for parameters, outputs in (((port,), ()), ((), (port,))):
        call = Call(Function("f", language, "", parameters, outputs), {name: ""}, "/s", "/r")
        with pytest.raises(TaskError, match=f"`{name}` cannot name a variable in {language}"):
            binding_for(language).script(call)


def test_a_reply_that_is_cut_short_anywhere_is_an_error():
    outputs = ports("a:Str b:[Str] c:[Bool]")
    reply = b"".join(field + END for field in (b"1", b"x", b"2", b"", b"y", b"0"))
    assert read_reply(outputs, reply) == {"a": "x", "b": ["", "y"], "c": []}
    for length in range(len(reply)):
        with pytest.raises(TaskError, match="stopped before"):
            read_reply(outputs, reply[:length])


def test_binary_data_that_looks_like_the_end_of_a_field_is_an_error():
    with pytest.raises(TaskError, match="more than its outputs"):
        read_reply(ports("a:Str"), b"1" + END + b"x" + END + b"y" + END)


def test_only_the_language_asked_for_is_imported():
    code = (
        "import sys; from hiway_py.worker.bindings import binding_for; binding_for('Perl');"
        "print(*sorted(m.rpartition('.')[2] for m in sys.modules if '.bindings.' in m))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == ["base", "literals", "perl", "reply"]


# One language at a time


@pytest.mark.parametrize(
    ("run", "body", "kind", "expected"),
    [
        ("bash", "o=(first second)", "Str", "first"),
        ("bash", "o=([4]=first [7]=second)", "Str", "first"),
        ("bash", r"o='a\tb'", "Str", r"a\tb"),
        ("bash", "o=$(cat <<'END'\n  $a\n\tb\nEND\n)\ncat <<END\nEND", "Str", "  $a\n\tb"),
        ("bash", "o=yes", "Bool", False),
        ("bash", "o='true false'", "[Bool]", [True, False]),
        ("bash", "o=", "[Str]", []),
        ("bash", "declare -a o", "[Str]", []),
        ("bash", "declare -A o=([key]='a b')", "[Str]", ["a b"]),
        ("bash", "declare -ra o=('a b')", "[Str]", ["a b"]),
        ("bash", "readonly o='a b'", "[Str]", ["a", "b"]),
        ("bash", "IFS=,; o=$'a,b c\\nd'", "[Str]", ["a,b", "c", "d"]),
        ("bash", "touch 'p 2' p1; set -f; o=p*; cd /", "[File]", ["p 2", "p1"]),
        ("bash", "mkdir d; cd d; touch a; o=*", "[Str]", ["a"]),
        ("bash", "trap 'echo x' DEBUG EXIT; trap 'exit 1' ERR; o=(a)", "[Str]", ["a"]),
        ("bash", "o=a; false && o=b", "Str", "a"),
        ("python", '\n# c\n\to = """a\n\t b\n"""\n\tfrom os import *\n', "Str", "a\n\t b\n"),
        ("python", "\n    # indented comment\no = 1.5", "Str", "1.5"),
        ("python", "# coding: latin-1\no = 'é'", "Str", "é"),
        ("python", "o = (n for n in range(2))", "[Bool]", [False, True]),
        ("python", "import pathlib; o = {pathlib.Path('a')}", "[File]", ["a"]),
        ("python", '\n """Doc."""\n from __future__ import annotations\n o: no = 1', "Str", "1"),
        ("python", "o = '''\nfrom __future__ import x'''", "Str", "\nfrom __future__ import x"),
        ("perl", 'use utf8; $o = "é" . chr(0x2615);', "Str", "é☕"),
        (
            "perl",
            '@o = (0, "", "0.0", undef, "false");',
            "[Bool]",
            [False, False, True, False, True],
        ),
        ("javascript", "o = 6 * 7; setTimeout(() => { o = 0 })", "Str", "42"),
        ("gawk", "END { o = NR / 2 }", "Str", "1.5"),
        ("mawk", 'END { split("b a", o) }', "[Str]", ["b", "a"]),
        ("r", "o <- 100000", "Str", "1e+05"),
        ("r", 'o <- list(1.5, "a", TRUE, c(1, 2))', "[Str]", ["1.5", "a", "TRUE", "1 2"]),
        ("r", 'o <- iconv("é", "UTF-8", "latin1")', "Str", "é"),
        ("r", 'rm(list = ls()); o <- readLines(stdin())\no <- c(o, "a")', "[Str]", ["a"]),
        ("gnuplot", "o = 6 * 7", "Str", "42"),
        ("octave", "1;\nfunction y = f(), y = 'a'; end\no = f(); clear f", "Str", "a"),
        ("octave", "clear all; o = {};", "[Bool]", []),
        ("racket", '(define o (string-join (list "a" "b")))', "Str", "a b"),
        ("java", "int o = 42;", "Str", "42"),
    ],
    indirect=["run"],
)
def test_an_output_is_read_as_its_language_has_it(run, body, kind, expected):
    assert run(body, f"o:{kind}") == {"o": expected}


@pytest.mark.parametrize(
    ("run", "body", "kind"),
    [
        ("bash", "o=(true yes)", "[Bool]"),
        ("python", "o = 1", "[Str]"),
        ("javascript", "o = 1", "Bool"),
        ("javascript", "o = 'true'", "Bool"),
        ("javascript", "o = 'ab'", "[Str]"),
        ("r", "o <- NA", "Bool"),
        ("java", 'String o = "true";', "Bool"),
        ("java", 'String o = "a";', "[Str]"),
        ("octave", "o = 1;", "Str"),
        ("octave", "o = 1;", "Bool"),
        ("octave", "o = 'ab';", "[Str]"),
        ("racket", '(define o "a")', "[Str]"),
        ("erlang", "O = 1", "Bool"),
        ("erlang", 'O = "ab"', "[Str]"),
        ("elixir", "o = {1}", "Str"),
    ],
    indirect=["run"],
)
def test_an_output_of_the_wrong_type_is_named(run, body, kind):
    name = run.name("o")
    with pytest.raises(TaskError, match=re.escape(f"output `{name}` is declared as {kind},")):
        run(body, f"{name}:{kind}")


@only("bash")
@pytest.mark.parametrize("failure", ["false", "false | cat", "echo $missing"])
def test_bash_stops_at_the_first_failure(run, failure):
    with pytest.raises(BodyFailedError):
        run(f"o=a\n{failure}\no=b", "o:Str")


@only("bash")
def test_bash_starts_no_process_of_its_own(run):
    # A child that has ended adds its page faults to the eleventh field of its parent's status.
    body = """a=x; b=(y); c=i*; trap 'read -ra stat < /proc/$$/stat; echo "${stat[10]}"' EXIT"""
    run(body, "a:Str b:[Str] c:[File]")
    assert run.log == "0\n"


@only("python")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_python_can_use_processes_and_modules_among_its_inputs(run, method):
    body = """
        import multiprocessing, task
        def scaled(n):
            return n * task.FACTOR
        if __name__ == "__main__":
            with multiprocessing.get_context(method).Pool(1) as pool:
                o = pool.map(scaled, [1, 2])
    """
    files = {"task.py": "FACTOR = 3"}
    assert run(body, "o:[Str]", {"method": method}, files) == {"o": ["3", "6"]}


@only("javascript")
def test_javascript_can_require_a_module_among_its_inputs(run):
    files = {"lib.js": "exports.answer = 42"}
    assert run('o = require("./lib.js").answer', "o:Str", files=files) == {"o": "42"}


@only("gawk", "mawk")
@pytest.mark.parametrize("name", [*AWKWARD_FILE_NAMES, "-"])
def test_awk_reads_its_first_parameter_and_prints_the_result(run, name):
    body = 'loud { printf "%s", toupper($0) } END { lines = NR }'
    assert run(body, "lines:Str", {"f": name, "loud": True}, {name: "a\nb\n"}) == {"lines": "2"}
    assert run.printed == "AB"
    assert (run.sandbox / name).read_text() == "a\nb\n"


@only("gawk", "mawk")
@pytest.mark.parametrize("body", ["BEGIN { exit }", "{ exit }", "NR == 3 { exit 0 }", "{ exit 3 }"])
def test_awk_fails_on_exit(run, body):
    with pytest.raises(BodyFailedError if "exit 3" in body else ExitedEarlyError):
        run(body, "")


@only("gawk", "mawk")
@pytest.mark.parametrize(
    ("body", "printed"),
    [
        ("BEGIN { while ((getline line) > 0) n++; print n }", "3\n"),
        ("{ while ((getline line) > 0) n++; print n }", "2\n"),
        ("{ print; nextfile }", "a\n"),
        ("{ next } END { print FILENAME, $0 }", "input.txt c\n"),
        ('BEGIN { ARGV[ARGC++] = "input.txt" } END { print NR }', "6\n"),
        ("NR == 2", "b\n"),
    ],
)
def test_awk_may_read_its_input_in_any_way(run, body, printed):
    run(body, "")
    assert run.printed == printed


@only("gnuplot")
def test_gnuplot_refuses_an_empty_list(run):
    with pytest.raises(TaskError, match="argument `i0` is an empty list"):
        run.assert_copies([[]])


@only("octave")
def test_octave_can_run_the_script_and_the_command_for_matlab(run):
    class MatlabOnOctave(Matlab):
        defines_functions_last = False

        def command(self, interpreter, call):
            words = super().command(interpreter, call)
            return ["--eval" if word == "-batch" else word for word in words]

    run.binding = MatlabOnOctave()
    run.assert_copies([*AWKWARD, AWKWARD, [], True, [False, True]], then="fopen('input.txt');")
