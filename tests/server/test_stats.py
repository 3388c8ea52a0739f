"""Statistics and filtered lists over HTTP."""

import jsonschema
import pytest

from tests.server.served import RUNS


@pytest.mark.parametrize("by", ["node", "version"])
def test_statistics_fit_their_schema(server, by):
    run_id = server.start(f"by-{by}", "nodes: [{id: a, bash: 'true'}]", until="completed")
    document = server.get(f"/api/stats?workflow=by-{by}&since=1d&by={by}").json
    components = server.get("/api/openapi.json").json["components"]
    jsonschema.validate(document, {"$ref": "#/components/schemas/StatsDocument", "components": components})
    assert [(row["runs"], row["completed"]) for row in document["rows"]] == [(1, 1)]
    assert [run["id"] for run in server.get(f"{RUNS}?workflow=by-{by}").json["runs"]] == [run_id]


def test_a_malformed_period_is_refused(server):
    assert server.get("/api/stats?since=soon").refusal == (400, "bad_usage")
