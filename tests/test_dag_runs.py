"""Running DAX, Pegasus YAML and WfFormat, with their commands and as stand-ins."""

import json
from pathlib import Path

import pytest

from hiway_provenance.records import AttemptEnded, AttemptStarted
from project import ROOT


def run(project, name, *options):
    """The counts of tasks, and the contents of the results by name."""
    outcome = project.json("run", name, "--on", project.on, *options)
    paths = [Path(each["file"]) for each in outcome["results"][0]]
    return outcome["tasks"], {path.name: path.read_text() for path in paths}


def shell_job(name, script, inputs=(), outputs=(), **more):
    uses = [{"lfn": each, "type": "input"} for each in inputs]
    uses += [
        each if isinstance(each, dict) else {"lfn": each, "type": "output"} for each in outputs
    ]
    return {"id": name, "name": "sh", "arguments": ["-c", f"'{script}'"], "uses": uses, **more}


def write_yaml(project, *jobs, replicas=(), **more):
    entries = [{"lfn": name, "pfns": [{"pfn": pfn}]} for name, pfn in dict(replicas).items()]
    document = {"pegasus": "5.0", "jobs": jobs, "replicaCatalog": {"replicas": entries}, **more}
    return project.write("w.yml", json.dumps(document, indent=1)).name


@pytest.mark.slow_on_yarn
def test_the_example_runs_resumes_and_replays(anywhere):
    anywhere.copy(ROOT / "examples/pegasus-diamond")
    tasks, results = run(anywhere, "diamond.dax")
    assert (tasks["ran"], results) == (4, {"report.txt": "15 words\njob\none\nthe\n"})
    assert anywhere.json("replay", "last", "--on", anywhere.on)["tasks"]["ran"] == 4
    anywhere.write("repeats.sh", '#!/bin/sh\nhead -n 1 "$1" > "$2"\n').chmod(0o644)
    tasks, results = run(anywhere, "diamond.dax", "--resume")
    assert (tasks["ran"], tasks["reused"], results) == (2, 2, {"report.txt": "15 words\none\n"})


def test_files_get_their_logical_names_whatever_is_in_the_way(local):
    for name in ("a", "b", "out", "-n", "plain/c"):
        local.write(name, f"<{name}>")
    swapped = {"a": "b", "b": "a", "in/twin": "a", "source": f"file://{local.folder}/out"}
    name = write_yaml(
        local,
        shell_job("swap", "cat a b in/twin source > out", swapped, ["out"]),
        shell_job("odd", "cat ./-n plain/c out > x/y/\\*", ["-n", "plain/c", "out"], ["x/y/*"]),
        shell_job("last", "cat x/y/* > end", ["x/y/*"], ["end"]),
        replicas=swapped,
    )
    assert run(local, name)[1] == {"end": "<-n><plain/c><b><a><a><out>"}
    assert (local.folder / "out").read_text() == "<out>"
    local.hiway("replay", "last")


def test_arguments_and_environment_stay_text(local):
    arguments = ["%s,", "$HOME", "`id`", "$(id)", "*", ";", ">x", '"it\'s here"']
    environment = {"env": {"command": "$(id) 'x'"}}
    name = write_yaml(
        local,
        {"id": "a", "name": "printf", "arguments": arguments, "stdout": "words"},
        shell_job("b", 'echo "$command"; echo b >&2', stdout="e", stderr="e", profiles=environment),
    )
    words = "$HOME,`id`,$(id),*,;,>x,it's here,"
    assert run(local, name)[1] == {"words": words, "e": "$(id) 'x'\nb\n"}


def test_edges_without_files_changed_files_and_optional_ones(local):
    original = local.write("big", "x" * 3_000_000)
    log, change = local.folder / "log", {"lfn": "big", "type": "inout", "stageOut": True}
    maybe = [{"lfn": each, "type": "output", "optional": True} for each in ("yes", "no")]
    absent = [{"lfn": each, "type": "input", "optional": True} for each in ("no", "nowhere")]
    name = write_yaml(
        local,
        shell_job("late", f"echo late >> {log}"),
        shell_job("early", f"sleep 0.2; echo early >> {log}"),
        shell_job("one", "printf 1 >> big; touch yes", outputs=[change, *maybe]),
        shell_job("two", "printf 2 >> big", outputs=[change, *absent]),
        jobDependencies=[{"id": "early", "children": ["late"]}, {"id": "one", "children": ["two"]}],
    )
    results = run(local, name)[1]
    assert {name: text.lstrip("x") for name, text in results.items()} == {"yes": "", "big": "12"}
    assert (log.read_text(), original.stat().st_size) == ("early\nlate\n", 3_000_000)


def test_a_failure_points_at_its_job(local):
    for job, expected in [
        (shell_job("a", "echo $((6*7))! >&2; exit 3", stderr="e"), ["exit status 3", "| 42!"]),
        (shell_job("a", "true", outputs=["result"]), ["result does not exist"]),
        (shell_job("a", "true", inputs=["absent"]), ["job `a` needs the input 'absent'"]),
        ({"id": "a", "name": "no-such-tool"}, ["no-such-tool: not found"]),
    ]:
        report = local.hiway("run", write_yaml(local, job), status=1).stderr
        assert all(each in report for each in ["w.yml:5:10: error:", *expected]), report


def test_a_profile_sets_the_memory_and_the_settings_overrule_it(local):
    profiles = {"pegasus": {"memory": 70}}
    other = {"id": "b", "name": "true", "profiles": profiles}
    name = write_yaml(local, shell_job("a", "true", profiles=profiles), other)
    local.write("hiway.toml", '[tasks.true]\nmemory = "90 MB"')
    run(local, name)
    assert {each.task: each.memory_mb for each in local.records(AttemptStarted)} == {1: 70, 2: 90}


def test_wfformat_runs_its_commands_where_its_inputs_are(local):
    task = {"id": "a", "name": "a", "inputFiles": ["in put"], "outputFiles": ["out"]}
    command = {"program": "cp", "arguments": ["in put", "out"]}
    execution = {"tasks": [{"id": "a", "runtimeInSeconds": 1, "command": command}]}
    workflow = {"specification": {"tasks": [task]}, "execution": execution}
    local.write("w.json", json.dumps({"schemaVersion": "1.5", "workflow": workflow}))
    assert "--synthetic" in local.hiway("run", "w.json", status=2).stderr
    local.write("in put", "data")
    assert run(local, "w.json")[1] == {"out": "data"}


def test_stand_ins_take_scaled_times_and_write_bounded_sizes(local):
    local.write(
        "w.dax",
        f"""<adag version="2.1">
        <job id="a" name="t" runtime="300">
          <uses file="absent" link="input" size="5"/>
          <uses file="{local.folder}/x/same" link="output" size="{2**37}"/>
          <uses file="../same" link="output" size="0"/>
        </job>
        <job id="b" name="small" runtime="0">
          <uses file="../same" link="input"/>
          <uses file="own" link="output" size="5000"/>
        </job></adag>""",
    )
    local.write("hiway.toml", '[tasks.small]\nenv = { STAND_IN_SHRINK = "1" }')
    outcome = local.json("run", "w.dax", "--synthetic", "--time-scale", "0.001")
    big, empty, own = (Path(each["file"]) for each in outcome["results"][0])
    assert (big.name, big.stat().st_size, own.stat().st_size) == ("same", 2**26, 5000)
    assert (empty.name, empty.read_text(), outcome["tasks"]["ran"]) == ("same", "a ../same\n", 2)
    assert 0.3 <= local.records(AttemptEnded)[0].report.usage.run_s < 30
    assert not (local.folder / "x").exists()
