"""Finds the outside programs that a test needs."""

import os
import shutil

import pytest


def require(program):
    """The program's path. Without it the test is skipped, or fails under WF_TEST_REQUIRE_ALL=1."""
    path = shutil.which(program)
    if path is None:
        refuse = pytest.fail if os.environ.get("WF_TEST_REQUIRE_ALL") == "1" else pytest.skip
        refuse(f"{program} is not installed")
    return path
