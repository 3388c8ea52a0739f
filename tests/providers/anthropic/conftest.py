import pytest

from tests.providers.anthropic.harness import Agent, RawServer


@pytest.fixture
def agent(tmp_path, model):
    return Agent(tmp_path, model)


@pytest.fixture
def raw_agent(tmp_path):
    with RawServer() as server:
        yield Agent(tmp_path, server)
