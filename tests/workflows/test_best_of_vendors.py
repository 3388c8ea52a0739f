"""best-of with the real Claude Code and Codex, each against the scripted model."""

import json
import re

import pytest

from tests.providers.agents.backends import BACKENDS
from tests.workflows.agents import answer_with


def test_claude_code_adds_nothing_that_tells_a_judge_about_the_checkout(repo, model):
    pytest.importorskip("claude_agent_sdk")
    pytest.importorskip("openai_codex")
    claude, codex = BACKENDS["claude"], BACKENDS["codex"]
    for backend in (claude, codex):
        repo.env |= backend.environment(repo.home, model.url)

    def reply(body):
        said = json.dumps(body)
        if labels := re.findall(r'<patch label=\\"(\w)', said):
            return {"text": f"Both work.\nRANKING: {', '.join(sorted(labels))}"}
        if '"tool_result"' in said or '"function_call_output"' in said:
            return {"text": "Done."}
        return (
            codex.shell("echo '42 # Codex' > answer.txt") if "input" in body else claude.shell("echo 42 > answer.txt")
        )

    answer_with(model, reply)
    inputs = ("--input=candidates=claude,codex", "--input=verify=sh check.sh", "--input=judges=claude")
    run = repo.json("run", "best-of", *inputs, "Make the answer right", code=3)
    [judge] = [request["body"] for request in model.requests if "<patch label" in json.dumps(request["body"])]
    assert not judge.get("tools") and "+42 # [name]" in json.dumps(judge)
    for telltale in ("codex", "wf/best-of", *(child[:8] for child in run["children"])):
        assert telltale not in json.dumps(judge).lower()
    report = repo.wf("approve", "last").stdout
    assert re.search(r"claude +passed", report) and re.search(r"codex +passed", report)
    assert repo.read("answer.txt").startswith("42")
