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
