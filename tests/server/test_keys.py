from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.served import RUNS


@pytest.mark.parametrize(("script", "status"), [("exit 0", "completed"), ("exit 1", "failed")])
def test_a_repeated_idempotency_key_gives_the_first_run(server, script, status):
    server.define("once", f"nodes: [{{id: a, bash: echo a >> {status}; {script}}}]")

    def start():
        return server.post("/api/workflows/once/run", {}, {"Idempotency-Key": status}).json["run"]

    first, second = start(), start()
    server.reaches(first["id"], status)
    third = start()
    assert first["id"] == second["id"] == third["id"]
    assert (third["status"], third["metadata"]["key"], server.project.words(status)) == (status, status, ["a"])


def test_a_fork_sent_several_times_with_one_key_is_made_once(server):
    server.project.commit()
    server.define("forked", "nodes: [{id: a, bash: echo a >> $HOME/paid}]")
    first = server.post("/api/workflows/forked/run", {}, {"Idempotency-Key": "k"}).json["run"]["id"]
    server.reaches(first, "completed")

    def fork(run=first, key="dummy-secret-1234", node="a"):
        return server.post(f"{RUNS}/{run}/fork", {"from": node}, {"Idempotency-Key": key})

    assert (fork(key=" ").refusal, fork(node="b").refusal) == ((400, "bad_usage"), (400, "unknown_node"))
    with ThreadPoolExecutor() as pool:
        [made] = {reply.json["run"]["id"] for reply in pool.map(fork, [first] * 2)}
    metadata = server.reaches(made, "completed")["metadata"]
    assert (metadata["forked_from"], metadata["key"]) == (first, "[REDACTED]")
    assert [fork(run).json["run"]["id"] for run in (first, "last")] == [made, made]
    assert (server.project.home / "paid").read_text().split() == ["a", "a"]
    assert server.reaches(fork(key="other").json["run"]["id"], "completed")["id"] != made


def test_a_start_takes_the_options_of_wf_run_but_cannot_switch_the_sandbox_off(server):
    server.project.commit()
    server.project.git("branch", "older")
    alone = "mkdir busy && sleep 0.1 && rmdir busy && echo $BASE_BRANCH"
    nodes = f"[{{id: ok, approval: {{message: Go}}}}, {{id: a, bash: {alone}}}, {{id: b, bash: {alone}}}]"
    terms = {"worktree": True, "base": "older", "max_parallel": 1, "approve": ["ok"]}
    run = server.start("terms", f"nodes: {nodes}", "completed", **terms)
    assert server.output(run, "a") == "older"
    for wrong in ({"no_sandbox": True}, {"max_parallel": 0}, {"approve": ["a"]}, {**terms, "base": "--all"}):
        assert server.post("/api/workflows/terms/run", wrong).status == 400
