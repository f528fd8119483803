"""The conformance cases, through the command line."""

import json

import pytest

from programs import require
from project import ROOT

CASES = sorted(path.parent for path in (ROOT / "tests/cases").glob("*/expected.json"))
ALWAYS_ON_YARN = {"bash-files", "error-python-exception"}


def expectation(case):
    return json.loads((case / "expected.json").read_text())


def has_tasks(case):
    defines_one = any("*{" in source.read_text() for source in case.rglob("*.cfl"))
    return defines_one and expectation(case).get("error") != "static"


def check(project, case):
    if "javascript" in case.name:
        require("node")
    project.copy(case)
    expected = expectation(case)
    if "results" in expected:
        assert project.results() == expected["results"]
    elif expected["error"] == "static":
        assert project.failure(status=2).startswith(f"main.cfl:{expected['line']}:")
    else:
        assert expected["contains"] in project.failure()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_locally(local, case):
    check(local, case)


@pytest.mark.yarn
@pytest.mark.shared_cluster
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=() if case.name in ALWAYS_ON_YARN else pytest.mark.slow_on_yarn)
        for case in filter(has_tasks, CASES)
    ],
    ids=lambda case: case.name,
)
def test_on_yarn(yarn, case):
    check(yarn, case)
