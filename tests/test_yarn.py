"""What is particular to YARN, on the shared three-node cluster."""

import json
import random
import re
import shutil
import socket
import ssl
import sys
import tarfile
from getpass import getuser
from pathlib import Path

import pytest

from faults import applications, assert_nothing_is_left, hdfs_names
from hiway_provenance import records
from hiway_py import protocol, tls
from hiway_py.backends.yarn import shipping
from programs import require, unavailable
from project import ROOT, Project, eventually, is_alive, with_contents
from test_running import sleeper, sleeping_processes

pytestmark = [pytest.mark.yarn, pytest.mark.shared_cluster]

HELLO = "def f() -> <o : Str> in Bash *{ o=hello }* ( f() | o );"
LAMBDA = Path("/usr/share/doc/bowtie2/examples")


@pytest.fixture(autouse=True)
def nothing_is_left(cluster):
    yield
    assert_nothing_is_left(cluster)


@pytest.mark.parametrize(
    "example",
    ["word-count", "k-means", pytest.param("variant-calling", marks=pytest.mark.slow_on_yarn)],
)
def test_examples_give_the_same_results_everywhere(yarn, cluster, example):
    if example == "variant-calling":
        require("bowtie2", "samtools", "bcftools")
        if not LAMBDA.exists():
            unavailable("bowtie2-examples is not installed")
    yarn.copy(ROOT / "examples" / example)
    expected = Project(yarn.folder).results(None, "--scheduler", "round-robin")
    assert Project(yarn.folder).results(None, "--scheduler", "greedy") == expected
    assert yarn.results(None, "--scheduler", "greedy") == expected
    assert yarn.results(None, "--scheduler", "round-robin") == expected

    plan = {
        task: node for each in yarn.records(records.Planned) for task, node in each.nodes.items()
    }
    ran = {each.task: each.node for each in yarn.records(records.AttemptStarted)}
    assert ran.items() <= plan.items()
    assert set(ran.values()) == set(cluster.hosts)

    if example == "variant-calling":
        by_hand = yarn.shell(f"""
            gzip -dc {LAMBDA}/reference/lambda_virus.fa.gz > ref.fa; bowtie2-build -q ref.fa ref >&2
            bowtie2 -x ref -1 {LAMBDA}/reads/reads_1.fq.gz -2 {LAMBDA}/reads/reads_2.fq.gz |
              samtools sort -o all.bam
            bcftools mpileup -Ou -f ref.fa all.bam | bcftools call -mv""")
        assert len(variants(by_hand)) > 50
        assert variants(expected[0]["file"]) == variants(by_hand)
    if example == "word-count":
        words = re.findall("[a-z]+", (yarn.folder / "text.txt").read_text().lower())
        counted = dict(line.split("\t") for line in expected[0]["file"].splitlines())
        assert counted == {word: str(words.count(word)) for word in words}


def test_variant_calling_runs_on_nodes_that_have_its_tools_only_in_an_archive(yarn):
    require("bowtie2", "samtools", "bcftools")
    yarn.copy(ROOT / "examples/variant-calling")
    yarn.shell("""
        mkdir -p env/bin bare
        cp $(command -v bowtie2)* $(command -v samtools bcftools) env/bin
        tar -C env -cf tools.tar bin
        ln -s $(command -v bash sh gzip mkdir split perl env which) /usr/bin/python3 bare""")
    settings = f'[tasks."*"]\nenv = {{ PATH = "{yarn.folder}/bare" }}\n'
    yarn.write("hiway.toml", settings + "retries = 0")
    assert "bowtie2-build: command not found" in Project(yarn.folder).failure()
    yarn.write("hiway.toml", settings + 'archive = "tools.tar"')
    assert len(variants(yarn.results()[0]["file"])) > 50


def variants(vcf):
    return [line.split("\t")[:5] for line in vcf.splitlines() if not line.startswith("#")]


def test_queue_and_name_are_settings_and_a_tight_queue_still_runs_everything(yarn, cluster):
    yarn.write("hiway.toml", '[yarn]\nqueue = "small"\nname = "$my {{run}}"')
    program = """
        def f( i : Str ) -> <o : Str> in Bash *{ o=$i }*
        for i <- [1, 2, 3, 4, 5, 6 : Str] do ( f( i = i ) | o ) : Str end;"""
    assert yarn.results(program) == [list("123456")]
    application = applications(cluster)[yarn.json("status", "last")["application"]]
    assert (application["name"], application["finalStatus"]) == ("$my {{run}}", "SUCCEEDED")
    assert application["queue"].endswith("small")


def test_containers_are_asked_for_as_work_appears_reused_and_given_back(yarn):
    yarn.write("hiway.toml", '[workers]\ncores = 1\nidle_timeout = "0.5 s"')
    program = """
        def spread() -> <is : [Str]> in Bash *{ is=$(seq 12) }*
        def f( i : Str ) -> <o : Str> in Bash *{ sleep 0.5; o=$i }*
        def long( os : [Str] ) -> <o : Str> in Bash *{ sleep 2; o=done }*
        long( os = for i <- ( spread() | is ) do ( f( i = i ) | o ) : Str end );"""
    # `adaptive` would replace the workers of a node that earlier runs have made look slow.
    yarn.run(program, "--slots", "3", "--scheduler", "greedy")
    story = yarn.records(records.WorkerRequested | records.WorkerEnded | records.AttemptEnded)
    assert [type(each) for each in story[:2]] == [records.WorkerRequested, records.AttemptEnded]
    assert len(yarn.records(records.WorkerGranted)) == 3
    assert [each.reason for each in yarn.records(records.WorkerEnded)].count("idle") == 2


def test_inputs_in_hdfs_are_read_on_yarn_and_locally(yarn):
    large = random.Random(2).randbytes(400_000)
    yarn.write("data/a b+50%25#LATEST", "small")
    yarn.write("data/large", large)
    yarn.shell("hdfs dfs -put data /tmp/data")
    program = """
        def size( d : File ) -> <n : Str> in Bash *{ n=$(cat $d/* | wc -c) }*
        ( size( d = 'hdfs:///tmp/data' ) | n ); 'hdfs:///tmp/data/a b+50%25#LATEST';"""
    expected = [str(len(large) + 5), {"file": "small"}]
    assert yarn.results(program) == Project(yarn.folder, yarn.env).results() == expected


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ('[yarn]\nqueue = "smal"', 2, "did you mean `small`"),
        ('[yarn]\nnode_label = "gpu"', 2, "label"),
        ('[yarn]\nmaster_memory = "900 GB"', 2, "YARN refused"),
        ('[yarn]\npython = "/no/such/python"', 1, "under [yarn], set `python`"),
        ('[yarn]\npython_archive = "absent.tgz"', 2, "absent.tgz"),
        ('[tasks.f]\nmemory = "900 GB"', 1, "allows at most 8192"),
        ('[yarn]\nqueue = "small"\n[tasks.f]\nmemory = "2 GB"', 1, "small` allows at most 1024"),
    ],
)
def test_wrong_settings_give_a_clear_error(yarn, settings, status, words):
    yarn.write("hiway.toml", settings)
    assert words in yarn.failure(HELLO, status=status)


def test_a_missing_input_is_reported_without_an_application(yarn, cluster):
    before = applications(cluster).keys()
    report = yarn.failure("def f( x : File ) -> <o : Str> in Bash *{ o=1 }* f( x = 'absent' );")
    assert "`f` needs the input 'absent'" in report
    assert applications(cluster).keys() == before


def test_an_unreachable_resource_manager_is_named(yarn, cluster):
    runs = hdfs_names(cluster, f"/user/{getuser()}/.hiway/runs")
    configuration = Path(shutil.copytree(yarn.env["HADOOP_CONF_DIR"], yarn.folder / "conf"))
    site = configuration / "yarn-site.xml"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        pattern = r"(yarn\.resourcemanager\.address</name>\s*<value>)[^<]*"
        site.write_text(re.sub(pattern, rf"\g<1>{address}", site.read_text()))
        yarn.env["HADOOP_CONF_DIR"] = str(configuration)
        assert f"cannot reach the ResourceManager at {address}" in yarn.failure(HELLO, status=2)
    assert hdfs_names(cluster, f"/user/{getuser()}/.hiway/runs") == runs


def test_the_configuration_is_found_through_the_hadoop_command_or_missed_clearly(yarn):
    del yarn.env["HADOOP_CONF_DIR"]
    assert yarn.results(HELLO) == ["hello"]
    yarn.env |= {"PATH": "/nowhere", "HADOOP_HOME": ""}
    assert "no Hadoop configuration was found" in yarn.failure(status=2)


def test_another_interpreter_can_be_named_or_packed(yarn):
    yarn.write("hiway.toml", f'[yarn]\npython = "{sys.executable}"')
    assert yarn.results(HELLO) == ["hello"]
    wrapper = yarn.write("python3", f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)
    with tarfile.open(yarn.folder / "env.tar.gz", "w:gz") as archive:
        archive.add(wrapper, "bin/python3")
    yarn.write("hiway.toml", '[yarn]\npython_archive = "env.tar.gz"')
    assert yarn.results() == ["hello"]


def test_the_interpreter_is_shipped_once(yarn, cluster):
    yarn.run(HELLO)
    shipped = hdfs_names(cluster, f"/user/{getuser()}/.hiway/environments")
    assert shipping.interpreter_archive().name() in shipped
    yarn.run()
    assert hdfs_names(cluster, f"/user/{getuser()}/.hiway/environments") == shipped


def test_the_master_answers_nobody_without_the_key_and_yarn_can_kill_the_run(yarn):
    yarn.hiway(*sleeper(yarn, "--detach"))
    pids = sleeping_processes(yarn)
    (master,) = eventually(lambda: yarn.records(records.MasterStarted))
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    stranger.load_cert_chain(yarn.write("other.pem", tls.new_key()))
    host, port = master.address.split(":")
    with stranger.wrap_socket(socket.create_connection((host, port), 10)) as connection:
        channel = protocol.Channel(connection)
        with pytest.raises(OSError):
            channel.send(protocol.Watch())
            channel.receive()

    yarn.shell(f"yarn application -kill {yarn.json('status', 'last')['application']}")
    eventually(lambda: yarn.json("status", "last")["status"] == "interrupted")
    eventually(lambda: not any(map(is_alive, pids)))


def test_a_scheduler_from_another_package_is_shipped(yarn):
    yarn.write(
        "plugin/last_first.py",
        """
        from hiway_schedulers import DynamicScheduler

        class LastFirst(DynamicScheduler):
            def priority(self, task):
                return -task.id

            def choose(self, worker):
                return self.queue.first(worker)
        """,
    )
    yarn.write("plugin/lifo-1.dist-info/METADATA", "Name: lifo\nVersion: 1\n")
    yarn.write(
        "plugin/lifo-1.dist-info/entry_points.txt",
        "[hiway.schedulers]\nlifo = last_first:LastFirst",
    )
    yarn.env["PYTHONPATH"] = str(yarn.folder / "plugin")
    program = "def f( i : Str ) -> <o : Str> in Bash *{ o=$i }* f( i = 1 ); f( i = 2 ); f( i = 3 );"
    yarn.run(program, "--scheduler", "lifo", "--slots", "1")
    assert [each.task for each in yarn.records(records.AttemptStarted)] == [3, 2, 1]


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow_on_yarn
def test_an_installed_copy_runs_word_count(yarn, source):
    require("git")
    yarn.copy(ROOT / "examples/word-count")
    if source == "wheel":
        yarn.shell(f"python -m build --wheel --outdir dist {ROOT}")
        package = "dist/*.whl"
    else:
        yarn.shell(f"""
            mkdir repository; git -C {ROOT} ls-files -z --cached --others --exclude-standard |
              tar -C {ROOT} --null --ignore-failed-read -cT - | tar -xC repository
            cd repository; git init -q; git add .
            git -c user.name=test -c user.email=test@example.invalid commit -qm copy""")
        package = f"git+file://{yarn.folder}/repository"
    yarn.shell(
        f"python -m venv --without-pip env; pip --python env install -q --no-compile {package}"
    )
    ran = json.loads(yarn.shell("env/bin/hiway run main.cfl --on yarn --json"))
    assert with_contents(ran["results"]) == Project(yarn.folder).results()
