"""Whole runs under each real mechanism, with made-up secrets in a scratch home."""

import os

import pytest

from tests.host.sandbox.conftest import mechanism
from tests.support.in_process import flows

__all__ = ["flows", "mechanism"]

SECRET = "made-up-0123456789"


@pytest.fixture
def confined(mechanism, project):
    project.env |= {"PATH": os.environ["PATH"], "DEPLOY_TOKEN": SECRET}
    (project.home / ".ssh").mkdir()
    (project.home / ".ssh/id").write_text(SECRET)
    project.commit()
    return project
