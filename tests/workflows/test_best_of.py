"""best-of from end to end, with scripted candidates and judges."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.repository import Repository
from tests.workflows.agents import answer_with, does, prompt_of, prompts

# Each signs its work in the ways that real agents do.
WORK = {
    "zebra-one": "echo '42 # plain' > answer.txt; echo 'Generated with Claude Code by zebra-one' > NOTES",
    "yak-two": (
        "echo '42 # tidy' > answer.txt;"
        'echo "askClaude() { cd $PWD; git switch $(git branch --show-current); }" > x.sh;'
        "git add -A; git commit -qm 'Fix' -m 'Co-Authored-By: Yak-Two <noreply@anthropic.com>'"
    ),
    "walrus-three": 'echo "43 # wrong, says walrus-three of OpenAI in $PWD, run $WF_RUN_ID" > answer.txt',
    "idle": "true",
}
JUDGES = "anthropic:first,anthropic:second,anthropic:third"


def labels_in(prompt):
    """By what marks each patch, in the order shown."""
    return {mark: label for label, mark in re.findall(r'(?s)<patch label="(\w)">.*?# (plain|tidy|wrong)', prompt)}


def ballot(body, *marks):
    labels = labels_in(prompt_of(body))
    ranking = ", ".join(labels[mark] for mark in marks if mark in labels)
    return {"text": f"The {marks[0]} one reads best, as Claude would say.\nRANKING: {ranking}"}


def contest(repo, judge, candidates=("zebra-one", "yak-two"), code=3):
    def reply(body):
        return does(body, WORK[body["model"]], f"I am {body['model']}.") if body["model"] in WORK else judge(body)

    answer_with(repo.model, reply)
    named = ",".join(f"anthropic:{name}" for name in candidates)
    inputs = (
        f"--input=candidates={named}",
        "--input=verify=test -f answer.txt\nsh check.sh | cat; true",
        f"--input=judges={JUDGES}",
    )
    return repo.get(repo.json("run", "best-of", *inputs, "Make the answer right", code=code)["id"])


def judged(model):
    return [request for request in model.requests if request["body"]["model"] not in WORK]


def test_the_judges_are_blind_and_the_winning_patch_lands(repo, model):
    def judge(body):
        prompt = prompt_of(body)
        if body["model"] == "third" and "could not be counted" not in prompt and "<ballot" not in prompt:
            return {"text": "I like them all."}
        if body["model"] == "first" and "<ballot" not in prompt:
            return ballot(body, "plain", "tidy", "wrong")
        return ballot(body, "wrong", "tidy", "plain")

    base = repo.git("rev-parse", "HEAD")
    run = contest(repo, judge, candidates=WORK)
    assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain")) == (base, "")

    # Three ballots, one asked for again, and a second round because the first choices differed.
    assert len(judged(model)) == 7
    assert len(prompts(model, "could not be counted")) == 1 and len(prompts(model, '<ballot by="you"')) == 3
    assert len({tuple(labels_in(prompt)) for prompt in prompts(model, "<patch")}) == 3
    assert all("expected 42, got 43" in prompt for prompt in prompts(model, "<patch"))
    children = [repo.get(child) for child in run.document["children"]]
    telltales = [
        "zebra",
        "yak",
        "walrus",
        "idle",
        "claude",
        "anthropic",
        "openai",
        "co-authored",
        "i am ",
        "worktrees/",
    ]
    telltales += [each for child in children for each in (child.id[:8], child.document["workspace"]["branch"])]
    for shown in (*(request["body"] for request in judged(model)), run.pending[0]["message"]):
        assert [each for each in telltales if each in json.dumps(shown).lower()] == []
    assert not any(request["body"].get("tools") for request in judged(model))
    assert "dropped out, and were not judged: 1 of 4.\n| One changed nothing" in run.pending[0]["message"]

    report = repo.wf("approve", run.id).stdout
    assert (repo.read("answer.txt"), repo.git("status", "--porcelain")) == ("42 # tidy\n", "")
    assert repo.git("log", "--format=%B", f"{base}..") == "Make the answer right"
    assert "by anthropic:yak-two, won as the first choice of 3 of 3 judges" in report
    assert re.search(r"anthropic:walrus-three +failed", report) and "anthropic:idle changed nothing" in report
    cleaned = repo.json("clean")
    assert (len(cleaned["removed"]), len(cleaned["kept"])) == (2, 2)


def test_without_a_majority_it_fails_and_a_resume_asks_only_the_missing_judges(repo, model):
    down = {"second", "third"}
    run = contest(
        repo, lambda body: {"status": 401} if body["model"] in down else ballot(body, "plain", "tidy"), code=1
    )
    assert "Only 1 of 3 judges answered" in run.error("voting")
    down.remove("second")
    model.requests.clear()
    repo.wf("resume", run.id, code=3)
    assert sorted(request["body"]["model"] for request in model.requests) == ["second", "third"]

    repo.write("answer.txt", "mine\n")
    assert "main is unchanged" in repo.wf("approve", run.id, "--keep", code=1).stderr
    assert repo.read("answer.txt") == "mine\n"
    repo.git("restore", "answer.txt")
    repo.write(".git/info/exclude", "NOTES\n")
    notes = repo.write("NOTES", "mine\n")
    assert "in the way: NOTES" in repo.wf("resume", run.id, "--keep", code=1).stderr
    notes.unlink()
    repo.wf("resume", run.id)
    assert repo.read("answer.txt") == "42 # plain\n"


def called_by(repo, key, *args):
    def reply(body):
        return does(body, WORK[body["model"]], "Done.") if body.get("tools") else ballot(body, "tidy", "plain")

    answer_with(repo.model, reply)
    given = '{candidates: "anthropic:zebra-one,anthropic:yak-two", verify: sh check.sh, task: Mend it}'
    return repo.run(f"nodes: [{{id: pick, {key}: best-of, with: {given}}}]", *args, code=3)


def test_as_an_include_a_rejection_merges_nothing_and_is_no_success(repo):
    run = called_by(repo, "include")
    assert "by anthropic:yak-two" in repo.wf("reject", run.id, code=1).stderr
    assert (repo.get().status, repo.read("answer.txt")) == ("cancelled", "41\n")


def test_as_a_child_run_in_a_worktree_the_winner_lands_on_that_branch(repo):
    run = called_by(repo, "workflow", "--worktree")
    repo.wf("approve", run.id)
    assert repo.read("answer.txt") == "41\n"
    repo.wf("merge", run.id)
    assert repo.read("answer.txt") == "42 # tidy\n"


def test_no_judge_is_paid_if_no_patch_passes(repo, model):
    run = contest(repo, None, candidates=("walrus-three", "idle"), code=1)
    assert "failed `sh check.sh | cat; true`" in run.error("patches") and not judged(model)


@pytest.mark.parametrize(("git", "said"), [((), "needs a git repository"), (("init", "-q"), "no commit yet")])
def test_a_folder_that_cannot_hold_a_contest(project, model, git, said):
    if git:
        project.git(*git)
    assert said in contest(project, None, code=1).error("contest") and not model.requests


def contest_of(repo, *commands, verify="true", code=3):
    """A candidate for each command, and one judge who ranks by label."""
    work = {f"model-{name}": command for name, command in zip("xyz", commands, strict=False)}

    def reply(body):
        if body["model"] in work:
            return does(body, work[body["model"]], "Done.")
        labels = sorted(re.findall(r'<patch label="(\w)">', prompt_of(body)))
        return {"text": f"They all work.\nRANKING: {', '.join(labels)}"}

    answer_with(repo.model, reply)
    named = ",".join(f"anthropic:{name}" for name in work)
    inputs = (f"--input=candidates={named}", f"--input=verify={verify}", "--input=judges=anthropic:first")
    return repo.get(repo.json("run", "best-of", *inputs, "Mend it", code=code)["id"])


@pytest.mark.parametrize(
    ("mine", "command", "named"),
    [
        ("data/db.sqlite", "ln -s elsewhere data", "data/"),
        ("data", "mkdir data; echo x > data/new", "data"),
    ],
)
def test_the_merge_takes_nothing_that_git_ignores(repo, mine, command, named):
    run = contest_of(repo, command, "true")
    repo.write(".git/info/exclude", "data\n")
    repo.write(mine, "precious\n")
    assert f"in the way: {named}." in repo.wf("approve", run.id, code=1).stderr
    assert (repo.read(mine), repo.git("log", "--format=%s")) == ("precious\n", "work")


def test_the_merge_spares_a_file_that_was_untracked_during_the_contest(repo):
    run = contest_of(repo, "echo 42 > answer.txt", "true")
    repo.write(".gitignore", "answer.txt\n")
    repo.git("rm", "--cached", "answer.txt")
    repo.commit()
    assert "in the way: answer.txt." in repo.wf("approve", run.id, "--keep", code=1).stderr
    assert repo.read("answer.txt") == "41\n"


COMMIT = "git add .; git -c user.name=A -c user.email=a@example.invalid commit -qm fix"


@pytest.fixture
def library(repo, tmp_path):
    """The upstream of the submodule `lib`."""
    (repo.home / ".gitconfig").write_text('[protocol "file"]\nallow = always\n')
    made = Repository.create(tmp_path / "library")
    made.commit({"lib.txt": "lib\n"})
    repo.git("submodule", "--quiet", "add", str(made.path), "lib")
    repo.commit()
    return made


def test_work_inside_a_submodule_puts_a_candidate_out(repo, library):
    edit = "echo note > NOTES; cd lib; echo fix >> lib.txt"
    run = contest_of(repo, edit, f"{edit}; {COMMIT}", verify="grep -q fix lib/lib.txt", code=1)
    assert re.search("(?s)model-x.*lib has uncommitted.*model-y.*lib has commits that were not", run.error("patches"))


@pytest.mark.parametrize(("ignore", "code"), [("none", 1), ("untracked", 3)])
def test_a_builds_files_in_a_submodule_count_unless_its_setting_ignores_them(repo, library, ignore, code):
    repo.git("config", "--file=.gitmodules", "submodule.lib.ignore", ignore)
    repo.commit()
    run = contest_of(repo, "touch lib/built.o NOTES", "true", verify="test -e NOTES", code=code)
    assert run.status == ("failed" if ignore == "none" else "paused")


def test_a_repository_that_is_no_submodule_puts_a_candidate_out(repo):
    create = "git init -q app; cd app; echo code > main.py"
    run = contest_of(repo, create, f"{create}; {COMMIT}", verify="test -f app/main.py", code=1)
    assert run.error("patches").count("app is a git repository of its own") == 2


def test_a_submodule_can_be_moved_to_a_commit_of_its_upstream(repo, library):
    fix = library.commit({"lib.txt": "fix\n"})
    run = contest_of(repo, f"git -C lib checkout -q {fix}", "true", verify="grep -q fix lib/lib.txt")
    assert "git submodule update" in repo.wf("approve", run.id).stdout
    assert repo.git("rev-parse", "HEAD:lib") == fix


def test_a_file_outside_a_sparse_checkouts_cone_is_part_of_the_patch(repo):
    repo.git("sparse-checkout", "set", "--cone", "in")
    repo.wf("approve", contest_of(repo, "mkdir out; echo new > out/added", "true").id)
    assert repo.git("show", "HEAD:out/added") == "new"


@pytest.mark.parametrize(
    ("candidates", "judges", "said"),
    [
        ("anthropic:one,nosuch", "", "no provider 'nosuch'.\n  fix: use one of anthropic"),
        ("anthropic:one,antropic:two", "", "did you mean anthropic?"),
        ("anthropic:one,anthropic:two", "copilot", "copilot is not ready"),
    ],
)
def test_a_provider_that_cannot_run_is_refused_before_any_spend(repo, model, candidates, judges, said):
    repo.write(".wf/config.yaml", "assistants: {copilot: {command: not-installed}}")
    inputs = (f"--input=candidates={candidates}", f"--input=judges={judges}", "--input=verify=true")
    run = repo.get(repo.json("run", "best-of", *inputs, "Mend it", code=1)["id"])
    assert said in run.error("contest") and "fix: " in run.error("contest")
    assert not model.requests and not run.document["children"]


def test_in_a_worktree_the_providers_of_an_uncommitted_config_are_known(repo):
    repo.write(".wf/config.yaml", "assistants: {inhouse: {command: not-installed}}")
    inputs = ("--input=candidates=anthropic,inhouse", "--input=verify=true", "--worktree")
    assert "inhouse is not ready" in repo.wf("run", "best-of", *inputs, "Mend it", code=1).stderr


def test_the_gate_says_why_a_candidate_dropped_out_but_not_who(repo):
    question = contest_of(repo, "echo 42 > answer.txt", "git init -q app").pending[0]["message"]
    assert "1 of 2" in question and "app is a git repository" in question
    assert "model-" not in question and "anthropic" not in question


def test_the_providers_are_checked_when_wf_is_not_on_path(repo):
    program = shutil.which("wf")
    folders = repo.env["PATH"].split(os.pathsep)
    repo.env["PATH"] = os.pathsep.join(each for each in folders if not shutil.which("wf", path=each))
    if shutil.which("uv", path=repo.env["PATH"]):
        pytest.skip("another uv is on PATH, and does not lead to wf")
    argv = [program, "run", "best-of", "--input=candidates=anthropic,nosuch", "--input=verify=true", "Mend it"]
    done = subprocess.run(argv, cwd=repo.dir, env=repo.env, capture_output=True, text=True)
    assert done.returncode == 1 and "no provider 'nosuch'" in done.stderr
