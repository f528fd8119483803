"""Faults on the wire that a real cluster does not produce on demand, and the gateway's port."""

import errno
import json
import logging
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from py4j.java_gateway import find_jar_path

from hiway_py.backends.yarn.jvm import Jvm
from hiway_py.storage.mounts import HdfsAccess, Mounts
from programs import require


@pytest.fixture
def namenode(tmp_path):
    """Makes a client of a server that answers with `reply(path, query)`, or hangs up at None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if reply := server.reply(url.path.rpartition("/")[2], dict(parse_qsl(url.query))):
                status, body = reply
                self.send_response(status)
                if status == 307:
                    self.send_header("Location", body)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        do_PUT = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    def client(reply):
        server.reply = reply
        urls = (f"http://127.0.0.1:{server.server_port}",)
        return Mounts(HdfsAccess("mock", urls, "ada", token_file=str(token)), 1).hdfs

    (token := tmp_path / "token").write_text("first-secret")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield client
        server.shutdown()


def refused(exception, message=""):
    return 403, {"RemoteException": {"exception": exception, "message": message}}


def test_a_rename_whose_reply_is_lost_succeeds(namenode):
    ids = {"from": 7}

    def reply(name, query):
        if name not in ids:
            return refused("FileNotFoundException")
        if query["op"] == "GETFILESTATUS":
            return 200, {"FileStatus": {"fileId": ids[name]}}
        ids["to"] = ids.pop(name)
        return None

    namenode(reply).rename("hdfs:///from", "hdfs:///to")
    assert ids == {"to": 7}


def test_the_end_of_a_connection_is_waited_out_and_that_of_a_file_is_not(namenode):
    hang_up = refused("EOFException", 'End of File Exception between local host is: "node"')
    replies = [refused("EOFException", "Cannot seek after EOF"), (200, {"Path": "/ada"}), hang_up]
    files = namenode(lambda *_: replies.pop())
    assert files.home() == "hdfs:///ada"
    with pytest.raises(OSError, match="seek after EOF"):
        files.home()


def test_a_token_is_tried_again_unless_it_has_expired(namenode):
    invalid = "Failed to obtain user group information: org.apache.hadoop.security.token.SecretManager$InvalidToken"
    reasons = ["StandbyException", "token can't be found in cache", "token is expired", "unasked"]
    hdfs = namenode(lambda *_: refused("SecurityException", f"{invalid}: {reasons.pop(0)}"))
    with pytest.raises(OSError, match=r"needs `yarn\.keytab`"):
        hdfs.status("hdfs:///file")
    assert reasons == ["unasked"]


def test_the_namenode_is_told_of_a_dead_datanode(namenode):
    with socket.socket() as dead:
        dead.bind(("127.0.0.2", 0))

        def reply(_, query):
            if query.get("excludedatanodes") == "127.0.0.2":
                return 200, "content"
            return 307, f"http://127.0.0.2:{dead.getsockname()[1]}/"

        assert namenode(reply).read_bytes("hdfs:///file") == b'"content"'


def test_each_request_has_the_latest_token_and_no_error_or_log_does(namenode, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    seen = []

    def reply(name, query):
        seen.append(query["delegation"])
        echo = refused("AccessControlException", f"denied ?delegation={seen[-1]}")
        return echo if name == "echo" else None

    hdfs = namenode(reply)
    with pytest.raises(PermissionError) as denial:
        hdfs.status("hdfs:///echo")
    (tmp_path / "token").write_text("second-secret")
    with pytest.raises(OSError) as silence:
        hdfs.status("hdfs:///silent")
    assert silence.value.errno == errno.EAGAIN
    assert seen[:2] == ["first-secret", "second-secret"]
    assert "-secret" not in f"{denial.value} {silence.value} {caplog.text}"

    (tmp_path / "token").unlink()
    with pytest.raises(PermissionError, match="cannot read the delegation token"):
        hdfs.status("hdfs:///echo")


@pytest.fixture
def jvm():
    require("java")
    started = Jvm(find_jar_path(), "", in_container=False)
    yield started
    started.close()


def test_the_gateway_has_no_port_for_a_stranger_to_connect_to(jvm):
    java = jvm.connect().jvm.java
    process = psutil.Process(jvm._process.pid)
    assert {each.status for each in process.net_connections()} == {psutil.CONN_ESTABLISHED}
    assert jvm._endpoint[1] not in repr((process.cmdline(), process.environ()))
    meeting = java.util.concurrent.CyclicBarrier(4)
    with ThreadPoolExecutor(4) as pool:
        arrivals = [pool.submit(getattr(meeting, "await")) for _ in range(4)]
        assert sorted(each.result(10) for each in arrivals) == [0, 1, 2, 3]


def test_the_gateway_serves_on_after_ctrl_c_in_a_call(jvm):
    java = jvm.connect().jvm.java
    sleep = java.lang.Thread.sleep
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        sleep(20_000)
    assert java.lang.Math.abs(-3) == 3
