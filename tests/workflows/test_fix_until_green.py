import pytest

from tests.workflows.agents import answer_with, does, prompts


def fix(repo, test="sh check.sh", code=0):
    return repo.wf("run", "fix-until-green", "--input", f"test={test}", "Mind the café", code=code)


def test_each_attempt_is_told_the_latest_failure(repo, model):
    answer_with(model, lambda body: does(body, "echo $(( $(cat answer.txt) + 1 )) > answer.txt", "Added one."))
    repo.write("answer.txt", "40\n")
    result = fix(repo).stdout
    first, second = prompts(model, "Mind the café")
    assert "got 40" in first and "got 41" in second and "got 40" not in second
    assert "Added one." in result and " M answer.txt" in result


def test_passing_tests_need_no_agent(repo, model):
    assert "nothing to fix" in fix(repo, "true").stdout and not model.requests


def test_the_agents_word_is_not_enough_and_a_resume_tries_again(repo, model):
    answer_with(model, lambda body: {"text": "passed"})
    fix(repo, code=1)
    assert len(model.requests) == 5
    answer_with(model, lambda body: does(body, "echo 42 > answer.txt", "Mended."))
    assert "Mended." in repo.wf("resume", "last").stdout


def test_a_pipe_a_later_line_or_odd_output_hides_no_failure(repo, model):
    test = "printf 'passed\\0\\377'\r\nsh check.sh | cat\r\ntrue\r\n"
    answer_with(model, lambda body: does(body, "echo 42 > answer.txt", "Mended."))
    assert "Mended." in fix(repo, test).stdout


@pytest.mark.parametrize(("test", "said"), [("mkae test", "could not be run"), (" \n# none", "is empty")])
def test_a_command_that_checks_nothing_is_refused_before_any_spend(repo, model, test, said):
    assert said in fix(repo, test, code=1).stderr and not model.requests
