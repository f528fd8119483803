import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hiway_py.backends.yarn.embedded import Cluster
from hiway_py.backends.yarn.embedded.distribution import Distribution
from programs import require, unavailable
from project import ROOT
from test_tutorial import assert_says, tutorial

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@pytest.mark.yarn
@pytest.mark.timeout(900)
def test_it_works_as_written_in_a_clean_environment_for_a_user_who_is_not_root():
    require("java", "mvn")
    python = shutil.which("python3.15", path=SYSTEM_PATH)
    if not python:
        unavailable("the system has no python3.15 that another user could run")
    with tempfile.TemporaryDirectory(prefix="hiway-test-") as home:
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir"]
        # What pip and Maven would download is put there first, as that user may have no mirror set.
        subprocess.run([*pip, f"{home}/wheels", ROOT], check=True)
        shutil.copy(next(Path(home, "wheels").glob("hiway_py-*")), home)
        shutil.copytree(Distribution("3.5.0").jars(print), f"{home}/.cache/hiway/hadoop/3.5.0")
        java = Path(shutil.which("java")).resolve().parent
        Path(home, "bin").mkdir()
        Path(home, "bin/python3").symlink_to(python)
        environment = {"HOME": home, "PATH": f"{home}/bin:{java}:{SYSTEM_PATH}", "LANG": "C.UTF-8"}
        environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{home}/wheels"}
        user = {}
        if os.getuid() == 0:
            subprocess.run(["chown", "-R", "nobody", home], check=True)
            user = {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid, "extra_groups": []}
        script, expected = tutorial()
        try:
            done = subprocess.run(
                ["bash", "-ec", script],
                cwd=home,
                env=environment,
                capture_output=True,
                text=True,
                **user,
            )
        finally:
            Cluster.stop_in(Path(home, ".local/state/hiway/cluster"))
        assert done.returncode == 0, done.stdout
        assert_says(done.stdout, expected)
