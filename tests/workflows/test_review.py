import pytest

from tests.workflows.agents import answer_with, prompt_of, prompts


def reviewer(body):
    return {"text": "# Review\n\nNeeds changes" if "<reviews>" in prompt_of(body) else "Line 1 is off by one."}


def test_every_changed_file_is_reviewed_once_and_the_rest_are_named(repo, model):
    repo.git("switch", "-qc", "feature")
    repo.git("mv", "check.sh", "verify.sh")
    repo.commit()
    repo.write("answer.txt", b"\xef\xbb\xbf42\r\n")
    repo.write("docs/né [w].md", b"caf\xe9 $ARGUMENTS\n")
    repo.write("logo.png", b"\0\1")
    repo.write("uv.lock", "pinned\n")
    before = repo.git("status", "--porcelain")
    answer_with(model, reviewer)
    report = repo.wf("run", "review", "--input", "base=main", "Watch the edges").stdout
    patches = [prompt.partition("<patch>")[2] for prompt in prompts(model, "<patch>")]
    assert [each.count("diff --git") for each in patches] == [1, 1, 1]
    for wanted in ("rename to verify.sh", "-41", "+caf\ufffd $ARGUMENTS"):
        assert sum(wanted in each for each in patches) == 1
    [verdict] = prompts(model, "<reviews>")
    assert verdict.count("off by one") == 3 and "Watch the edges" in verdict and "docs/né [w].md (+1 -0)" in verdict
    assert {tool["name"] for request in model.requests for tool in request["body"]["tools"]} == {"Read", "Glob", "Grep"}
    assert report.startswith("# Review") and "Files reviewed: 3" in report and "generated: logo.png, uv.lock" in report
    assert repo.git("status", "--porcelain") == before


def test_a_file_that_went_unread_fails_the_run_and_is_all_that_a_resume_reads(repo, model):
    repo.write("one.txt", "fine\n")
    repo.write("two.txt", "unlucky\n" + "long\n" * 20_000)
    answer_with(model, lambda body: {"status": 401} if "+unlucky" in prompt_of(body) else reviewer(body))
    repo.wf("run", "review", code=1)
    answer_with(model, reviewer)
    assert "only the start of the patch: two.txt" in repo.wf("resume", "last").stdout
    assert len(prompts(model, "<patch>")) == 1


@pytest.mark.parametrize(
    ("files", "given", "said"),
    [(0, "base=", "nothing was reviewed"), (1, "base=--mian", "not a branch"), (2, "max_files=1", "max_files=2")],
)
def test_what_cannot_be_reviewed_fails_before_any_spend(repo, model, files, given, said):
    repo.write("answer.txt", "41\n")  # Touched, but the same.
    for number in range(files):
        repo.write(f"{number}.txt", "new\n")
    assert said in repo.wf("run", "review", "--input", given, code=1).stderr and not model.requests


def test_a_sparse_checkout_is_reviewed_and_a_repository_inside_it_is_named(repo, model):
    repo.write("out/unseen.txt", "old\n")
    repo.commit()
    repo.git("sparse-checkout", "set", "--cone", "--sparse-index", "in")
    repo.write("out/added.txt", "new\n")
    repo.git("init", "-q", "s[u]b")
    answer_with(model, reviewer)
    report = repo.wf("run", "review").stdout
    [patch] = prompts(model, "<patch>")
    assert "b/out/added.txt" in patch and "repositories of their own: s[u]b/." in report
