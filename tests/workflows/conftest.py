import pytest

from tests.support.in_process import project
from tests.support.programs import require

__all__ = ["project"]


@pytest.fixture
def repo(project):
    """A repository whose check fails until answer.txt holds 42."""
    require("git")
    project.write("answer.txt", "41\n")
    project.write("check.sh", 'grep -q ^42 answer.txt || { echo "expected 42, got $(cat answer.txt)"; exit 1; }\n')
    project.commit()
    return project
