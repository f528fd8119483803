"""The conformance cases, through the command line."""

import json

import pytest

from programs import require
from project import ROOT

CASES = sorted(path.parent for path in (ROOT / "tests/cases").glob("*/expected.json"))


def expectation(case):
    return json.loads((case / "expected.json").read_text())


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
@pytest.mark.parametrize("name", ["bash-files", "error-python-exception"])
def test_on_yarn(yarn, name):
    """The second suite has all of them."""
    check(yarn, ROOT / "tests/cases" / name)
