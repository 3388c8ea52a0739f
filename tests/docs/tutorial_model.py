"""What the scripted model says and does for the prompts of the tutorial and the skill."""

import json

REPLIES = {
    "this change to add.sh": {"text": "Add a script for two numbers"},
    "this change to test.sh": {"text": "Test that two and two make four"},
    "release note of one line": {"text": "It now starts faster."},
    "fails. Fix add.sh": {"tool": "Edit", "input": {"file_path": "add.sh", "old_string": " - ", "new_string": " + "}},
    "what add.sh does": {"text": "Prints the sum of two numbers."},
    "what test.sh does": {"text": "Checks that 2 and 2 make 4."},
}


def answer(request):
    latest = json.dumps(request["messages"][-1])
    if "tool_result" in latest:
        return {"text": "add.sh subtracted. It now adds."}
    unexpected = {"status": 400, "message": f"no reply is scripted for {latest}"}
    return next((reply for prompt, reply in REPLIES.items() if prompt in latest), unexpected)
