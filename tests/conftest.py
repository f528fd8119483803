import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from faults import unfinished_applications
from hiway_py.backends.yarn.embedded import Cluster
from programs import require
from project import Project, eventually

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("search", derandomize=False, deadline=None, max_examples=5000)
settings.load_profile("seeded")

# A background job ignores SIGINT, and so would the commands that tests send Ctrl-C to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the second suite")


def pytest_configure(config):
    # Hypothesis also draws the literals of whatever is imported, so the order of tests would
    # choose the examples, seed or not. It has no public switch for that.
    if config.getoption("--hypothesis-profile") is None:
        pytest.MonkeyPatch().setattr(providers, "_get_local_constants", providers.Constants)


def is_slow(item):
    marks = {mark.name for mark in item.iter_markers()}
    return item.path.parent.name == "slow" or marks >= {"yarn", "slow_on_yarn"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """One cluster at a time: tests that start their own come before those that share one."""
    wanted = config.getoption("--slow")
    config.hook.pytest_deselected(items=[item for item in items if is_slow(item) != wanted])
    items[:] = [item for item in items if is_slow(item) == wanted]
    items.sort(key=lambda item: item.get_closest_marker("shared_cluster") is not None)
    for item in items:  # And all of them in one process, beside which another runs the rest.
        if item.get_closest_marker("yarn"):
            item.add_marker(pytest.mark.xdist_group("hadoop"))


@pytest.fixture(scope="session")
def cluster():
    require("java", "mvn")
    queues = {
        "yarn.scheduler.capacity.root.queues": "default,small",
        "yarn.scheduler.capacity.root.default.capacity": "90",
        "yarn.scheduler.capacity.root.small.capacity": "10",
        "yarn.scheduler.capacity.root.small.maximum-capacity": "10",
    }
    groups = {"hadoop.user.group.static.mapping.overrides": "ada=lab;bob=lab;eve=other"}
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as folder:
        started = Cluster.start(Path(folder), nodes=3, properties=queues | groups)
        yield started
        started.stop()


@pytest.fixture
def local(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def yarn(tmp_path, cluster):
    project = Project(tmp_path, cluster.environment(), on="yarn")
    yield project
    try:
        eventually(lambda: not unfinished_applications(cluster), 30)
    finally:  # What a failed test leaves running would fail those after it, and hide the cause.
        for name in unfinished_applications(cluster):
            print(project.shell(f"hiway status last || true; yarn application -kill {name}"))


@pytest.fixture(
    params=["local", pytest.param("yarn", marks=[pytest.mark.yarn, pytest.mark.shared_cluster])]
)
def anywhere(request):
    return request.getfixturevalue(request.param)
