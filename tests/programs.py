"""Outside programs that tests need."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip the test; in CI, where everything must be installed, fail it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(*programs):
    for program in programs:
        if shutil.which(program) is None:
            unavailable(f"{program} is not installed")
