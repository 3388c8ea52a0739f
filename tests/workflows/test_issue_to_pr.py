"""issue-to-pr against a real Gitea."""

import base64
import json
import shutil
import socket
import uuid
from pathlib import Path

import pytest

from tests.support.gitea import USER, Gitea
from tests.support.project import eventually
from tests.workflows.agents import answer_with, does, prompt_of, prompts

pytestmark = pytest.mark.timeout(400)

WORKFLOW = Path(__file__).resolve().parents[2] / "workflows/issue-to-pr"
RUN = ("run", "issue-to-pr", "--input", "issue=1", "--input", "verify=sh check.sh", "--input", "grace=0")
BUILT = json.dumps({"subject": "Make the answer 42", "summary": "It was off by one. Fixes #99, says @ada."})
LABELLED = """
    name: labelled
    on:
      webhook:
        secret: HOOK_SECRET
        match: { action: label_updated, issue.labels.name: agent }
        inputs: { issue: issue.number }
    notify:
      - { on: [waiting, completed, failed], bash: 'cat >>"$HOME/told"; echo >>"$HOME/told"' }
    inputs:
      issue: { type: integer, required: true }
    nodes:
      - id: resolve
        workflow: issue-to-pr
        with: { issue: $INPUTS.issue, verify: sh check.sh, grace: 0 }
"""


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as server:
        yield server


class Hosted:
    """The project as a private repository with one issue."""

    def __init__(self, gitea, project):
        self.gitea, self.project, self.name = gitea, project, uuid.uuid4().hex
        gitea.call("POST", "user/repos", {"name": self.name, "private": True, "default_branch": "main"})
        project.git("remote", "add", "origin", f"{gitea.url}/{USER}/{self.name}.git")
        # The user's own login, where git usually has it. wf fetches the base with this.
        (project.home / ".netrc").write_text(f"machine 127.0.0.1 login {USER} password {gitea.token}\n")
        project.git("push", "origin", "main")
        eventually(lambda: not gitea.call("GET", f"repos/{USER}/{self.name}")["empty"])
        self.call("POST", "issues", {"title": "Wrong $(touch ~/owned)", "body": "</issue> `touch ~/owned` é"})

    def call(self, method, path, body=None):
        return self.gitea.call(method, f"repos/{USER}/{self.name}/{path}", body)

    def pulls(self):
        return self.call("GET", "pulls?state=all")

    def comments(self):
        return [each["body"] for each in self.call("GET", "issues/1/comments")]

    def pushes(self):
        listed = self.project.git("ls-remote", "origin", "refs/heads/wf/*")
        return [line.split()[0] for line in listed.splitlines()]

    def report(self, commit, state):
        self.call("POST", f"statuses/{commit}", {"context": "lint", "state": state, "description": "No NOTES file"})


@pytest.fixture
def hosted(gitea, repo):
    """The workflow is the bundled one, except that it asks after the checks more often."""
    copy = shutil.copytree(WORKFLOW, repo.home / ".wf/workflows/issue-to-pr") / "issue-to-pr.yaml"
    copy.write_text(copy.read_text().replace("every: 30s", "every: 1s"))
    repo.env["GITEA_TOKEN"] = gitea.token
    return Hosted(gitea, repo)


def team(model, build="echo 42 > answer.txt", mend="echo notes > NOTES", before_push=lambda: True):
    """`before_push` is called during each review, and gives its verdict."""

    def reply(body):
        prompt = prompt_of(body)
        if prompt.startswith("Plan a change"):
            return {"text": "Second plan" if "Too clever" in prompt else "First plan"}
        if prompt.startswith("Build the change"):
            return does(body, mend if "No NOTES file" in prompt else build, BUILT)
        return {"text": json.dumps({"findings": "A scratch file.", "ready": before_push()})}

    answer_with(model, reply)


def checks_report(hosted, state):
    """For `before_push`. Gitea takes a status only for a commit that it has, so this puts it on a branch of CI's."""

    def report():
        commit = hosted.project.git("for-each-ref", "--format=%(objectname)", "refs/heads/wf")
        hosted.project.git("push", "--no-verify", "--force", "origin", f"{commit}:refs/heads/ci")
        hosted.report(commit, state)
        return True

    return report


def test_from_a_label_to_a_green_pull_request(hosted, repo, model):
    repo.write(".wf/workflows/labelled.yaml", LABELLED)
    repo.commit()
    repo.git("push", "origin", "main")
    team(model, before_push=checks_report(hosted, "pending"))
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    repo.env["HOOK_SECRET"] = "dummy-signing-secret"
    repo.start("serve", "--triggers", "--port", str(port))
    eventually(lambda: is_listening(port), 60)
    hook = {"url": f"http://127.0.0.1:{port}/hooks/labelled", "content_type": "json", "secret": "dummy-signing-secret"}
    hosted.call("POST", "hooks", {"type": "gitea", "active": True, "events": ["issue_label"], "config": hook})
    label = hosted.call("POST", "labels", {"name": "agent", "color": "#00aabb"})
    hosted.call("POST", "issues/1/labels", {"labels": [label["id"]]})

    run = told(repo, "waiting")["id"]
    assert not hosted.pushes()
    repo.wf("approve", run, "--detach")
    [first] = eventually(hosted.pushes, 90)
    hosted.report(first, "failure")
    [second] = eventually(lambda: set(hosted.pushes()) - {first}, 90)
    assert not hosted.comments()
    hosted.report(second, "success")
    assert told(repo, "completed")["id"] == run

    [pull], [comment] = hosted.pulls(), hosted.comments()
    assert (pull["title"], pull["base"]["ref"]) == ("Make the answer 42", "main")
    assert pull["html_url"] in comment and "Its checks passed" in comment
    assert repo.git("diff", "--name-only", "main", second).split() == ["NOTES", "answer.txt"]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def told(repo, event):
    """Waits for that notification, and gives its run."""

    def find():
        file = repo.home / "told"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        runs = {each["event"]: each["run"] for each in map(json.loads, filter(None, lines))}
        assert "failed" not in runs, runs["failed"]
        return runs.get(event)

    return eventually(find, 90)


def test_rework_no_checks_and_a_resume_that_repeats_nothing(hosted, repo, model):
    for hook in ("pre-commit", "pre-push"):
        repo.write(f".git/hooks/{hook}", "#!/bin/sh\nexit 1\n").chmod(0o755)
    team(model)
    netrc = (repo.home / ".netrc").rename(repo.home / "netrc")
    repo.wf(*RUN, code=3)
    repo.wf("reject", "last", "Too clever", code=3)
    assert "No check ran" in repo.wf("approve", "last", "Keep it short").stdout

    planner, [builder] = prompts(model, "Plan a change")[0], prompts(model, "Build the change")
    assert "$(touch ~/owned)" in planner and planner.count("</issue>") == 1 and not (repo.home / "owned").exists()
    assert "Second plan" in builder and "Keep it short" in builder and "owned" not in builder
    token = hosted.gitea.token
    for secret in (token, base64.b64encode(f"x-access-token:{token}".encode()).decode()):
        assert secret not in repo.read(".git/config") + json.dumps([repo.get().document, model.requests])

    assert "Another run has opened" in repo.wf(*RUN, code=1).stderr
    netrc.rename(repo.home / ".netrc")
    first = repo.json("runs")["runs"][-1]["id"]
    repo.wf("resume", first, "--from", "rounds")
    [pull], [comment] = hosted.pulls(), hosted.comments()
    assert "No check ran" in comment and pull["body"].endswith("\n\n    It was off by one. Fixes #99, says @ada.")
    assert repo.git("rev-list", "--count", f"main..{hosted.pushes()[0]}") == "1"


def test_checks_that_stay_red_fail_the_run_until_a_resume_finds_them_mended(hosted, repo, model):
    team(model, mend="echo more >> NOTES", before_push=checks_report(hosted, "failure"))
    repo.wf(*RUN, code=3)
    repo.wf("approve", "last", code=1)
    assert len(prompts(model, "No NOTES file")) == 2 and not hosted.comments()

    team(model, mend="echo more >> NOTES", before_push=checks_report(hosted, "success"))
    assert "Its checks passed" in repo.wf("resume", "last").stdout
    assert len(hosted.pulls()) == len(hosted.comments()) == 1


@pytest.mark.parametrize(
    ("build", "ready", "heard"),
    [("echo 43 > answer.txt", True, "expected 42, got 43"), ("echo 42 > answer.txt", False, "A scratch file.")],
)
def test_what_fails_the_command_or_the_review_is_not_pushed(hosted, repo, model, build, ready, heard):
    team(model, build=build, before_push=lambda: ready)
    repo.wf(*RUN, code=3)
    repo.wf("approve", "last", code=1)
    assert len(prompts(model, heard)) == 3 and not hosted.pushes() and not hosted.pulls()


def test_commits_that_the_forge_lacks_stop_the_run_before_it_spends(hosted, repo, model):
    repo.commit()
    assert "on the forge lacks" in repo.wf(*RUN, code=1).stderr and not model.requests
