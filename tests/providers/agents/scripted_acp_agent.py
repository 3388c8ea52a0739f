"""An ACP agent that answers from a script, for what no real agent does on request.

The script maps a method to its steps: {"update": ...}, {"result": ...}, {"error": ...}, {"ask": ...} or {"exit": N}.
Every message that arrives is appended to `heard.jsonl`.
"""

import json
import sys

SCRIPT = {
    "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}],
    "session/new": [{"result": {"sessionId": "one"}}],
    "session/load": [{"result": {}}],
} | json.loads(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hear():
    line = sys.stdin.readline()
    with open("heard.jsonl", "a") as heard:
        heard.write(line)
    return line and json.loads(line)


print("A banner, which is not JSON")
while request := hear():
    for step in SCRIPT[request["method"]]:
        if "update" in step:
            send(method="session/update", params={"sessionId": "one", "update": step["update"]})
        elif "ask" in step:
            send(id="ask", method="session/request_permission", params={"sessionId": "one", **step["ask"]})
            hear()
        elif "exit" in step:
            print("last words", file=sys.stderr)
            sys.exit(step["exit"])
        else:
            send(id=request["id"], **step)
