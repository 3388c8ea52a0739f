"""How `sandbox` and `secrets` resolve for a node."""

import pytest

NODES = "nodes: [{id: agent, prompt: Go.}, {id: step, bash: 'true'}]"


@pytest.mark.parametrize(
    ("config", "top", "is_confined"),
    [
        ("", "", True),
        ("", "dialect: archon", False),
        ("sandbox: true", "dialect: archon", True),
        ("", "dialect: archon\nsandbox: {filesystem: {}}", True),
        ("sandbox: false", "", False),
        ("sandbox: false", "sandbox: true", True),
        ("sandbox: true", "sandbox: {enabled: false}", False),
    ],
)
def test_the_nearest_setting_confines_an_agent_and_never_a_step(folder, config, top, is_confined):
    folder.write(".wf/config.yaml", config)
    nodes = folder.nodes(f"{top}\n{NODES}")
    assert (nodes["agent"].sandbox is not None, nodes["step"].sandbox) == (is_confined, None)


def test_paths_and_secrets_add_up_and_the_nearest_hosts_stand(folder):
    folder.write(".wf/config.yaml", "sandbox: {filesystem: {denyRead: [a]}, network: {allowedDomains: [example.com]}}")
    group = folder.nodes("""
        secrets: [A_KEY]
        sandbox: {filesystem: {denyRead: [b]}}
        nodes:
          - id: group
            sandbox: {network: {allowedDomains: []}}
            loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: agent, prompt: Go., secrets: [B_KEY]}]}
    """)["group"].action
    agent, expected = (
        group.body.nodes["agent"],
        {"filesystem": {"denyRead": ("a", "b")}, "network": {"allowedDomains": ()}},
    )
    assert (agent.sandbox, group.control.sandbox, agent.secrets) == (expected, expected, ("A_KEY", "B_KEY"))


@pytest.mark.parametrize("dialect", ["wf", "archon"])
@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("{excludedCommands: [docker]}", ("warning", "ignored_key")),
        ("{network: {deniedDomains: [example.com]}}", ("error", "unknown_key")),
        ("{filesystem: {allowWrite: out}}", ("error", "invalid_value")),
        ("strict", ("error", "invalid_value")),
    ],
)
def test_only_a_key_whose_loss_opens_nothing_is_a_mere_warning(folder, dialect, setting, problem):
    assert folder.problems(f"dialect: {dialect}\nnodes: [{{id: a, prompt: Go., sandbox: {setting}}}]") == [problem]


EVERY_KIND = """
dialect: archon
sandbox: false
nodes:
  - {id: agent, prompt: Go., sandbox: false}
  - {id: step, bash: 'true'}
  - {id: poll, wait: {until_bash: 'true', deadline_ms: 1000}}
  - {id: loop, loop: {prompt: Go., until_bash: 'true', max_iterations: 1}}
"""


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ("container: {enabled: true}", ""),
        ("container: {enabled: true}", "container: {enabled: false}"),
        ("", "container: {enabled: true}"),
        ("", "  - {id: inner, include: inner.yaml}"),
    ],
)
def test_asking_for_a_container_confines_every_node_and_says_so(folder, config, more):
    folder.write(".archon/config.yaml", config)
    folder.write("inner.yaml", "container: {enabled: true}\nnodes: [{id: a, bash: 'true'}]")
    compiled = folder.compile(EVERY_KIND + more)
    nodes = compiled.require().graph.nodes
    assert all(each.sandbox == {} for each in (*nodes.values(), nodes["loop"].action.control))
    assert [found.code for found in compiled.diagnostics] == ["container_as_sandbox"]


def test_a_container_with_no_network_reaches_no_host(folder):
    folder.write(folder.home / ".archon/config.yaml", "container: {network: none}")
    folder.write(".archon/config.yaml", "container: {enabled: true}")
    nodes = folder.nodes(f"sandbox: {{network: {{allowedDomains: [example.com]}}}}\n{NODES}")
    assert nodes["agent"].sandbox == nodes["step"].sandbox == {"network": {"allowedDomains": ()}}


@pytest.mark.parametrize("written", ["true", "{enabled: 'true'}", "{enable: true}", "{enabled: true, network: no}"])
def test_a_malformed_container_is_never_dropped(folder, written):
    assert folder.compile(f"dialect: archon\ncontainer: {written}\n{NODES}").plan is None
    folder.write(".archon/config.yaml", f"container: {written}")
    assert folder.compile(NODES).plan is None


@pytest.mark.parametrize("text", ["nodes: [{id: a, bash: up, cleanup: down}]", f"worktree: {{setup: make}}\n{NODES}"])
def test_what_cannot_be_confined_is_refused_in_a_container(folder, text):
    assert ("error", "unconfinable") in folder.problems(f"container: {{enabled: true}}\n{text}")
