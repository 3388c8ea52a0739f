import asyncio
import shlex
import subprocess
import sys
from importlib.metadata import requires

import pytest

from wf.errors import WfError
from wf.providers import catalog
from wf.providers.declarations import ACP
from wf.providers.protocol import AgentRequest, Meter
from wf.providers.structured import call_structured

PLUGIN = """
from wf.providers import AgentReply, Capabilities, Readiness
capabilities = Capabilities(reports_cost=True)
async def call(request, meter, emit):
    meter.called, meter.cost_usd = True, 0.25
    return AgentReply('Here: {"said": "%s"}' % request.prompt.split()[0])
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(name, source):
        module = f"plugin_{tmp_path.name}"
        info = tmp_path / "plugin-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[wf.providers]\n{name} = {module}\n")
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_looking_up_a_built_in_imports_no_sdk_and_reads_no_package_metadata():
    script = """
import sys
from wf.providers import catalog
for name in catalog.BUILT_IN:
    assert catalog.capabilities(name, {})
catalog.readiness("anthropic", {}, {})
print(*{"anthropic", "claude_agent_sdk", "openai_codex", "acp", "mcp", "importlib.metadata"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_tiers_and_short_names_are_the_same_models():
    models = catalog.BUILT_IN["anthropic"].models
    for tier, family in (("small", "haiku"), ("medium", "sonnet"), ("large", "opus")):
        assert models[tier] == models[family] and family in models[tier]


def test_a_name_with_a_command_is_an_acp_agent():
    assert catalog.capabilities("mine", {"command": ["my-agent"]}) is ACP
    assert catalog.capabilities("mine", {"model": "m"}) is None


@pytest.mark.parametrize("command", [5, True, " ", {"bash": "x"}, "agent 'unclosed"])
def test_a_command_that_is_not_words_is_named(command):
    state = catalog.readiness("mine", {"command": command}, {})
    assert not state.ready and state.detail.startswith("assistants.mine.command cannot be split")


def test_an_unknown_name_is_refused_with_the_known_ones():
    assert not catalog.readiness("nope", {}, {}).ready
    with pytest.raises(WfError, match=r"anthropic, claude.*assistants\.nope\.command"):
        catalog.load("nope", {})


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_anthropic_is_ready_with_a_key_and_never_shows_it(variable):
    state = catalog.readiness("anthropic", {}, {variable: "dummy-key"})
    assert state.ready and "dummy-key" not in state.detail


@pytest.mark.parametrize("env", [{}, {"ANTHROPIC_API_KEY": " "}])
def test_a_missing_key_is_named_with_its_fix(env):
    state = catalog.readiness("anthropic", {}, env)
    assert not state.ready and state.fix.startswith("export ANTHROPIC_API_KEY=")


@pytest.mark.parametrize(("name", "extra"), [("claude", "claude"), ("codex", "codex"), ("pi", "acp")])
def test_a_missing_extra_is_fixed_by_installing_its_bounded_package_for_this_python(monkeypatch, name, extra):
    monkeypatch.setattr("wf.providers.declarations.find_spec", lambda module: None)
    state = catalog.readiness(name, {}, {})
    python, *_, requirement = shlex.split(state.fix)
    assert not state.ready and python == sys.executable
    assert f"{requirement}; extra == '{extra}'" in requires("wf-runner")


def test_another_package_adds_a_provider(install):
    install("theirs", PLUGIN)
    assert catalog.capabilities("theirs", {}).reports_cost is True
    assert catalog.readiness("theirs", {}, {}).ready
    request, meter = AgentRequest("theirs", "hello", ".", {}, "unused", schema={"type": "object"}), Meter()
    call = call_structured(catalog.load("theirs", {}), catalog.capabilities("theirs", {}), request, meter, print)
    assert (asyncio.run(call)[1], meter.cost_usd) == ({"said": "hello"}, 0.25)


def test_an_added_provider_may_judge_its_own_readiness(install):
    install("theirs", PLUGIN + "readiness = lambda settings, env: Readiness(False, 'x')")
    assert catalog.readiness("theirs", {}, {}) == (False, "x", None)


def test_a_package_cannot_replace_a_built_in(install):
    install("anthropic", PLUGIN)
    assert catalog.capabilities("anthropic", {}).reports_cost is False


@pytest.mark.parametrize(("source", "cause"), [("1 / 0", "ZeroDivisionError"), ("call = 1", "must have")])
def test_a_broken_package_is_a_message(install, source, cause):
    install("theirs", source)
    with pytest.raises(WfError, match=cause):
        catalog.capabilities("theirs", {})
    assert cause in catalog.readiness("theirs", {}, {}).detail
