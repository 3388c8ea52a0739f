"""The parts of best-of that decide who wins, and what a judge may see."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf.providers import catalog
from wf.providers.declarations import ACP_PRESETS

FOLDER = Path(__file__).resolve().parents[2] / "workflows/best-of/scripts"


@pytest.fixture(scope="module")
def scripts():
    names = [path.stem for path in FOLDER.glob("*.py")]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        patch.setattr(sys, "dont_write_bytecode", True)
        modules = {name: importlib.import_module(name) for name in names}
    yield SimpleNamespace(**modules)
    for name in names:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("ballots", "eligible", "order", "how"),
    [
        ("ACB ACB CBA", "ABC", "ACB", "won as the first choice of 2 of 3"),
        ("ABCD ABCD CBDA DBCA", "ABCD", "ACDB", "won as the first choice of 2 of 4"),
        ("ACB BCA CBA", "ABC", "CBA", "tie on points"),
        ("BA AB", "BA", "AB", "tie by label alone"),
        ("CBA CBA ABC", "AB", "BA", "won as the first choice of 2 of 3"),
        ("AB AB", "B", "B", "only one that passed verify"),
    ],
)
def test_votes_then_points_then_label(scripts, ballots, eligible, order, how):
    rows = scripts.count_votes.standings(ballots.split(), list(eligible))
    assert "".join(row["label"] for row in rows) == order
    assert how in scripts.count_votes.how_it_won(rows, len(ballots.split()))


@pytest.mark.parametrize(
    ("reply", "ranking"),
    [
        ("Why.\nRANKING: B, A", "BA"),
        ("Why.\r\n**Ranking:** `b` > `a`.\r\n", "BA"),
        ("RANKING: A, B\nOn reflection:\n## RANKING: Patch B, Patch A", "BA"),
        ("Why.\nRANKING: 1. B, 2. A", "BA"),
        ("B is best.", None),
        ("RANKING: B, A", None),
        ("Why.\nRANKING: B", None),
        ("Why.\nRANKING: B, A, A", None),
        ("Why.\nRANKING: B, C", None),
        ("Why.\nRANKING: A = B", None),
        ("Why.\nRANKING: A < B", None),
        ("Why.\nRANKING: 2. A, 1. B", None),
    ],
)
def test_a_ballot_is_read_or_asked_for_again_and_never_guessed(scripts, reply, ranking):
    ballot = scripts.read_ballot.read_ballot(reply, ["A", "B"])
    assert (ballot.get("ranking"), bool(ballot["problem"])) == (ranking and list(ranking), ranking is None)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("+# Claude Code wrote this", "+# [name] wrote this"),
        ("+model = 'gpt-6.1'; ask_OPENAI(); askGemini()", "+model = '[name]'; ask_[name](); ask[name]()"),
        ("+by My-Model on inhouse", "+by [name] on [name]"),
        ("+encodeXml(octopus, opuses)", "+encodeXml(octopus, opuses)"),
        ("a\n+# Co-Authored-By: Bot <bot@example.invalid>\nb", "a\nb"),
        ("a\r\n+🤖 Generated with [Claude Code](https://claude.com/claude-code)\r\nb", "a\r\nb"),
        ("+/* Co-authored-by: x */ run(); drop()", "+/* Co-authored-by: x */ run(); drop()"),
        ("+/* Co-authored-by: x */ drop(tables)", "+/* Co-authored-by: x */ drop(tables)"),
        ("+# Co-authored-by: x\rdrop(tables)", "+# Co-authored-by: x\rdrop(tables)"),
        ("-# Signed-off-by: Owner", "-# Signed-off-by: Owner"),
        ("at /w/tree-1234abcd/a.py on wf/tree-1234abcd, 1234abcd", "at [worktree]/a.py on [branch], [id]"),
    ],
)
def test_blinding_hides_authors_but_no_code(scripts, text, shown):
    place = {"worktree": "/w/tree-1234abcd", "branch": "wf/tree-1234abcd", "run": "1234abcd-ef", "commit": "f" * 40}
    assert scripts.blinding.Blinder([{"provider": "inhouse", "model": "my-model"}], [place])(text) == shown


@given(st.text("ab", max_size=4), st.integers(3, 26), st.integers(1, 6))
def test_each_judge_gets_every_patch_in_an_order_of_its_own(scripts, seed, patches, judges):
    labels = list(scripts.label_patches.assign_labels(range(patches), seed))
    orders = scripts.write_briefs.orders(labels, judges, seed)
    assert len(set(orders)) == judges and all(sorted(order) == labels for order in orders)
    assert len({order[0] for order in orders}) == min(patches, judges)


def test_labels_follow_the_seed_and_not_the_order_of_the_candidates(scripts):
    assign = scripts.label_patches.assign_labels
    assert assign("xyz", "1") == assign("xyz", "1")
    assert {assign("xyz", seed)["A"] for seed in range(20)} == set("xyz")


def test_a_patch_that_is_cut_short_says_so(scripts):
    text, is_whole = scripts.label_patches.exhibit("A", "x" * 30, [], str, room=20)
    assert not is_whole and "10 more characters" in text


def test_only_providers_that_can_go_without_tools_judge(scripts):
    inputs = scripts.read_inputs
    known = ("anthropic", "claude", "codex", *ACP_PRESETS)
    able = {name for name in known if "allowed_tools" in catalog.capabilities(name, {}).options}
    assert set(inputs.CAN_GO_WITHOUT_TOOLS) == able
    candidates = inputs.parse_agents("\ufeffclaude, codex,\r\nopencode:local/qwen:7b")
    assert [each["model"] for each in inputs.choose_judges("", candidates)] == ["", "local/qwen:7b", ""]
    with pytest.raises(SystemExit, match="cannot judge"):
        inputs.choose_judges("codex", candidates)


@pytest.mark.parametrize("task", ["Fix it", "word " * 40, "x" * 100, "Subject\n\nBody"])
def test_a_commits_subject_is_short_and_the_task_is_kept(scripts, task):
    message = scripts.commit_work.commit_message(task)
    subject = message.partition("\n")[0]
    assert len(subject) <= 72 and subject[:4] == task[:4] and task in message
