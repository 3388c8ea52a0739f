import pytest

from tests.support.programs import require


@pytest.fixture
def repo(project):
    require("git")
    project.write(".gitignore", "*.yaml\n.env\n")
    project.write("notes.txt", "first\n")
    project.commit()
    return project
