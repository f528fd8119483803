"""A user's folder, and the `hiway` command as typed in it."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import psutil

from hiway_py import api

ROOT = Path(__file__).parent.parent
HIWAY = str(Path(sys.executable).with_name("hiway"))


class Project:
    def __init__(self, folder, environment=None, on="local"):
        self.folder = folder
        self.on = on
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HADOOP_")}
        # Neither the user's settings nor the user's cluster is within a test's reach.
        isolated = {
            "XDG_CONFIG_HOME": f"{folder}/.config",
            "HADOOP_CONF_DIR": f"{ROOT}/tests/no-hadoop",
        }
        self.env = inherited | isolated | (environment or {})
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.env['PATH']}"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    def copy(self, source):
        shutil.copytree(source, self.folder, dirs_exist_ok=True)

    def spawn(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        command = [HIWAY, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, text=True, **pipes | options
        )

    def hiway(self, *arguments, status=0):
        with self.spawn(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=200)
            finally:
                process.kill()
        assert "Traceback" not in stderr or "| Traceback" in stderr, stderr
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return json.loads(self.hiway(*arguments, "--json", status=status).stdout)

    def run_command(self, program=None, *options):
        if program is not None:
            self.write("main.cfl", program)
        return ["run", "main.cfl", "--on", self.on, *options]

    def run(self, program=None, *options, status=0):
        return self.json(*self.run_command(program, *options), status=status)

    def results(self, program=None, *options):
        return with_contents(self.run(program, *options)["results"])

    def failure(self, program=None, *options, status=1):
        return self.hiway(*self.run_command(program, *options), status=status).stderr

    def records(self, kind, run="last"):
        saved, cwd = dict(os.environ), os.getcwd()
        os.environ.update(self.env)
        os.chdir(self.folder)
        try:
            with api.find_run(run, on=self.on) as found:
                return [record for record in found.records() if isinstance(record, kind)]
        finally:
            os.chdir(cwd)
            os.environ.clear()
            os.environ.update(saved)

    def shell(self, script):
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


def with_contents(value):
    """Results with each file's text in place of its path."""
    if isinstance(value, list):
        return [with_contents(each) for each in value]
    if isinstance(value, dict):
        if set(value) == {"file"}:
            return {"file": Path(value["file"]).read_text()}
        return {key: with_contents(each) for key, each in value.items()}
    return value


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
