"""A fork has the first run's earlier results and files, and shares nothing with it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.random_flows import PRICE, LedgerAgent, to_its_end, write_random_flow

CHAIN = """
    - {id: plan, bash: 'echo plan > work.txt; git add -A; git commit -qm plan; echo p > $ARTIFACTS_DIR/notes'}
    - id: build
      depends_on: [plan]
      bash: echo $WF_RUN_ID | tee -a work.txt $ARTIFACTS_DIR/notes; git commit -qam build; touch $WF_RUN_ID
"""


def begin(flows, workflow, **request):
    flows.save("flow.yaml", workflow)
    flows.commit()
    return flows.run(workflow, **{"worktree": True, **request})


def fork(flows, first, node, *options, code=0):
    """Also checks that the first run, and those under it, are as they were."""
    before = everything_of(flows, first.id)
    forked = flows.get(flows.cli("fork", first.id, "--from", node, *options, "--json", code=code).json["id"])
    assert everything_of(flows, first.id) == before
    assert forked.metadata["forked_from"] == first.id
    return forked


def everything_of(flows, run_id):
    run = flows.get(run_id)
    folders = (Path(run.document["working_path"]), Path(flows.context.folders(run.row).artifacts))
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file() and ".git" not in file.parts)
    commits = folders[0].exists() and git(run, "status", "--porcelain=v2", "--branch")
    below = [everything_of(flows, child) for child in run.children]
    return run.log, run.pending, commits, {file: file.read_bytes() for file in files}, below


def git(run, *args):
    return subprocess.check_output(["git", *args], cwd=run.document["working_path"], text=True).strip()


def text(run, name):
    return Path(run.document["working_path"], name).read_text()


def ran(run):
    """The nodes that started since it was forked."""
    since = max(each["event_order"] for each in run.log if "forked_from" in each["data"])
    return [each["step_name"] for each in run.log[since:] if each["event_type"] == "node_started"]


def refusal(flows, first, *options):
    def footprint():
        kept = sorted(Path(flows.context.folders(first.row).root).glob("*/*"))
        branches = flows.has(".git") and (flows.git("branch"), flows.git("worktree", "list"))
        return flows.cli("runs", "--json").json["total"], branches, [each for each in kept if "logs" not in each.parts]

    before = footprint()
    said = flows.cli("fork", first.id, *options, "--json", code=2).json
    assert footprint() == before
    return said["error"], said["message"]


@pytest.mark.parametrize("worktree", [True, False])
def test_it_starts_from_the_files_commits_and_artifacts_before_the_node(flows, worktree):
    first = begin(flows, CHAIN, worktree=worktree)
    second = fork(flows, first, "build")
    assert (ran(second), text(second, "work.txt")) == (["build"], f"plan\n{second.id}\n")
    assert git(second, "log", "--format=%s").split() == ["build", "plan", "work"]
    assert git(second, "status", "--porcelain") == f"?? {second.id}"
    assert git(second, "branch", "--show-current") == second.document["workspace"]["branch"]
    assert second.document["workspace"]["source_branch"] == "main"
    assert flows.cli("artifacts", second.id, "notes").out == f"p\n{second.id}\n"
    assert "+plan" in flows.cli("diff", second.id, "plan").out
    third = fork(flows, second, "plan")
    assert (ran(third), text(third, "work.txt")) == (["plan", "build"], f"plan\n{third.id}\n")


def test_sessions_go_on_with_another_model_and_nothing_is_paid_twice(flows):
    first = begin(flows, "- {id: a, prompt: one}\n- {id: b, prompt: two, depends_on: [a]}")
    second = fork(flows, first, "b", "--model", "larger")
    [earlier, told] = flows.agent.threads[-1]
    assert (earlier, len(flows.agent.threads)) == ("one", 3) and second.row.document["working_path"] in told
    assert (flows.agent.requests[-1].model, first.cost, second.cost) == ("larger", 2 * PRICE, PRICE)


def test_a_session_that_cannot_be_forked_is_left_to_the_first_run(flows):
    flows.agent.capabilities = flows.agent.capabilities._replace(forks=False)
    chain = "- {id: a, prompt: one}\n- {id: b, prompt: two, depends_on: [a]}\n- {id: c, prompt: end, depends_on: [b]}"
    second = fork(flows, begin(flows, chain), "c")
    assert flows.agent.threads[2:] == [["one", "two", "end"], ["end"]]
    assert any("cannot fork" in notice for notice in second.notices)


def test_a_stored_session_is_the_forks_own_and_names_its_worktree(flows):
    flows.model.load([{"tool": "Bash", "input": {"command": "pwd"}}, {"text": "one"}, {"text": "two"}])
    first = begin(flows, "provider: anthropic\nnodes: [{id: a, prompt: Hi}, {id: b, prompt: More, depends_on: [a]}]")
    flows.model.load([{"text": "again"}])
    second = fork(flows, first, "b")
    sent = json.dumps(flows.model.requests[-1]["body"]["messages"], ensure_ascii=False)
    assert second.document["working_path"] in sent and first.document["working_path"] not in sent
    assert second.last("a")["session_id"] != first.last("a")["session_id"]


@pytest.mark.parametrize("worktree", [True, False])
def test_a_path_in_a_kept_output_leads_into_the_fork(flows, worktree):
    workflow = """
        - {id: where, bash: 'echo "$PWD/made"'}
        - {id: also, depends_on: [where], bash: 'echo "$where.output" > /dev/null; echo "$ARTIFACTS_DIR/made"'}
        - {id: write, depends_on: [also], bash: 'echo $WF_RUN_ID | tee -a "$where.output" "$also.output"'}
    """
    second = fork(flows, begin(flows, workflow, worktree=worktree), "write")
    assert (ran(second), text(second, "made")) == (["write"], f"{second.id}\n")
    assert flows.cli("artifacts", second.id, "made").out == f"{second.id}\n"


def test_a_new_input_repeats_only_the_earlier_nodes_that_name_it(flows):
    flows.write(".wf/scripts/reads.py", "import os; print(os.environ['INPUTS_SIZE'])")
    first = begin(
        flows,
        """
        inputs: {size: {default: small}}
        nodes:
        - {id: plan, prompt: Plan}
        - {id: each, loop_group: {max_iterations: 2, until_bash: 'true', nodes: [{id: inner, bash: echo}]}}
        - {id: by_name, bash: echo $INPUTS.size}
        - {id: by_variable, bash: echo $INPUTS_SIZE}
        - {id: by_script, script: reads, runtime: uv}
        - {id: build, depends_on: [plan], prompt: Build $INPUTS.size}
        """,
    )
    second = fork(flows, first, "build", "--input", "size=large")
    assert sorted(ran(second)) == ["build", "by_name", "by_script", "by_variable"]
    assert (second.output("build"), second.output("by_script")) == ("Build large", "large")


def test_reload_takes_the_edit_and_always_run_stays_kept(flows):
    workflow = "- {id: a, bash: echo, always_run: true}\n- {id: b, bash: echo old, depends_on: [a]}"
    first = begin(flows, workflow)
    flows.save("flow.yaml", workflow.replace("old", "new"))
    assert fork(flows, first, "b").result == "old"
    second = fork(flows, first, "b", "--reload")
    assert (second.result, ran(second)) == ("new", ["b"])


def test_each_run_has_its_own_questions_down_to_its_children(flows):
    flows.save(
        ".wf/workflows/kid.yaml", "- {id: a, prompt: Hi}\n- {id: ask, depends_on: [a], approval: {message: Kid}}"
    )
    first = begin(flows, "- {id: kid, workflow: kid}\n- {id: gate, approval: {message: Go}}\n- {id: x, bash: echo}")
    second = fork(flows, first, "x", code=3)
    assert second.waiting == first.waiting == ["ask", "gate"]
    assert {each["occurrence"] for each in first.pending}.isdisjoint(each["occurrence"] for each in second.pending)
    second = second.approve(node="ask").approve(node="gate")
    assert (second.status, second.cost, flows.agent.prompts) == ("completed", None, ["Hi"])
    assert flows.get(first.id).waiting == ["ask", "gate"]


def test_a_node_of_a_fanned_out_child_with_its_own_worktree(flows):
    kid = "- {id: a, bash: echo $ARGUMENTS > item}\n- {id: b, depends_on: [a], bash: echo $WF_RUN_ID >> item}"
    flows.save(".wf/workflows/kid.yaml", kid)
    first = begin(flows, """- {id: each, workflow: kid, isolation: worktree, fan_out: {items: '["x", "y"]'}}""")
    second = fork(flows, first, "each.b")
    children = [second.child(index) for index in (0, 1)]
    assert len(second.children) == 2 and set(second.children).isdisjoint(first.children)
    assert sorted(text(each, "item").split() for each in children) == sorted(
        [each.document["user_message"], each.id] for each in children
    )
    assert [each.story("a") for each in children] == ["started completed replayed"] * 2


def test_a_cancelled_run_with_a_cancelled_child(flows):
    flows.save(
        ".wf/workflows/kid.yaml", "- {id: a, prompt: Hi}\n- {id: ask, depends_on: [a], approval: {message: Kid}}"
    )
    first = begin(flows, "- {id: kid, workflow: kid}\n- {id: x, bash: echo}").cancel()
    assert fork(flows, first, "x", code=3).approve().status == "completed"
    assert flows.agent.prompts == ["Hi"]


def test_the_set_up_runs_on_the_forks_files_and_adds_only_what_git_ignores(flows):
    flows.write(".gitignore", "seen\n")
    setup = "worktree: {setup: 'echo once >> log; cat work.txt > seen || true'}\nnodes:"
    second = fork(flows, begin(flows, setup + CHAIN), "build")
    assert (text(second, "seen"), text(second, "log")) == ("plan\n", "once\n")


def test_a_file_from_before_the_fork_is_no_product_of_it(flows):
    flows.write("report.md", "old")
    first = begin(flows, "- {id: a, bash: echo}\n- {id: b, depends_on: [a], bash: echo, produces: [report.md]}")
    assert fork(flows, first, "b", code=1).failure("b") == "output_contract"


def test_the_first_worktree_is_not_needed_but_its_checkpoints_are(flows):
    first = begin(flows, CHAIN)
    shutil.rmtree(first.document["working_path"])
    second = fork(flows, first, "build")
    assert text(second, "work.txt") == f"plan\n{second.id}\n"
    flows.cli("clean", first.id, "--force")
    assert refusal(flows, first, "--from", "build")[0] == "checkpoint_missing"
    assert ran(fork(flows, second, "plan")) == ["plan", "build"]


def test_refusals_leave_nothing_behind(flows):
    assert refusal(flows, flows.run("- {id: a, bash: echo}"), "--from", "a")[0] == "not_a_repository"
    flows.save(".wf/workflows/kid.yaml", "- {id: a, bash: echo}")
    first = begin(flows, "- {id: build, workflow: kid}")
    assert "Did you mean 'build'" in refusal(flows, first, "--from", "biuld")[1]
    assert refusal(flows, first, "--from", "")[0] == "unknown_node"
    assert refusal(flows, first.child(), "--from", "a")[0] == "child_run"
    assert refusal(flows, first, "--from", "build", "--provider", "nobody")[0] == "invalid_workflow"


@pytest.mark.parametrize("last", ["echo", "rm big.bin"])
def test_a_file_too_large_to_keep_is_named(flows, last):
    nodes = "- {id: a, bash: 'truncate -s 30M big.bin; git commit --allow-empty -qm a'}\n"
    first = begin(flows, nodes + f"- {{id: b, depends_on: [a], bash: {last}}}")
    assert "big.bin" in refusal(flows, first, "--from", "b")[1]


def test_a_pruned_commit_is_named(flows):
    first = begin(
        flows,
        """
        - {id: a, bash: 'git commit --allow-empty -qm a; git rev-parse HEAD'}
        - {id: b, depends_on: [a], bash: git reset -q --hard HEAD~}
        """,
    )
    commit = first.output("a")
    os.unlink(flows.dir / ".git/objects" / commit[:2] / commit[2:])
    assert f"{commit[:12]}: git has pruned it" in refusal(flows, first, "--from", "b")[1]


@pytest.mark.parametrize("seed", range(5))
def test_a_random_workflow_is_kept_whole_up_to_a_new_last_node(flows, seed):
    flows.agent = LedgerAgent()
    write_random_flow(flows.dir, seed)
    flows.commit()
    first = to_its_end(flows, "run", "flow.yaml", "--worktree")
    workflow = json.loads(flows.read("flow.yaml"))
    workflow["nodes"].append({"id": "last", "bash": "echo"})
    flows.write("flow.yaml", json.dumps(workflow))
    second = fork(flows, first, "last", "--reload")
    assert not [path for path in ran(second) if second.last(path)["type"] in ("agent", "bash") and path != "last"]
    assert (second.cost, len(second.children)) == (None, len(first.children))
