"""Large files on their way between HDFS and the nodes."""

import hashlib
import json
import random

import pytest

from hiway_provenance import records
from project import Project

pytestmark = [pytest.mark.yarn, pytest.mark.shared_cluster]


def test_data_in_hdfs_stays_there_and_reaches_each_node_once(yarn, cluster, tmp_path_factory):
    chance, base = random.Random(4), f"/tmp/{yarn.folder.name}"
    for name in ("ref/a", "ref/b", "ref/c"):
        yarn.write(f"data/{name}", chance.randbytes(15_000_000))
    for sample in range(6):
        yarn.write(f"data/{sample}.fq", chance.randbytes(1_000_000))
    yarn.shell(f"hdfs dfs -put data {base}")
    yarn.write("hiway.toml", "[workers]\nmax_tasks = 1\n[yarn]\nreplication = 1")
    program = f"""
        def map( ref : File, reads : File ) -> <bam : File, mode : Str> in Bash *{{
          bam=chr1:5.bam; cat $ref/a $reads | tail -c 500000 > $bam; mode=$(stat -c %a $ref/a)
        }}*
        for r <- [{", ".join(f"'{i}.fq'" for i in range(6))} : File] do
          map( ref = 'ref', reads = r ) : <bam : File, mode : Str>
        end;"""
    options = ("--data-dir", f"hdfs://{base}", "--scheduler", "round-robin")
    (results,) = yarn.run(program, *options, "--out", f"hdfs://{base}/out")["results"]
    assert all(each["mode"] == "444" for each in results)
    fetched = sum(each.report.usage.fetched_bytes for each in yarn.records(records.AttemptEnded))
    assert fetched <= 3 * 45_000_000 + 6 * 1_000_000

    yarn.shell(f"hdfs dfs -get {base}/out out")
    expected = (yarn.folder / "data/4.fq").read_bytes()
    assert results[4]["bam"]["file"].endswith(f"{base}/out/4/bam/chr1%3A5.bam")
    assert (yarn.folder / "out/4/bam/chr1%3A5.bam").read_bytes() == expected[-500_000:]
    (task,) = yarn.json("lineage", results[4]["bam"]["file"])["tasks"]
    assert task["arguments"]["reads"]["hash"] == hashlib.sha256(expected).hexdigest()
    assert (
        yarn.shell(f"hdfs dfs -stat %r '{base}/out/manifest*' '.hiway/runs/*/digest'").split()[-1]
        == "1"
    )

    for name, refer in (("whole", []), ("thin", ["--refer"])):
        yarn.hiway(
            "export", "last", "--format", "bundle", "--out", f"hdfs://{base}/{name}.zip", *refer
        )
    sizes = yarn.shell(f"hdfs dfs -stat %b {base}/thin.zip {base}/whole.zip").split()
    assert int(sizes[0]) < 100_000 < 51_000_000 < int(sizes[1])
    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"), cluster.environment())
    for name in ("whole", "thin"):
        replayed = elsewhere.json(
            "replay",
            f"hdfs://{base}/{name}.zip",
            "--target",
            yarn.folder / "out/4/bam/chr1%3A5.bam",
            "--slots",
            "1",
        )
        assert replayed["tasks"]["ran"] == 1

    yarn.write("new.fq", expected[:-1] + b"!")
    yarn.shell(f"hdfs dfs -put -f new.fq {base}/4.fq")
    assert yarn.run(None, *options, "--resume")["tasks"] == {"ran": 1, "reused": 5, "failed": 0}
    (ended,) = yarn.records(records.AttemptEnded)
    assert ended.report.usage.fetched_bytes == 46_000_000


def test_on_several_nodes_inputs_are_fetched_while_the_task_before_runs(yarn):
    yarn.write("hiway.toml", 'slots = 2\n[tasks.scan]\nmemory = "5 GB"')  # One on each node.
    inputs = [yarn.write(f"in/{i}", bytes([i]) * 34_000_000).name for i in range(14)]
    program = """
        def scan( f : File ) -> <n : Str> in Bash *{ sleep 0.7; n=$(wc -c < $f) }*
        let fs : [File] = [: File];
        for f <- fs do ( scan( f = f ) | n ) : Str end;"""
    files = json.dumps([f"in/{name}" for name in inputs])
    assert yarn.results(program, "--set", f"fs={files}") == [["34000000"] * 14]
    assert len({each.node for each in yarn.records(records.AttemptStarted)}) == 2
    waited_for = [each.report.usage.fetched_bytes for each in yarn.records(records.AttemptEnded)]
    assert waited_for.count(0) >= 4
