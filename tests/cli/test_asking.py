"""What the terminal's prompt makes of a typed line."""

import pytest

from tests.cli.test_terminal import Terminal
from wf.cli.asking import read_answer

GATE = "nodes: [{id: gate, approval: {message: Go, capture_response: true}}]"


@pytest.mark.parametrize(
    ("typed", "choices", "comment"),
    [
        ("y", ["approve"], ""),
        (" No ", ["reject"], ""),
        ("reject use logging,  not print", ["reject"], "use logging,  not print"),
        ("n: approve it later", ["reject"], "approve it later"),
        ("no objections", [], "no objections"),
        ("aprove", [], ""),
    ],
)
def test_a_line_is_a_choice_and_a_comment(typed, choices, comment):
    assert read_answer(typed, ["approve", "reject"], False) == (choices, comment)


def test_several_choices_come_before_the_comment():
    assert read_answer("b, y a is cheap", ["a", "b", "y"], True) == (["b", "y", "a"], "is cheap")


def test_a_comment_without_a_choice_is_kept(project):
    terminal = Terminal(project, GATE)
    terminal.expect("later): ", "use logging")
    terminal.expect("later): ", "y")
    assert (terminal.ends("of flow: completed"), project.get().output("gate")) == (0, "use logging")


def test_a_comment_that_is_not_sent_is_shown_again(project):
    terminal = Terminal(project, GATE)
    terminal.expect("later): ", "use logging")
    terminal.expect("later): ", "\x04")
    terminal.expect("This was not sent: use logging")
    assert terminal.ends("wf approve") == 3
