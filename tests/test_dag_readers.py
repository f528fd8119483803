"""Reading DAX, Pegasus YAML and WfFormat: what they mean, and what is refused."""

import gzip
import json
import random
import re
import shlex
import subprocess
import sys
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiway_py import languages
from hiway_py.errors import HiwayError
from hiway_py.languages.dag import read_dag
from hiway_py.languages.dag.words import split_words

DAX_2 = """\
<adag xmlns="http://pegasus.isi.edu/schema/DAX" version="2.1">
  <filename file="raw" link="input"/>
  <job id="b" name="join" runtime="2.5">
    <argument>-i<filename file="two words"/>,x 'a b'</argument>
    <uses file="two words" link="input" size="7"/>
    <uses file="helper" link="input" type="executable"/>
    <uses file="end" link="output" size="9" dontTransfer="true"/>
  </job>
  <job id="a" name="cut" runtime="1">
    <stdin file="raw" varname="in"/>
    <uses file="two words" link="output" size="8"/>
  </job>
  <child ref="b"><parent ref="a"/><parent ref="a"/></child>
</adag>
"""

DAX_3 = """\
<d:adag xmlns:d="http://pegasus.isi.edu/schema/DAX" version="3.6">
  <d:invoke when="start">true</d:invoke>
  <d:file name="raw">
    <d:metadata key="size">2 KB</d:metadata>
    <d:pfn url="gsiftp://host/raw"/><d:pfn url="file:///data/r%20w" site="pool"/>
  </d:file>
  <d:executable namespace="n" name="cut" version="1"><d:pfn url="/opt/old"/></d:executable>
  <d:executable namespace="n" name="cut" version="2">
    <d:profile namespace="pegasus" key="cores">3</d:profile>
    <d:pfn url="file:///opt/cut"><d:profile namespace="env" key="A">site</d:profile></d:pfn>
  </d:executable>
  <d:executable name="helper" installed="false"><d:pfn url="hdfs:///bin/h"/></d:executable>
  <d:transformation namespace="n" name="cut" version="2">
    <d:uses name="helper"/><d:uses name="table" executable="false"/>
  </d:transformation>
  <d:job id="a" namespace="n" name="cut" version="2">
    <d:profile namespace="pegasus" key="cores">2</d:profile>
    <d:profile namespace="pegasus" key="memory">100</d:profile>
    <d:profile namespace="condor" key="request_memory">1.5 GB</d:profile>
    <d:profile namespace="pegasus" key="runtime">4</d:profile>
    <d:profile namespace="env" key="A">job</d:profile>
    <d:uses name="raw" link="input"/>
    <d:uses name="state" link="checkpoint"/>
  </d:job>
</d:adag>
"""

YAML = """\
x-pegasus: {apiLang: python}
pegasus: 5.0.4
name: sample
profiles: {env: {A: workflow, B: workflow}}
replicaCatalog:
  replicas:
  - {lfn: raw, pfns: [{site: far, pfn: /far}, {site: local, pfn: '${DAG_DATA}/raw'}]}
transformationCatalog:
  transformations:
  - name: cut
    requires: ["n::helper:1"]
    sites: [{name: local, type: stageable, pfn: bin/cut}]
  - {name: helper, namespace: n, version: "1", sites: [{name: local, type: stageable, pfn: /h}]}
jobs:
- &first
  type: job
  id: a
  name: cut
  arguments: [no, 1.10, 010, -n 5, "'a b'", "", cut out]
  profiles: {env: {A: job}, pegasus: {cores: 2, memory: 512.0}}
  uses:
  - {lfn: raw, type: input, size: 5}
  - {lfn: cut out, type: output, stageOut: false, metadata: {size: "6"}}
- <<: *first
  id: b
  name: wc
  arguments:
  stdin: cut out
  stdout: end
  uses: []
jobDependencies:
- {id: a, children: [b]}
"""


def wfformat(version="1.5", system="Pegasus", **changes):
    tasks = [
        {"id": "b", "name": "second", "parents": [], "children": [], "inputFiles": ["x"]},
        {"id": "a", "name": "first", "parents": [], "children": ["b"], "outputFiles": ["x"]},
    ]
    tasks[0] |= changes
    executed = [
        {"id": "a", "runtimeInSeconds": 2, "command": {"program": "cut", "arguments": ["a b"]}},
        {"id": "b", "runtimeInSeconds": 0.5, "coreCount": 1.5, "memoryInBytes": 10**9},
    ]
    specification = {"tasks": tasks, "files": [{"id": "x", "sizeInBytes": 12}]}
    workflow = {"specification": specification, "execution": {"tasks": executed}}
    document = {"schemaVersion": version, "runtimeSystem": {"name": system}, "workflow": workflow}
    return json.dumps(document, indent=1)


def dax(body):
    return f'<adag version="3.6">\n{body}\n</adag>'


def job(name, inside=""):
    return f'<job id="{name}" name="t">{inside}</job>\n'


def uses(name, link):
    return f'<uses name="{name}" link="{link}"/>'


def profile(namespace, key, value):
    return f'<profile namespace="{namespace}" key="{key}">{value}</profile>'


def edge(parent, child):
    return f'<child ref="{child}"><parent ref="{parent}"/></child>\n'


def yaml(jobs="[{id: a, name: t}]", more=""):
    return f"pegasus: '5.0'\njobs: {jobs}\n{more}"


@pytest.fixture
def write(local, monkeypatch):
    monkeypatch.chdir(local.folder)
    monkeypatch.setenv("DAG_DATA", "/data")
    return lambda name, content: local.write(name, content).name


def test_dax_2_1(write):
    a, b = read_dag(write("w.xml", DAX_2)).jobs
    assert (a.id, a.type, a.runtime_s, a.command.stdin) == ("a", "cut", 1, "raw")
    assert (a.inputs, a.outputs, a.stage_out) == ({"raw": 0}, {"two words": 8}, {"two words": True})
    assert (b.parents, b.inputs, b.stage_out) == (["a"], {"two words": 7}, {"end": False})
    assert b.command.arguments == ["-itwo words,x", "a b"]
    assert str(b.place) == "w.xml:3:3"


def test_dax_3_6(write):
    dag = read_dag(write("w.dax", DAX_3))
    (a,) = dag.jobs
    assert (a.cores, a.memory_mb, a.runtime_s) == (3, 1536, 4)
    assert (a.command.program, a.command.environment) == ("/opt/cut", {"A": "site"})
    assert a.command.staged == {"helper": "hdfs:///bin/h"}
    assert (a.inputs, a.optional) == ({"raw": 2048, "table": 0}, ["state"])
    assert (dag.locations, dag.obstacle) == ({"raw": "/data/r w"}, None)
    assert dag.ignored == ["w.dax:2:3: warning: hiway ignores notifications (<invoke>)"]


def test_pegasus_yaml(write):
    dag = read_dag(write("w.yml", YAML))
    a, b = dag.jobs
    assert a.command.arguments == ["no", "1.10", "010", "-n", "5", "a b", "", "cut out"]
    assert (a.command.program, a.command.staged) == ("./cut", {"cut": "bin/cut", "helper": "/h"})
    assert a.command.environment == {"A": "job", "B": "workflow"}
    assert (a.inputs, a.outputs, a.cores, a.memory_mb) == ({"raw": 5}, {"cut out": 6}, 2, 512)
    assert (b.parents, b.command.arguments, b.cores, b.outputs) == (["a"], [], 2, {"end": 0})
    assert dag.locations == {"raw": "/data/raw"}
    assert str(b.place) == "w.yml:25:7"


@pytest.mark.parametrize("version", ["1.5", "1.6"])
def test_wfformat(write, version):
    a, b = read_dag(write("w.json", wfformat(version))).jobs
    assert (a.type, a.runtime_s, a.outputs, a.command.arguments) == ("cut", 2, {"x": 12}, ["a b"])
    assert (b.type, b.parents, b.cores, b.memory_mb, b.place.line) == ("second", ["a"], 2, 0, 10)
    assert read_dag(write("w.json", wfformat(version, "Nextflow"))).jobs[0].type == "first"


def test_gzip_and_letter_case(write):
    packed = gzip.compress(DAX_2.replace("\n", "\r\n").encode("utf-8-sig"))
    assert [each.place.line for each in read_dag(write("W.DAX.GZ", packed)).jobs] == [9, 3]


def test_an_input_comes_from_its_only_writer_or_the_nearest_one(write):
    text = dax(
        job("late", uses("only", "input"))
        + job("make", uses("f", "inout") + uses("only", "output"))
        + job("change", uses("f", "inout"))
        + job("aside", uses("f", "output"))
        + job("pause")
        + job("read", uses("f", "input"))
        + "".join([edge("make", "change"), edge("change", "pause"), edge("pause", "read")])
    )
    jobs = read_dag(write("w.dax", text)).jobs
    assert [(each.id, each.parents) for each in jobs[:2]] == [("make", []), ("late", [])]
    writers = {each.id: each.writers for each in jobs if each.writers}
    assert writers == {"late": {"only": "make"}, "change": {"f": "make"}, "read": {"f": "change"}}


@given(st.text(alphabet="ab '\"\\\t;*#", max_size=12))
def test_words_are_split_as_a_shell_does(text):
    try:
        expected = shlex.split(text)
    except ValueError:
        expected = None
    assert split_words(text, []) == expected


LAUGHS = "x-0: &a0 [lol]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)
FILE_CYCLE = job("a", uses("f", "input")) + job("b", uses("f", "output")) + edge("a", "b")
RING = "".join(job(n) + edge(n, (n + 1) % 3000) for n in range(3000))
MANY_HEIRS = yaml(
    json.dumps([{"id": f"j{n}", "name": "t"} for n in range(100)]),
    f"profiles: {{env: {{A: {'x' * 2**20}}}}}",
)
UNSOUND = [
    ("w.dax", dax(job("a") + job("b") + edge("a", "b") + edge("b", "a")), "2:1.*a -> b -> a"),
    ("w.dax", dax(job("a") + edge("a", "a")), "cycle: a -> a"),
    ("w.dax", dax(RING), r"0 -> 1 -> .* \(2,990 more\) -> 0"),
    ("w.dax", dax(FILE_CYCLE), "cycle.*`a` reads 'f', which `b` writes"),
    ("w.dax", dax(job("one") + edge("onr", "one")), "3:18.*id `onr`.*mean `one`"),
    ("w.dax", dax(job("a") + edge("a", "z")), "3:1.*no job has the id `z`"),
    ("w.dax", dax(job("a") + job("a")), "3:1.*two jobs have the id `a`.*line 2"),
    ("w.dax", dax(""), "has no jobs"),
    ("w.dax", dax('<dax id="a" file="sub.dax"/>'), r"sub-workflows \(<dax>\)"),
    ("w.dax", dax('<job name="t"/>'), "<job> needs a value for `id`"),
    ("w.dax", dax('<job id="a" name="t" runtime="nan"/>'), "runtime is not a number"),
    ("w.dax", dax(job("a", "<use/>")), "<use> is not supported inside <job>.*`uses`"),
    ("w.dax", dax(job("a", uses("f", "in"))), "`link` must be one of input"),
    ("w.dax", dax(job("a", profile("pegasus", "cores", -1))), "`pegasus.cores` is out of range"),
    ("w.dax", '<adag version="4.0"/>', "DAX 4.0 is not supported"),
    ("w.xml", "<html/>", "must start with <adag>, not <html>"),
    ("w.dax", dax("<job>"), "3:3.*mismatched tag"),
    ("w.dax", '<!DOCTYPE a [<!ENTITY e SYSTEM "w.dax">]>' + dax("&e;"), "1:1.*DOCTYPE.*entities"),
    ("w.dax", dax("&e;"), "undefined entity"),
    ("w.dax.gz", b"plain", "cannot read w.dax.gz: Not a gzipped file"),
    ("w.dax.gz", gzip.compress(DAX_2.encode())[:-20], "cannot read w.dax.gz"),
    ("w.dax.gz", gzip.compress(bytes(2**20)) * 1000, "unpacked, is larger than the limit"),
    ("w.yml", "", "is empty"),
    ("w.yml", "steps: []", "not a Pegasus workflow"),
    ("w.yml", "pegasus: 4.9", "Pegasus 4.9 is not supported"),
    ("w.yml", yaml("[{type: pegasusWorkflow}]"), "2:15.*sub-workflows of type `pegasusWorkflow`"),
    ("w.yml", yaml(more="jobDependency: []"), "3:16.*mean `jobDependencies`"),
    ("w.yml", yaml(more="jobDependencies: [{id: a, children: [z]}]"), "3:38.*id `z`"),
    ("w.yml", yaml(more="jobs: []"), "3:1.*`jobs` is given twice"),
    ("w.yml", yaml(more="---\na: b"), "4:1.*a second"),
    ("w.yml", yaml("[{id: a}]"), "`name` is missing in `jobs`"),
    ("w.yml", yaml("[}"), "2:8.*bad YAML"),
    ("w.yml", yaml("!!python/object/apply:os.getpid []"), "tag .* is not supported"),
    ("w.yml", yaml("[" * 500 + "]" * 500), "nested more than 32 deep"),
    ("w.yml", yaml("&a [*a]"), r"alias `\*a`"),
    ("w.yml", yaml(more=LAUGHS), "aliases of this file stand for more than 16 MB"),
    ("w.yml", MANY_HEIRS, "repeated for each job, exceed 64 MB"),
    ("w.json", wfformat("1.4"), "WfFormat 1.4 is not supported"),
    ("w.json", wfformat(children=["a"]), "cycle: b -> a -> b"),
    ("w.json", wfformat(parents=["z"]), "10:12.*no job has the id `z`"),
    ("w.json", wfformat(inputFiles=["z"]), "no file has the id `z`"),
    ("w.json", wfformat(parents="a"), r"Expected `array`.*tasks\[0\].parents"),
    ("w.json", '{"é":\n [1,, 2]}', "2:5.*malformed"),
    ("w.json", '{"a":' * 2_000_000, "nested too deeply"),
]


@pytest.mark.parametrize(("name", "content", "message"), UNSOUND, ids=[e[2] for e in UNSOUND])
def test_an_unsound_file_is_refused(write, name, content, message):
    with pytest.raises(HiwayError, match=f"(?s){message}"):
        languages.load(write(name, content), {}, ".")


CONTAINER = "transformationCatalog: {transformations: [{name: t, sites: [{pfn: t, container: c}]}]}"
REMOTE = '<file name="f"><pfn url="https://example.org/f"/></file>' + job("a", uses("f", "input"))
UNRUNNABLE = [
    ("w.dax", dax('<job id="a" name="t" runtime="1"/>'), "only runtimes and sizes.*--synthetic"),
    ("w.dax", dax(job("a", uses("a/../../f", "output"))), "leads out of the job's folder"),
    ("w.dax", dax(job("a", '<stdout name="/tmp/f"/>')), "'/tmp/f' of job `a` leads out"),
    ("w.dax", dax(job("a", "<argument>it's</argument>")), "leave a quote"),
    ("w.dax", dax(job("a", profile("pegasus", "gpus", 1))), "`pegasus.gpus` is not supported"),
    ("w.dax", dax(job("a", profile("env", "A", "${DAG_UNSET}"))), "`DAG_UNSET` is not set"),
    ("w.dax", dax(job("a", profile("env", "a[1]", "x"))), "cannot name an environment variable"),
    ("w.dax", dax(REMOTE), "`https` URLs are not supported"),
    ("w.yml", yaml(more=CONTAINER), "containers are not supported"),
    ("w.yml", yaml(more="replicaCatalog: {replicas: [{lfn: f, regex: true}]}"), "`regex`"),
    ("w.json", wfformat(), "job `b` has no command.*--synthetic"),
    ("w.json", wfformat(system="Nextflow"), "that Nextflow has recorded.*--synthetic"),
]


@pytest.mark.parametrize(("name", "content", "message"), UNRUNNABLE, ids=[e[2] for e in UNRUNNABLE])
def test_a_sound_file_may_run_only_as_stand_ins(write, name, content, message):
    loaded = languages.load(write(name, content), {}, ".")
    with pytest.raises(HiwayError, match=f"(?s){message}"):
        languages.require_runnable(*loaded)
    assert languages.require_runnable(*languages.load(name, {}, ".", synthetic=1)) == []


def test_options_of_another_language_are_refused(write):
    with pytest.raises(HiwayError, match="--set is for Cuneiform"):
        languages.load(write("w.dax", DAX_2), {"a": "b"}, ".")
    with pytest.raises(HiwayError, match="--synthetic is for Pegasus"):
        languages.load(write("w.cfl", "1;"), {}, ".", synthetic=1)
    with pytest.raises(HiwayError, match="time scale"):
        languages.load("w.dax", {}, ".", synthetic=float("nan"))


@pytest.mark.parametrize(
    ("name", "content", "unwanted"),
    [("w.yml", YAML, "yaml|expat|networkx|cuneiform"), ("w.cfl", "1;", r"languages\.dag")],
    ids=["yaml", "cuneiform"],
)
def test_a_master_imports_only_what_its_workflow_needs(write, name, content, unwanted):
    definition, _ = languages.load(write(name, content), {}, ".")
    script = (
        "import sys, msgspec, hiway_py.languages as languages;"
        "definition = msgspec.json.decode(sys.stdin.read(), type=languages.Definition);"
        "assert languages.restore(definition).advance(); print(*sys.modules)"
    )
    encoded = msgspec.json.encode(definition)
    modules = subprocess.check_output([sys.executable, "-c", script], input=encoded).decode()
    assert not re.findall(unwanted, modules.replace("msgspec.yaml", ""))


def test_loading_takes_linear_time(write):
    def seconds(count):
        chain = (job(n, uses("f", "inout")) + edge(n + 1, n) for n in range(count))
        name = write("w.dax", dax("".join(chain) + job(count)))
        began = time.process_time()
        languages.load(name, {}, ".")
        return time.process_time() - began

    assert seconds(20_000) < 30 * seconds(2_000)


ODD_PIECES = [
    *"<>&\"'[]{}:,-*!#\\/\n\t\r\0\x85é ",
    "",
    "null",
    "1e999",
    "-1",
    "9" * 5000,
    "..",
    "${",
]
ODD_PIECES += ["\\ud800", "\\0", "&#0;", "<<", "*first", "[]", "{}", "\u2028", "\ufeff"]


@pytest.mark.parametrize(
    ("name", "sample"),
    [("w.xml", DAX_2), ("w.dax", DAX_3), ("w.yml", YAML), ("w.json", wfformat())],
    ids=["dax-2", "dax-3", "yaml", "wfformat"],
)
def test_any_input_gives_a_workflow_or_a_clear_error(write, name, sample):
    chance, outcomes = random.Random(1), set()
    original = re.findall(r"[\w.]+|.", sample, re.DOTALL)
    words = [index for index, piece in enumerate(original) if piece[0].isalnum()]
    for _ in range(1200):
        pieces = original.copy()
        for _ in range(chance.randint(1, 3)):
            index = chance.choice(chance.choice([words, range(len(pieces))]))
            pieces[index] = chance.choice(chance.choice([ODD_PIECES, original]))
        try:
            definition, workflow = languages.load(write(name, "".join(pieces).encode()), {}, ".")
            assert languages.restore(definition).advance() == workflow.advance()
            outcomes.add("loaded")
            languages.require_runnable(definition, workflow)
        except HiwayError as error:
            assert name in error.report()
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}
