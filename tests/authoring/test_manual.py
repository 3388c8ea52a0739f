import pytest

from tests.docs.pages import ROOT, SKILL
from wf.language.loading import parse_document

SKILLS = (".claude/skills/wf/SKILL.md", ".agents/skills/wf/SKILL.md")


def test_every_page_is_listed_and_printed_as_it_is(author):
    topics = [line.split()[0] for line in author.wf("docs").stdout.splitlines()[1:]]
    assert {ROOT / f"docs/{topic}.md" for topic in topics} == set((ROOT / "docs").rglob("*.md"))
    for topic in topics:
        assert author.wf("docs", topic).stdout.strip() == (ROOT / f"docs/{topic}.md").read_text().strip()


@pytest.mark.parametrize(("given", "topic"), [("../steps.md#scripts", "steps"), ("Config", "reference/config")])
def test_a_link_names_a_topic(author, given, topic):
    assert author.wf("docs", given).stdout == author.wf("docs", topic).stdout


def test_an_unknown_topic_is_answered_with_the_known(author):
    assert "tutorial" in author.wf("docs", "../README", code=1).stderr


def test_init_writes_the_skill_for_both_agents_and_keeps_an_edit(author):
    author.wf("init")
    assert {author.read(name) for name in SKILLS} == {SKILL.read_text()}
    head = parse_document("head", SKILL.read_bytes().split(b"---\n")[1], None).tree.value
    assert head["name"] == "wf" and 0 < len(head["description"]) <= 1024
    author.write(SKILLS[0], "Mine.")
    author.wf("init")
    assert author.read(SKILLS[0]) == "Mine."


def test_a_guessed_topic_leads_to_the_page_about_it(author):
    for guess, page in (("resume", "resuming"), ("cleanup", "unattended"), ("until_bash", "loops")):
        assert f"Try: {page}" in author.wf("docs", guess, code=1).stderr


def test_the_topics_that_the_skill_names_exist(author):
    named = [text.partition("`")[0] for text in SKILL.read_text().split("`wf docs ")[1:]]
    assert named and all(author.wf("docs", topic).stdout for topic in named)
