"""Each export, read by the tool that it is meant for."""

import csv
import io
import json
import signal
import zipfile
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote

import pytest
import requests
import requests_cache
import urllib3
from prov import model as prov
from rocrate.rocrate import ROCrate
from rocrate_validator import services
from wfcommons.wfinstances import Instance

from hiway_provenance.records import AttemptStarted
from hiway_py import api
from hiway_py.errors import HiwayError
from project import Project, eventually

pytestmark = pytest.mark.filterwarnings(
    "ignore:ConjunctiveGraph is deprecated",
    "ignore:#file/.* looks like a data entity",  # rocrate, of files that are only described.
)

NAMES = ["a b", "50%25", "é☕", "a#1", "one/same", "two/same"]
LIBRARY = """
    def upper( f : File ) -> <out : File> in Bash *{
      out="up $f"
      tr a-z A-Z < "$f" > "$out"
    }*
"""
RICH = f"""
    import '../lib/text.cfl';
    def gather( parts : [File], tree : File, tags : [Str] ) -> <box : File, n : Str> in Bash *{{
      box=box
      mkdir -p box/empty
      cat "${{parts[@]}}" "$tree/deep/leaf" > "box/all #1"
      n=${{#parts[@]}}
    }}*
    let tags : [Str] = [: Str];
    let parts : [File] =
      for f : File <- [{", ".join(f"'{name}'" for name in NAMES)} : File] do
        ( upper( f = f ) | out ) : File
      end;
    gather( parts = parts, tree = 'tree', tags = tags );
    [( upper( f = 'one/same' ) | out ), ( upper( f = 'two/same' ) | out ) : File];
"""
FAILING = "def broken() -> <s : Str> in Bash *{ exit 3 }*\n( broken() | s );"
SLOW = "def slow() -> <s : Str> in Bash *{ touch MARK; sleep 100 }*\n( slow() | s );"
SUFFIXES = {"ro-crate": "zip", "prov": "prov.json", "wfformat": "wf.json", "csv": "csv"}
KINDS = ["rich", "resumed", "failed", "running", "interrupted", "empty"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("exports"))


@pytest.fixture(scope="module")
def runs(project):
    """The id of one run of each kind. Its exports lie in the project, named by the kind."""
    ids = {}

    def export(kind):
        ids[kind] = project.json("status", "last")["run"]
        settings = api.load_settings(str(project.folder / "store.toml"))
        with api.find_run(ids[kind], settings, "local") as run:
            for name, suffix in SUFFIXES.items():
                if (kind, name) != ("empty", "wfformat"):
                    api.export(run, name, project.folder / f"{kind}.{suffix}")

    project.write("store.toml", f'store = "{project.folder}/.hiway"')
    for name in [*NAMES, "tree/deep/leaf"]:
        project.write(name, f"text of {name}\n")
    project.write("lib/text.cfl", LIBRARY)
    project.write("flows/main.cfl", RICH)
    for kind, options in (("rich", []), ("resumed", ["--resume"])):
        project.hiway("run", "flows/main.cfl", "--set", 'tags=["b", "a", "b"]', *options)
        export(kind)
    project.write("=1+1.cfl", FAILING)
    project.hiway("run", "=1+1.cfl", status=1)
    export("failed")
    project.run('"nothing to do";')
    export("empty")
    mark = project.folder / "begun"
    with project.spawn(*project.run_command(SLOW.replace("MARK", str(mark)))) as process:
        try:
            eventually(mark.exists)
            eventually(lambda: project.records(AttemptStarted))
            export("running")
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    export("interrupted")
    return ids


@pytest.fixture
def exported(project, runs):
    return lambda kind, name: project.folder / f"{kind}.{SUFFIXES[name]}"


# RO-Crate


class PackagedContext(requests.adapters.HTTPAdapter):
    """Answers with the copy of RO-Crate's JSON-LD context that comes with the rocrate package."""

    content = files("rocrate").joinpath("data/ro-crate.jsonld").read_bytes()

    def send(self, request, **_):
        headers = {"Content-Type": "application/ld+json"}
        body = io.BytesIO(self.content)
        raw = urllib3.HTTPResponse(
            body, headers, 200, preload_content=False, request_url=request.url
        )
        return self.build_response(request, raw)


@pytest.fixture(scope="module")
def violations(tmp_path_factory):
    """roc-validator in its offline mode, with the context in its cache."""
    cache = tmp_path_factory.mktemp("validator") / "cache"
    with requests_cache.CachedSession(str(cache)) as session:
        session.mount("https://", PackagedContext())
        session.get(json.loads(PackagedContext.content)["@id"])

    def validate(crate, profile):
        settings = {"rocrate_uri": str(crate), "profile_identifier": profile}
        result = services.validate(settings | {"offline": True, "cache_path": cache})
        assert not result.skipped_checks
        return [issue.message for issue in result.get_issues()]

    return validate


def entities(crate):
    with zipfile.ZipFile(crate) as archive:
        graph = json.loads(archive.read("ro-crate-metadata.json"))["@graph"]
    return {entity["@id"]: entity for entity in graph}


@pytest.mark.parametrize("kind", KINDS)
def test_roc_validator_accepts_the_crate(exported, violations, kind):
    profile = "workflow-run-crate" if kind == "empty" else "provenance-run-crate"
    assert violations(exported(kind, "ro-crate"), f"{profile}-0.5") == []


def test_roc_validator_would_notice_a_missing_file(exported, violations, tmp_path):
    zipfile.ZipFile(exported("rich", "ro-crate")).extractall(tmp_path)
    next(tmp_path.glob("inputs/*/a b")).unlink()
    assert "a%20b" in str(violations(tmp_path, "ro-crate-1.1"))


def test_the_crate_holds_sources_inputs_and_results_and_describes_the_rest(exported, local):
    crate = exported("rich", "ro-crate")
    zipfile.ZipFile(crate).extractall(local.folder)
    described = [each for each in entities(crate).values() if "sha256" in each]
    included = {unquote(e["@id"]): e["sha256"] for e in described if e["@id"][0] != "#"}
    found = [path for path in local.folder.glob("*/**/*") if path.is_file()]
    assert included == {
        str(path.relative_to(local.folder)): sha256(path.read_bytes()).hexdigest() for path in found
    }
    assert sorted(path.name for path in local.folder.glob("inputs/*/*")) == sorted(
        ["tree", *(Path(name).name for name in NAMES)]
    )
    assert sorted(path.read_text() for path in local.folder.glob("results/*/up same")) == [
        "TEXT OF ONE/SAME\n",
        "TEXT OF TWO/SAME\n",
    ]
    assert next(local.folder.glob("results/*/box/empty")).is_dir()
    intermediate = {each["name"] for each in described if each["@id"][0] == "#"}
    assert intermediate == {f"up {name}" for name in NAMES[:4]}
    local.hiway("check", ROCrate(local.folder).mainEntity.id)  # Its import is found.


def test_an_answer_in_the_crate_points_at_its_files_in_order(exported):
    crate = exported("rich", "ro-crate")
    answer = json.loads(entities(crate)["#output/query-2/value"]["value"])
    contents = [zipfile.ZipFile(crate).read(unquote(each["file"])) for each in answer]
    assert contents == [b"TEXT OF ONE/SAME\n", b"TEXT OF TWO/SAME\n"]


@pytest.mark.parametrize(
    ("kind", "status"),
    [("rich", "Completed"), ("failed", "Failed"), ("interrupted", "Failed"), ("running", "Active")],
)
def test_the_crate_says_how_the_run_and_its_attempts_ended(exported, kind, status):
    graph = entities(exported(kind, "ro-crate"))
    for action in (graph["#run"], graph["#attempt/1"]):
        assert action["actionStatus"] == f"http://schema.org/{status}ActionStatus"
        assert ("endTime" in action) == (status != "Active")
        assert ("error" in action) == (status == "Failed")


# PROV


def read_prov(path):
    return prov.ProvDocument.deserialize(str(path), format="json")


@pytest.mark.parametrize("kind", KINDS)
def test_prov_reads_the_document_and_finds_both_ends_of_each_relation(exported, kind):
    document = read_prov(exported(kind, "prov"))
    elements = {each.identifier for each in document.get_records(prov.ProvElement)}
    ends = {end for each in document.get_records(prov.ProvRelation) for end in each.args[:2]}
    assert ends
    assert ends <= elements
    assert prov.ProvDocument.deserialize(content=document.serialize()) == document


@pytest.mark.parametrize("kind", ["rich", "resumed"])
def test_prov_leads_from_a_result_back_to_the_inputs(exported, kind):
    document = read_prov(exported(kind, "prov"))
    labels = {each.identifier: str(each.label) for each in document.get_records(prov.ProvEntity)}
    maker = dict(each.args[:2] for each in document.get_records(prov.ProvGeneration))
    uses = [each.args[:2] for each in document.get_records(prov.ProvUsage)]

    def origins(entity):
        if entity not in maker:
            return [labels[entity]]
        return [name for user, used in uses if user == maker[entity] for name in origins(used)]

    (box,) = (entity for entity, label in labels.items() if label == "box")
    assert origins(box) == [*(Path(name).name for name in NAMES), "tree", "tags"]
    assert document.get_record("run:parameter-tags")[0].value == {'["b","a","b"]'}


def test_prov_names_the_task_that_a_reused_one_stands_for(exported, runs):
    originals = {each.identifier.uri for each in activities(exported("rich", "prov"), "Task")}
    reused = activities(exported("resumed", "prov"), "Task")
    assert len(originals) == 7
    assert {each.get_attribute("hiway:reused_from").pop().uri for each in reused} == originals
    assert not activities(exported("resumed", "prov"), "Attempt")


def activities(path, kind):
    found = read_prov(path).get_records(prov.ProvActivity)
    return [each for each in found if f"hiway:{kind}" in map(str, each.get_asserted_types())]


# WfFormat


def read_instance(path):
    """wfcommons would download its schema, so it gets the limits of 1.5 that we could break."""

    def fields(**properties):
        return {"properties": properties}

    def some(**properties):
        return {"minItems": 1, "items": fields(**properties)}

    ids = {"items": {"pattern": "^[0-9a-zA-Z_.-]+$"}}
    specification = fields(tasks=some(parents=ids, children=ids, inputFiles=ids, outputFiles=ids))
    execution = fields(tasks=some(coreCount={"minimum": 1}), machines=some())
    workflow = fields(specification=specification, execution=execution)
    schema = path.with_name("schema.json")
    schema.write_text(json.dumps(fields(schemaVersion={"const": "1.5"}, workflow=workflow)))
    return Instance(path, schema_file=schema)


@pytest.mark.parametrize("kind", ["resumed", "failed", "running", "interrupted"])
def test_wfformat_gives_no_runtime_to_a_task_that_did_not_run_to_its_end(exported, kind):
    instance = read_instance(exported(kind, "wfformat"))
    assert len(instance.workflow) == (7 if kind == "resumed" else 1)
    assert "execution" not in instance.instance["workflow"]


def test_wfcommons_finds_the_graph_the_files_and_the_runtimes(exported):
    workflow = read_instance(exported("rich", "wfformat")).workflow
    (gather,) = (task for task in workflow.tasks.values() if task.name == "gather")
    parents = [workflow.tasks[each] for each in workflow.predecessors(gather.task_id)]
    made = {file.file_id: file.size for task in parents for file in task.output_files}
    assert sorted(made.values()) == sorted(len(f"text of {name}\n".encode()) for name in NAMES)
    assert made.keys() < {file.file_id for file in gather.input_files}
    assert all(task.runtime > 0 for task in workflow.tasks.values())


def test_wfformat_cannot_express_a_run_without_tasks(project, runs):
    done = project.hiway("export", runs["empty"], "--format", "wfformat", "--out", "x", status=2)
    assert "it has no task" in done.stderr
    assert not (project.folder / "x").exists()


# CSV


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("kind", "endings"),
    [
        ("rich", ["succeeded"] * 7),
        ("resumed", ["reused"] * 7),
        ("failed", ["failed"] * 2),
        ("running", ["unfinished"]),
        ("interrupted", ["cancelled"]),
        ("empty", []),
    ],
)
def test_the_trace_has_a_row_for_each_attempt_and_reused_task(exported, kind, endings):
    rows = read_csv(exported(kind, "csv"))
    assert [row["ending"] for row in rows] == endings
    assert all(bool(row["run_s"]) == (kind in ("rich", "failed")) for row in rows)


def test_text_in_the_trace_is_never_a_formula(exported):
    row = read_csv(exported("failed", "csv"))[0]
    assert row["place"].startswith("'=1+1.cfl:2:")
    assert row["exit_status"] == "3"


# The command


def test_text_goes_to_standard_output_and_archives_do_not(project, runs, exported):
    done = project.hiway("export", runs["rich"], "--format", "PROV")
    assert done.stdout == exported("rich", "prov").read_text()
    assert "--out" in project.hiway("export", "last", "--format", "RO-Crate", status=2).stderr


def test_a_bundle_is_written(project, runs):
    project.hiway("export", runs["rich"], "--format", "bundle", "--out", "run.bundle")
    assert zipfile.ZipFile(project.folder / "run.bundle").testzip() is None


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("a b", "a b exists"),
        ("no/x", "cannot write no/x: No such"),
        ("hdfs:///x", "not an HDFS cluster"),
    ],
)
def test_a_bad_destination_is_refused(project, runs, out, message):
    done = project.hiway("export", "last", "--format", "csv", "--out", out, status=2)
    assert message in done.stderr
    assert (project.folder / "a b").read_text() == "text of a b\n"


def test_an_unknown_format_gets_a_suggestion(project, runs):
    settings = api.load_settings(str(project.folder / "store.toml"))
    with (
        api.find_run("last", settings, "local") as run,
        pytest.raises(HiwayError, match="ro-crate"),
    ):
        api.export(run, "rocrate", io.BytesIO())


def test_a_crate_whose_input_is_changed_or_gone_leaves_no_file(local):
    large = local.write("large", b"x" * 2**20)
    local.run("def f( a : File ) -> <s : Str> in Bash *{ s=1 }*\nf( a = 'large' );")
    command = ["export", "last", "--format", "ro-crate", "--out", "out/crate.zip"]
    (local.folder / "out").mkdir()
    large.write_bytes(b"y" * 2**20)
    assert "large has changed" in local.hiway(*command, status=1).stderr
    large.unlink()
    assert "large is gone" in local.hiway(*command, status=1).stderr
    assert not list((local.folder / "out").iterdir())
