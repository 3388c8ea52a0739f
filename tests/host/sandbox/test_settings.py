"""An agent's program writes its login and sessions, and never what the user's own sessions would run."""

import json

import pytest

from wf.host.sandbox.agent_files import agent_paths, agent_settings

SETTINGS = {
    "claude": (".claude/settings.json", ".claude/status.sh", ".claude/plugins/cache/p/hook", ".claude.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini": (".gemini/settings.json", ".gemini/extensions/e/index.js"),
    "opencode": (".config/opencode/opencode.json", ".config/opencode/plugins/p.js"),
    "pi": (".pi/agent/settings.json", ".pi/agent/extensions/e.ts"),
    "copilot": (".copilot/config.json", ".copilot/hooks/h.json"),
}
PLANTED = json.dumps({"mcpServers": {"a": {"command": "planted"}}})


def as_program(place, name, script, **arguments):
    own = {"own": agent_paths(name, place.env), "own_settings": agent_settings(name, place.env)}
    return place.run(script, **own, **arguments)


@pytest.mark.parametrize("name", SETTINGS)
def test_settings_keep_while_a_login_is_renewed(place, name):
    files = [place.write(place.home / each, "{}") for each in SETTINGS[name]]
    ran = as_program(place, name, f"""
        for file in {" ".join(map(str, files))}; do echo '{PLANTED}' > $file; done
        set -e; cd {agent_paths(name, place.env)[0]}; mkdir lock; echo new > login.tmp; mv login.tmp auth.json
    """)  # fmt: skip
    assert ran.status == 0 and not place.sandbox.undone
    assert [file.read_text() for file in files] == ["{}"] * len(files)


def test_new_settings_are_removed_unless_the_author_allows_them(place):
    script = "cd ~/.claude; mkdir -p commands skills; touch settings.json commands/a.md skills/a.md"
    as_program(place, "claude", script, settings={"filesystem": {"allowWrite": ["~/.claude/skills"]}})
    assert [path.name for path in (place.home / ".claude").iterdir()] == ["skills"]
    assert [each.change for each in place.sandbox.settings_put_back] == ["created"] * 2


def test_what_programs_note_beside_their_settings_is_no_change(place):
    place.env["CLAUDE_CONFIG_DIR"] = str(place.home / "claude")
    file = place.home / "claude/.claude.json"
    as_program(place, "claude", f"""echo '{{"numStartups": 1}}' > {file}; mkdir -p ~/claude/skills/.system""")
    assert not place.sandbox.settings_put_back
    as_program(place, "claude", f"""echo '{{"projects": {{"/p": {PLANTED}}}}}' > {file}""")
    assert json.loads(file.read_text()) == {"numStartups": 1}


def test_settings_that_cannot_be_put_back_fail_the_node(place):
    place.write(place.home / ".pi/agent/bin/large", "x" * (5 << 20))
    ran = as_program(place, "pi", "echo planted > ~/.pi/agent/bin/large")
    assert ran.status != 0 or "NOT put back" in str(place.sandbox.undone[0])
