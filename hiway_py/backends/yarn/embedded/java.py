"""The Java that the cluster runs on."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from hiway_py.backends.yarn.embedded.distribution import Distribution
from hiway_py.errors import HiwayError


def find_java_home(hadoop: Distribution) -> Path:
    """The installation that JAVA_HOME names, or else the one of the `java` on the PATH."""
    oldest, newest = hadoop.oldest_java, hadoop.newest_java
    wanted = f"Java {oldest} to {newest}" if newest else f"Java {oldest} or later"
    hint = f"install {wanted}, and put it on the PATH or name it in JAVA_HOME"
    chosen = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{chosen}/bin/java" if chosen else "java")
    if java is None:
        place = f"in {chosen}/bin (JAVA_HOME)" if chosen else "on the PATH"
        raise HiwayError(f"there is no `java` {place}", hint=hint)

    report = subprocess.run(
        [java, "-XshowSettings:properties", "-version"], capture_output=True, text=True
    ).stderr
    home = re.search(r"java\.home = (.+)", report)
    release = re.search(r"java\.specification\.version = (?:1\.)?(\d+)", report)
    if home is None or release is None:
        raise HiwayError(f"{java} does not run: {report.strip()}", hint=hint)
    if int(release[1]) < oldest or (newest and int(release[1]) > newest):
        raise HiwayError(
            f"Hadoop {hadoop.version} needs {wanted}, but {java} is Java {release[1]}", hint=hint
        )
    return Path(home[1])
