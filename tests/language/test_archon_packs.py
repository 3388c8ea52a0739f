"""Workflows and settings as they are published for newer Archon releases."""

import pytest

ONE = "nodes: [{id: a, bash: 'true'}]"


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("attentionNotices: [{platform: slack, destination: C1}]", "attentionNotices"),
        ("paths: {worktrees: /elsewhere}", "paths"),
        ("container: {memoryMb: 512}", "container.memoryMb"),
        ("assistants: {claude: {model: opus, claudeBinaryPath: /bin/claude}}", "assistants.claude.claudeBinaryPath"),
        ("tiers: {small: {provider: claude, model: haiku, thinking: disabled}}", "tiers.small.thinking"),
        ("workflows: {fromTheFuture: 1}", "fromTheFuture"),
        ("fromTheFuture: 1", "fromTheFuture"),
    ],
)
def test_a_setting_that_wf_ignores_is_named(folder, config, name):
    folder.write(".archon/config.yaml", config)
    (found,) = folder.compile(ONE).diagnostics
    assert (found.severity, found.file) == ("warning", ".archon/config.yaml") and f"`{name}`" in found.message


def test_settings_that_are_honoured_or_change_no_run_are_not(folder):
    folder.write(
        ".archon/config.yaml", "botName: A\nstreaming: {}\nassistants: {pi: {enableExtensions: false}, codex: }"
    )
    assert folder.problems(ONE) == []
