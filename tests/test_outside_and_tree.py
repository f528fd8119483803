"""Workers from outside the cluster, and workers that report through others."""

import json
import os
import random
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from faults import HeldRun, master_of
from hiway_provenance import records
from hiway_py import protocol
from hiway_py.master import events
from hiway_py.session import Session
from hiway_schedulers import Node
from project import eventually
from simulating import Story, task


def on_yarn(test):
    return pytest.mark.yarn(pytest.mark.shared_cluster(test))


@contextmanager
def outside_worker(project, *options):
    """With neither Hadoop's configuration nor an installed hiway in reach."""
    command = [project.folder / "invitation/worker", "--scratch", project.folder, *options]
    environment = {"PATH": "/usr/bin:/bin"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as worker:
        try:
            yield worker
        finally:
            worker.kill()


@on_yarn
def test_an_outside_worker_does_tasks_is_killed_and_the_run_ends_correctly(yarn):
    data = random.Random(3).randbytes(9_000_000)
    yarn.write("data", data)
    yarn.write("env/bin/packed", "#!/bin/sh\ncat").chmod(0o755)
    yarn.shell("tar -C env -cf env.tar bin")
    yarn.write(
        "hiway.toml",
        """
        [outside]
        allow = true
        [tasks.away]
        requires = '"lab" in labels'
        archive = "env.tar"
        retries = 0""",
    )
    program = f"""
        def away( f : File, i : Str ) -> <g : File> in Bash *{{
          [ $i = 1 ] || ! mkdir {yarn.folder}/second || sleep 300
          g=longer; (packed < $f; echo $i) > $g
        }}*
        def home( f : File ) -> <n : Str> in Bash *{{ n=$(sha256sum < $f) }}*
        ( home( f = ( away( f = ( away( f = 'data', i = 1 ) | g ), i = 2 ) | g ) ) | n );"""
    yarn.run(program, "--detach")
    yarn.hiway("invite", "last", "invitation")
    assert (yarn.folder / "invitation/join.json").stat().st_mode & 0o077 == 0
    eventually(lambda: "no outside worker that does" in yarn.hiway("status", "last").stdout)
    with outside_worker(yarn, "--label", "lab", "--name", "first"):
        eventually((yarn.folder / "second").exists)
    said = yarn.hiway("worker", "--join", "invitation/join.json", "--label", "lab").stderr
    assert "The worker has ended" in said
    expected = yarn.shell("(cat data; echo 1; echo 2) | sha256sum").strip()
    assert yarn.json("attach", "last")["results"] == [expected]
    assert (
        yarn.json("usage", "--on", "yarn", "--by", "node")["node"]["outside:first"]["attempts"] == 2
    )

    invitation = json.loads((yarn.folder / "invitation/join.json").read_text())
    yarn.write("invitation/join.json", json.dumps(invitation | {"hiway_join": 99}))
    refusal = yarn.hiway("worker", "--join", "invitation/join.json", status=2).stderr
    assert f"protocol version {protocol.VERSION}, and the master version 99" in refusal


@on_yarn
def test_a_run_takes_neither_uninvited_workers_nor_those_of_another_version(yarn):
    run = HeldRun(yarn)
    assert "takes no outside workers" in yarn.hiway("invite", "last", "x", status=2).stderr
    key = f"{master_of(run.application()).cwd()}/run.pem"
    address = run.records(records.MasterStarted)[0].address
    offer = protocol.Offer("host", 1, 1024, [])
    for version, words in ((protocol.VERSION, "not started with"), (77, "version 77, and the")):
        with (channel := protocol.connect(address, key, 10)).socket:
            channel.send(protocol.Hello(version, 0, offer))
            assert words in next(iter(channel)).reason
    run.finish()


@pytest.mark.parametrize(("share", "least", "most"), [(1, 1, 1), (0.3, 0.1, 0.5), (0, 0, 0)])
def test_results_from_outside_are_checked_on_the_cluster_always_or_by_sampling(share, least, most):
    trace = [task("t", 5) for _ in range(200)]
    nodes, cluster = [{"count": 2, "cores": 1, "memory": "2 GB"}], {"max_container": "2 GB"}
    story = Story(trace, nodes, cluster=cluster, outside={"allow": True, "verify": share})
    join(story, Node("outside:desk", 4, 8192, outside=True))
    starts = story.play().records(records.AttemptStarted)
    done_outside = {each.task for each in starts if each.node == "outside:desk"}
    votes = story.records(records.Votes)
    assert len(done_outside) > 50
    assert least <= len(votes) / len(done_outside) <= most
    assert all([v.node[:4] for v in each.votes] == ["outs", "node"] for each in votes)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [({"max_tasks": 2}, "max_tasks"), ({"max_lifetime": 12}, "max_lifetime"), ({}, "idle")],
)
def test_an_outside_worker_obeys_the_lifetimes(setting, reason):
    trace = [task("t", 5) for _ in range(8)]
    for _ in range(10):
        trace.append(task("serial", 5, trace[-1]))
    nodes, cluster = [{"count": 1, "cores": 1, "memory": "2 GB"}], {"max_container": "2 GB"}
    tasks = {"serial": {"requires": 'host == "node-1"'}}
    story = Story(trace, nodes, cluster=cluster, workers=setting, tasks=tasks)
    worker = join(story, Node("outside:desk", 1, 8192, outside=True))
    (ended,) = (each for each in story.play().records(records.WorkerEnded) if each.worker == worker)
    assert reason in ended.reason


def join(story, node):
    simulation = story.simulation
    simulation._machines[node.name] = next(iter(simulation._machines.values()))
    simulation.master.run.forecast._speeds[node.name] = 1.0
    simulation.post(0, events.Volunteered("ticket", node))
    simulation.step()
    (grant,) = (each for each in story.records(records.WorkerGranted) if each.node == node.name)
    simulation.post(0, events.WorkerJoined(grant.worker))
    return grant.worker


def test_a_session_delivers_each_message_once_and_in_order_whatever_is_lost_or_repeated():
    chance, sender, receiver, heard, under_way = random.Random(1), Session(), Session(), [], []
    for item in range(2000):
        under_way.append((sender.add(item), item))
        if chance.random() < 0.05 or item == 1999:  # The way breaks, and its last bytes straggle.
            under_way = [*chance.sample(under_way, len(under_way) // 2), *sender.unconfirmed]
        while under_way and (chance.random() < 0.5 or item == 1999):
            number, message = under_way.pop(0)
            heard += [message] * receiver.accept(number, 0)
        sender.accept(0, receiver.heard)
    assert heard == list(range(2000))
    assert not sender.unconfirmed


def connected_to_the_master(run):
    """The workers whose relays are."""
    port = int(run.records(records.MasterStarted)[0].address.partition(":")[2])
    workers = {worker for worker, _, _ in run.held() if psutil.pid_exists(worker)}
    return {
        worker
        for worker in workers
        for child in psutil.Process(worker).children()
        if any(each.raddr and each.raddr.port == port for each in child.net_connections())
    }


@on_yarn
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)
def test_when_an_inner_worker_is_lost_those_below_it_lose_nothing(yarn, how):
    run = HeldRun(yarn, "[workers]\ncores = 1\nradix = 1")
    # One reading only: the kernel's list of sockets can skip some while others come and go.
    (top,) = eventually(lambda: len(found := connected_to_the_master(run)) == 1 and found)
    os.killpg(os.getpgid(top), how)
    assert run.finish() == {"succeeded": 9, "lost": 1}
