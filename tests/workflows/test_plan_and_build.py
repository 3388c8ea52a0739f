import pytest

from tests.workflows.agents import answer_with, does, prompt_of, prompts


def team(body):
    prompt = prompt_of(body)
    if prompt.startswith("Plan a change"):
        return {"text": "Second plan" if "Too clever" in prompt else "First plan"}
    if prompt.startswith("Build the change"):
        return does(body, "echo 43 > answer.txt", "Built it.")
    if prompt.startswith("This command fails"):
        return does(body, "echo 42 > answer.txt", "It was off by one.")
    return {"text": "# Review\n\nReady to merge" if "<reviews>" in prompt else "No findings."}


def test_a_plan_is_reworked_built_mended_reviewed_and_merged(repo, model):
    answer_with(model, team)
    run = repo.json("run", "plan-and-build", "--input", "verify=sh check.sh", "Make the answer right", code=3)
    assert run["pending"][0]["message"].startswith("First plan")
    assert repo.json("reject", "last", "Too clever", code=3)["pending"][0]["message"].startswith("Second plan")
    assert not prompts(model, "Build the change")

    report = repo.wf("approve", "last", "Keep it $(short)").stdout
    for stage in ("Build the change", "This command fails", "<patch>", "<reviews>"):
        [prompt] = prompts(model, stage)
        assert "Second plan" in prompt and "Keep it $(short)" in prompt and "First plan" not in prompt
    assert all(said in report for said in ("Built it.", "It was off by one.", "Ready to merge"))
    assert repo.read("answer.txt") == "41\n"
    repo.wf("merge", "last")
    assert repo.read("answer.txt") == "42\n"


def test_without_a_task_nothing_is_spent(repo, model):
    assert "There is no task" in repo.wf("run", "plan-and-build", "--input", "verify=true", code=1).stderr
    assert not model.requests


def approve_a_build(repo, command, code=0):
    answer_with(
        repo.model,
        lambda body: does(body, command, "Built it.") if prompt_of(body).startswith("Build the change") else team(body),
    )
    repo.wf("run", "plan-and-build", "--input", "verify=true", "Update the pins", code=3)
    return repo.wf("approve", "last", code=code)


@pytest.mark.parametrize(("command", "said"), [("echo x > uv.lock", "(uv.lock)"), ("touch $(seq 201)", "201 files")])
def test_a_change_that_cannot_be_reviewed_is_built_and_reported_as_such(repo, model, command, said):
    report = approve_a_build(repo, command).stdout
    assert "# Not reviewed" in report and said in report and "--input" not in report
    assert not prompts(model, "<patch>") and not prompts(model, "<reviews>")


def test_building_nothing_is_no_success(repo):
    said = approve_a_build(repo, "true", code=1).stderr
    assert "Nothing was changed" in said and "--from build" in said and "--input" not in said
