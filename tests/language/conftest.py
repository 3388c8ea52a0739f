import pytest

from tests.language.folder import Folder


@pytest.fixture
def folder(tmp_path, scratch_home):
    path = tmp_path.resolve() / "my prøject"
    path.mkdir()
    return Folder(path, scratch_home)
