"""A dry resume, a rewind, and edits by hand: what wf does with a run's files."""

import pytest

from wf.errors import RefusedError

STEPS = """
- {id: one, bash: echo one > work.txt; echo one > $ARTIFACTS_DIR/note}
- {id: two, depends_on: [one], bash: echo two >> work.txt; echo two >> $ARTIFACTS_DIR/note}
- {id: three, depends_on: [two], bash: touch junk; cat work.txt $ARTIFACTS_DIR/note}
"""
RELEASE = """
- {id: build, bash: echo good > app.txt}
- {id: test, depends_on: [build], bash: test -s app.txt}
- {id: ship, depends_on: [test], bash: test -e ~/up && cat app.txt}
"""


def committed(flows, workflow, **request):
    flows.save("flow.yaml", workflow)
    flows.commit()
    return flows.run(workflow, **request)


def test_a_dry_resume_gives_the_reasons_that_the_real_one_logs(flows):
    run = committed(flows, STEPS)
    flows.save("flow.yaml", STEPS.replace("echo two >> work", "echo 2 >> work"))
    assert run.foresee(reload=True) == {"one": ("keep",), "two": ("run", "definition"), "three": ("maybe", "after two")}
    assert flows.get(run.id).log == run.log
    verified = run.resume(reload=True).events("node_verified")
    assert [each["reasons"] for each in verified] == [["definition"], ["files of two"]]


def test_a_rewind_puts_back_files_and_artifacts_and_saves_what_it_overwrites(flows):
    run = committed(flows, STEPS)
    flows.write("mine.txt", "notes")
    flows.write("work.txt", "my edit")
    run = run.resume("two", rewind=True)
    assert (run.result.split(), flows.words("mine.txt")) == (["one", "two", "one", "two"], ["notes"])
    [saved] = (flows.home / ".wf").rglob("overwritten/*/checkout/work.txt")
    assert saved.read_text() == "my edit" and str(saved.parent) in run.notices[0]


def test_a_rewind_in_the_runs_own_worktree_takes_back_its_commits(flows):
    commit = "echo x >> log; git add log; git -c user.name=t -c user.email=t@example.com commit -qm step"
    flow = f"- {{id: a, bash: {commit}}}\n- {{id: b, depends_on: [a], bash: {commit}; git rev-list --count HEAD}}"
    run = committed(flows, flow, worktree=True)
    assert (run.result, run.resume("b", rewind=True).result, run.resume("b").result) == ("3", "3", "4")


def test_a_node_whose_change_lies_on_top_of_an_undone_one_runs_again(flows):
    flow = "- {id: a, bash: echo a >> shared}\n- {id: b, bash: echo b >> shared}\n- {id: c, bash: echo c >> own}"
    run = committed(flows, flow, max_parallel=1)
    assert run.foresee("a", rewind=True) == {
        "a": ("run", "--from", "--rewind"),
        "b": ("run", "--rewind"),
        "c": ("keep",),
    }
    run.resume("a", rewind=True)
    assert (flows.words("shared"), flows.words("own")) == (["a", "b"], ["c"])


@pytest.mark.parametrize("action", ["workflow: kid", "include: kid, fan_out: {items: [x], as: item}"])
def test_one_node_inside_a_completed_container_can_be_rewound(flows, action):
    flows.save(
        "kid.yaml", "- {id: build, bash: echo build >> log}\n- {id: test, depends_on: [build], bash: echo test >> log}"
    )
    run = committed(flows, f"- {{id: box, {action}}}").resume("box.test")
    assert flows.words("log") == ["build", "test", "test"]
    run.resume("box.test", rewind=True)
    assert flows.words("log") == ["build", "test"]


@pytest.mark.parametrize(
    ("in_git", "step", "cause"),
    [(False, "true", "outside git"), (True, "head -c 21000000 /dev/zero > big", "big")],
)
def test_a_rewind_that_cannot_be_made_changes_nothing(flows, in_git, step, cause):
    flow = f"- {{id: a, bash: '{step}'}}\n- {{id: b, depends_on: [a], bash: rm -f big; touch junk}}"
    run = committed(flows, flow) if in_git else flows.run(flow)
    with pytest.raises(RefusedError, match=cause):
        run.resume("b", rewind=True)
    assert flows.get(run.id).log == run.log and (flows.dir / "junk").exists()


def test_an_edit_to_the_work_needs_a_choice_which_is_recorded(flows):
    run = committed(flows, RELEASE)
    flows.write("unrelated.txt", "mine")
    run = run.resume()
    flows.write("app.txt", "edited")
    (flows.home / "up").touch()
    with pytest.raises(RefusedError, match=r"(?s)app\.txt.*build, test"):
        run.resume()
    assert "changed from outside: app.txt" in flows.cli("resume", "last", "--dry-run").err
    run = run.resume("test")
    assert (run.result, run.story("build").count("started"), run.story("test").count("started")) == ("edited", 1, 2)
    assert [(each["files"], each["from"]) for each in run.events("files_kept")] == [(["app.txt"], "test")]


@pytest.mark.parametrize(("step", "again"), [("true", 2), ("rm report", 1)])
def test_a_promised_file_is_made_again_unless_the_run_removed_it(flows, step, again):
    run = flows.run(
        f"- {{id: a, bash: date > report, produces: [report]}}\n- {{id: b, depends_on: [a], bash: {step}; false}}"
    )
    (flows.dir / "report").unlink(missing_ok=True)
    assert run.resume().story("a").count("started") == again


def test_a_childs_worktree_has_its_parents_work_and_follows_it(flows):
    flows.save("kid.yaml", "- {id: see, bash: cat app.txt; test ! -e mine.txt}")
    flow = (
        "- {id: build, bash: echo %s > app.txt}\n- {id: kid, depends_on: [build], workflow: kid, isolation: worktree}"
    )
    flows.commit()
    flows.write("mine.txt", "not the run's")
    run = flows.run(flow % "old")
    assert (run.result, run.reload(flow % "new").result) == ("old", "new")


def test_the_question_after_a_rework_names_what_ran_before_it(flows):
    gate = "- {id: ok, depends_on: [test], approval: {message: Ship?, on_reject: {prompt: Redo}}}"
    run = committed(flows, RELEASE.replace("- {id: ship", f"{gate}\n#"))
    run = run.answer("reject")
    assert run.pending[0]["message"] == "Ship?"
    flows.agent.script = [{"do": lambda _: flows.write("app.txt", "reworked")}]
    assert run.answer("reject").pending[0]["message"].endswith("not since: build, test.")


def test_a_model_given_to_a_resume_reruns_nothing(flows):
    flow = (
        "- {id: a, prompt: One}\n- {id: b, depends_on: [a], bash: test -e go}\n- {id: c, depends_on: [b], prompt: Two}"
    )
    run = flows.run(flow)
    flows.write("go")
    run = run.resume(model="other")
    assert flows.agent.prompts == ["One", "Two"]
    assert [row["binding"]["model"].get("requested") for row in run.events("node_started", "c")] == ["other"]
