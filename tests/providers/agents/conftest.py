import pytest

from tests.providers.agents.backends import BACKENDS
from tests.providers.agents.harness import Agent


@pytest.fixture
def agent(backend, tmp_path, scratch_home, model):
    """The back end named by the `backend` parameter or fixture, pointed at the scripted model."""
    made = Agent(BACKENDS[backend], tmp_path, scratch_home, model)
    yield made
    made.close()
