"""Nothing that takes long holds up dispatch, and no slot waits for the master needlessly."""

import threading

from hiway_provenance import records
from hiway_py import api
from hiway_py.storage.local import LocalFileSystem
from project import eventually
from simulating import Story, task

FAN = """
    let n : Str = 100;
    def numbers( n : Str ) -> <is : [Str]> in Bash *{ is=$(seq $n) }*
    def f( i : Str ) -> <o : File> in Bash *{ BODY; o=out; echo $i > $o }*
    def g( f : File ) -> <o : Str> in Bash *{ read -r o < $f }*
    for i <- ( numbers( n = n ) | is ) do ( g( f = ( f( i = i ) | o ) ) | o ) : Str end;"""


def test_tasks_go_on_and_status_answers_while_the_store_is_stalled(local, monkeypatch):
    monkeypatch.chdir(local.folder)
    stalled, append = threading.Event(), LocalFileSystem.append

    def slow_append(files, location, *more):
        assert "client" in location or stalled.wait(60)
        append(files, location, *more)

    monkeypatch.setattr(LocalFileSystem, "append", slow_append)
    workflow = local.write(
        "main.cfl", FAN.replace("BODY", "[ $i != 100 ] || until [ -e $GO ]; do sleep 0.05; done")
    )
    settings = api.load_settings(
        overrides={"slots": 2, "tasks": {"f": {"env": {"GO": f"{local.folder}/go"}}}}
    )
    with api.start(api.prepare(workflow, settings=settings)) as run:
        eventually(lambda: run.status().tasks.ran == 199)
        assert not list(local.folder.glob(".hiway/packs/*"))
        stalled.set()
        local.write("go", "")
        assert run.result().values == [[str(i) for i in range(1, 101)]]


def test_the_first_tasks_start_before_a_large_graph_is_unfolded(local):
    local.run(FAN.replace("BODY", "exit 1"), "--set", "n=20000", status=1)
    story = [type(each) for each in local.records(records.TaskReady | records.AttemptStarted)]
    assert story[2:].index(records.AttemptStarted) < 5000


def test_planned_tasks_start_while_heft_plans_those_that_were_found_later():
    first = task("first", 1)
    trace = [first, *(task("second", 1, first) for _ in range(3))]
    trace += [task("late", 1, revealed_by=first) for _ in range(3000)]
    story = Story(trace, [{"count": 16, "cores": 4}], "heft").play()
    order = story.records(records.Planned | records.AttemptStarted)
    big_plan = next(i for i, each in enumerate(order) if len(getattr(each, "nodes", ())) > 100)
    assert sum(isinstance(each, records.AttemptStarted) for each in order[:big_plan]) > 1


def test_brief_tasks_are_handed_over_within_the_slots_and_none_waits_behind_a_long_one(local):
    body = f"""
        cd {local.folder}; echo + >> trace
        [ $i != 60 ] || until [ $(grep -c + trace) = 100 ]; do sleep 0.05; done
        echo - >> trace; cd "$OLDPWD" """
    assert local.results(FAN.replace("BODY", body), "--slots", "2") == [[*map(str, range(1, 101))]]
    running = most = 0
    for sign in (local.folder / "trace").read_text().split():
        most = max(most, running := running + int(f"{sign}1"))
    assert most == 2
    launched = ahead = 0
    for each in local.records(records.AttemptStarted | records.AttemptEnded):
        ahead = max(
            ahead, launched := launched + (1 if isinstance(each, records.AttemptStarted) else -1)
        )
    assert 4 < ahead <= 2 * (2 + 100 // 8)  # Two lines, as long as 100 ready tasks allow.
