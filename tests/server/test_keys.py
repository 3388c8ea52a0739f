import pytest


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
