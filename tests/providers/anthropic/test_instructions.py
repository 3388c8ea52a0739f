import pytest

from tests.providers.anthropic.harness import DONE


def system(agent, **fields):
    agent.call(DONE, **fields)
    return agent.bodies[0]["system"][0]["text"]


def test_agents_md_wins_over_claude_md(agent):
    (agent.cwd / "CLAUDE.md").write_text("Use seals.")
    assert "seals" in system(agent)
    (agent.cwd / "AGENTS.md").write_text("Use walruses.")
    sent = system(agent, system_prompt="Be brief.")
    assert "walruses" in sent and "seals" not in sent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(agent, encoding):
    (agent.cwd / "AGENTS.md").write_bytes("Café\r\nrules\r\n".encode(encoding))
    assert system(agent).endswith(":\n\nCafé\nrules")


def test_folders_are_read_from_the_checkouts_root_down_and_none_above_it(agent):
    root, agent.cwd = agent.cwd, agent.cwd / "part"
    agent.cwd.mkdir()
    for folder, words in ((root.parent, "ABOVE"), (root, "ROOT"), (agent.cwd, "PART")):
        (folder / "AGENTS.md").write_text(words)
    assert "ROOT" not in system(agent)
    (root / ".git").write_text("gitdir: elsewhere")
    sent = system(agent)
    assert "ABOVE" not in sent and sent.index("ROOT") < sent.index("PART")


@pytest.mark.parametrize("place", ["options", "settings"])
@pytest.mark.parametrize("sources", [[], ["user"]])
def test_setting_sources_turns_them_off(agent, place, sources):
    (agent.cwd / "AGENTS.md").write_text("Use walruses.")
    assert "walruses" not in system(agent, **{place: {"settingSources": sources}})


def test_a_huge_file_is_cut_with_a_warning(agent):
    (agent.cwd / "AGENTS.md").write_text("x" + "é" * 500_000)
    assert len(system(agent)) < 70_000 and "is cut" in agent.events("warning")[0]["message"]


def test_a_link_is_followed_only_within_the_checkout(agent):
    (agent.cwd.parent / "private").write_text("SECRET")
    (agent.cwd / "rules").write_text("Use seals.")
    (agent.cwd / "AGENTS.md").symlink_to("../private")
    (agent.cwd / "CLAUDE.md").symlink_to("rules")
    sent = system(agent)
    assert "seals" in sent and "SECRET" not in sent and "outside" in agent.events("warning")[0]["message"]
