"""A workflow that holds still while a fault is caused, and the checks that follow any fault."""

from collections import Counter
from contextlib import suppress
from getpass import getuser

import psutil
import requests

from hiway_provenance import records
from project import eventually, is_alive, with_contents

GATED = """
    let folder : Str = "";
    def first( i : Str, folder : Str ) -> <f : File> in Bash *{
      echo $i >> $folder/firsts; f=numbers; seq $i 90000 > $f
    }*
    def second( f : File, i : Str, folder : Str ) -> <g : File> in Bash *{
      read -r _ _ _ worker _ < /proc/$PPID/stat; echo $worker ${NM_HOST-} $$ >> $folder/held
      until [ -e $folder/go ]; do sleep 0.05; done
      g=reversed; tac $f > $g
    }*
    def last( gs : [File] ) -> <o : File> in Bash *{ o=tails; tail -qn 1 "${gs[@]}" > $o }*
    ( last( gs = for i <- [1, 2, 3, 4 : Str] do
        ( second( f = ( first( i = i, folder = folder ) | f ), i = i, folder = folder ) | g ) : File
      end ) | o );"""


class HeldRun:
    """Four tasks have finished, and four wait for `finish`. No task has a retry to spare."""

    def __init__(self, project, settings="", *options):
        self.project = project
        project.write("hiway.toml", f'{settings}\n[tasks."*"]\nretries = 0')
        given = ("--detach", "--slots", "4", "--set", f"folder={project.folder}", *options)
        # `adaptive` may let a task wait for a faster node, which these tasks would never leave.
        self.id = project.run(GATED, "--scheduler", "greedy", *given)["run"]
        self.await_starts(4)
        eventually(lambda: len(self.records(records.AttemptEnded)) >= 4)

    def records(self, kind):
        return self.project.records(kind, self.id)

    def held(self):
        """The worker's process, the node and the task's process, for each that has started."""
        path = self.project.folder / "held"
        lines = path.read_text().splitlines() if path.exists() else []
        return [(int(each[0]), each[1], int(each[-1])) for each in map(str.split, lines)]

    def await_starts(self, count, seconds=90):
        eventually(lambda: len(self.held()) >= count, seconds)

    def application(self):
        return self.records(records.Submitted)[0].application

    def finish(self):
        (self.project.folder / "go").touch()
        ended = self.project.json("attach", self.id)
        assert with_contents(ended["results"]) == [{"file": "1\n2\n3\n4\n"}]
        assert ended["tasks"] == {"ran": 9, "reused": 0, "failed": 0}
        assert sorted((self.project.folder / "firsts").read_text().split()) == list("1234")
        eventually(lambda: not any(is_alive(pid) for w, _, t in self.held() for pid in (w, t)), 20)
        return Counter(each.report.ending for each in self.records(records.AttemptEnded))


def master_of(application):
    """The Python process of its current master."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "master" in process.cmdline() and application in process.cwd():
                return process
    return None


def applications(cluster):
    reply = requests.get(f"{cluster.web_url('resourcemanager')}/ws/v1/cluster/apps", timeout=10)
    return {app["id"]: app for app in (reply.json()["apps"] or {}).get("app", [])}


def unfinished_applications(cluster):
    return [name for name, a in applications(cluster).items() if a["finalStatus"] == "UNDEFINED"]


def hdfs_names(cluster, path):
    url = f"{cluster.web_url('namenode')}/webhdfs/v1{path}"
    reply = requests.get(url, {"op": "LISTSTATUS", "user.name": getuser()}, timeout=10)
    statuses = reply.json().get("FileStatuses", {}).get("FileStatus", [])
    return [each["pathSuffix"] for each in statuses]


def assert_nothing_is_left(cluster):
    assert unfinished_applications(cluster) == []
    assert hdfs_names(cluster, f"/user/{getuser()}/.hiway/staging") == []
