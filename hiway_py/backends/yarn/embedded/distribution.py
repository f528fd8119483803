"""Hadoop's jars, fetched through Maven once for each version."""

import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import platformdirs

from hiway_py.backends.yarn.embedded.layout import exclusive_use
from hiway_py.errors import HiwayError

_ARTIFACTS = [
    ("hadoop-common", ""),
    ("hadoop-hdfs", ""),
    ("hadoop-hdfs", "tests"),  # the web applications of the NameNode and DataNode
    ("hadoop-hdfs-client", ""),
    ("hadoop-yarn-client", ""),
    ("hadoop-yarn-server-nodemanager", ""),
    ("hadoop-yarn-server-resourcemanager", ""),
    ("hadoop-yarn-server-timelineservice", ""),  # the ResourceManager loads one class of it
]


class Distribution:
    def __init__(self, version: str) -> None:
        numbers = re.fullmatch(r"3\.([0-9]+)\.([0-9]+)", version)
        if numbers is None or (release := (3, int(numbers[1]), int(numbers[2]))) < (3, 3, 6):
            raise HiwayError(
                f"cannot run Hadoop `{version}`",
                hint="name a release of Hadoop 3 from 3.3.6 on, such as 3.3.6 or 3.5.0",
            )
        self.version = version
        self.oldest_java = 17 if release >= (3, 5, 0) else 11
        # Older releases log in through Subject.getSubject, which throws from Java 23 on.
        self.newest_java = None if release >= (3, 4, 3) else 22

    def jars(self, say: Callable[[str], None]) -> Path:
        """The cached folder of jars. It appears whole or not at all."""
        cache = platformdirs.user_cache_path("hiway").resolve() / "hadoop"
        jars = cache / self.version
        if not jars.exists():
            with exclusive_use(cache):
                if not jars.exists():  # another start may have fetched it while we waited
                    self._fetch(jars, say)
        return jars

    def _fetch(self, jars: Path, say: Callable[[str], None]) -> None:
        if shutil.which("mvn") is None:
            raise HiwayError(
                f"there is no `mvn` on the PATH to fetch Hadoop {self.version} with",
                hint="install Maven; it is needed only once for each version of Hadoop",
            )
        say(f"Fetching Hadoop {self.version} into {jars}")
        workshop = jars.with_name("partial")
        shutil.rmtree(workshop, ignore_errors=True)  # left by a fetch that was killed
        workshop.mkdir()
        try:
            self._run_maven(workshop)
            (workshop / "target/dependency").rename(jars)
        finally:
            shutil.rmtree(workshop)

    def _run_maven(self, workshop: Path) -> None:
        (workshop / "pom.xml").write_text(self._project())
        maven = subprocess.run(
            [
                "mvn",
                "--batch-mode",
                "--quiet",
                "--strict-checksums",
                # Not ~/.m2: the jars would be kept twice, and an account may have no home.
                f"-Dmaven.repo.local={workshop / 'repository'}",
                "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies",
                "-DincludeScope=runtime",
                # 3.3 pulls in a second logging back end, of which every command would warn.
                "-DexcludeArtifactIds=slf4j-log4j12,log4j",
            ],
            cwd=workshop,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if maven.returncode != 0:
            uncoloured = re.sub(r"\x1b\[[0-9;]*m", "", maven.stdout)
            cause = re.split(r"\s*-> \[Help 1\]", uncoloured)[0].strip()
            raise HiwayError(
                f"mvn could not fetch Hadoop {self.version}:\n{cause}",
                hint="check the version, the network, and the mirror in ~/.m2/settings.xml",
            )

    def _project(self) -> str:
        dependencies = "".join(
            f"<dependency><groupId>org.apache.hadoop</groupId><artifactId>{name}</artifactId>"
            f"<version>{self.version}</version><classifier>{classifier}</classifier></dependency>"
            for name, classifier in _ARTIFACTS
        )
        return (
            "<project><modelVersion>4.0.0</modelVersion>"
            "<groupId>hiway</groupId><artifactId>cluster</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
