"""Seeded workflows that nest every node kind, and whose work leaves a trace outside the store.

Each piece of work prints a digest of its name and of all that it read, its *key*, and notes it in the file `ledger`.
Keys are unique within a run, so a wrong value changes every later key, and repeated work shows as a repeated key.
Work fails once if the file `fail-<key>` exists.
"""

import asyncio
import hashlib
import json
import random
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from wf.language.capabilities import Capabilities
from wf.providers.protocol import AgentReply, ProviderError

PRICE = 0.25
TOKENS = {"input": 100, "output": 10}
STEP = """\
read -r key _ <<< "$(echo "$*" | cksum)"
echo "exec $key $WF_INVOCATION_ID" >> ledger
[ -e hook.sh ] && . ./hook.sh
[ -e "fail-$key" ] && { rm "fail-$key"; exit 1; }
echo "$key"
"""
WORK = ("bash", "bash_list", "agent", "loop", "exec_fan_out", "agent_fan_out", "handler", "skipped", "allowed_failure")
BLOCKS = ("group", "include", "include_fan_out")
CHILDREN = ("child", "child_fan_out", "cancelled_child")
PAUSES = ("gate", "rework", "question", "timer", "event")
ITEMS = '["p", "q"]'


class Work(NamedTuple):
    kind: str
    key: str
    invocation: str


def ledger(folder):
    file = Path(folder, "ledger")
    return [Work(*line.split()) for line in file.read_text().splitlines()] if file.exists() else []


class LedgerAgent:
    """A priced provider with no memory. Its reply, its key and its new session all digest the session and prompt."""

    capabilities = Capabilities(*[True] * 5, resumes=True, forks=True, structured_output="native", confines=True)

    def __init__(self, seconds=0):
        self._seconds = seconds
        self.meters = defaultdict(list)

    async def call(self, request, meter, emit):
        key = hashlib.sha256(f"{request.session} {request.prompt}".encode()).hexdigest()[:12]
        with open(f"{request.cwd}/ledger", "a") as file:
            file.write(f"agent {key} {request.env['WF_INVOCATION_ID']}\n")
        vars(meter).update(called=True, tokens=dict(TOKENS), cost_usd=PRICE, stop_reason="end_turn", turns=1)
        self.meters[request.env["WF_RUN_ID"]].append(meter)
        await asyncio.sleep(self._seconds)
        if (order := Path(request.cwd, f"fail-{key}")).exists():
            order.unlink()
            raise ProviderError("auth", "told to fail")
        is_second_turn = request.prompt.startswith("turn") and not request.prompt.endswith("after:")
        return AgentReply(key + "<promise>DONE</promise>" * is_second_turn, key)


def write_random_flow(folder, seed):
    """Write flow.yaml and all that it needs."""
    maker = _Maker(random.Random(seed))
    maker.file("flow", depth=2, in_group=False)
    for name, text in {**maker.files, "step.sh": STEP}.items():
        Path(folder, name).write_text(text)


def reply_to(pause, log):
    """The `wf` arguments, less the run, that end this pause. A gate with rework is rejected once."""
    which = ["--occurrence", pause["occurrence"]]
    if "event" in pause:
        return ["signal", pause["event"], "--data", '"news"', *which]
    opened = next(each["data"] for each in log if each["data"].get("occurrence") == pause["occurrence"])
    return ["reject" if pause["message"] == "Rework?" and opened["round"] == 1 else "approve", "word", *which]


def to_its_end(flows, *command):
    """Give the command in process, then answer every pause."""
    flows.cli(*command, code=None)
    while (run := flows.get()).status == "paused":
        verb, *arguments = reply_to(run.pending[0], flows.get(run.pending[0]["run_id"]).log)
        flows.cli(verb, run.id, *arguments, code=None)
    return run


def results(logs):
    """The last result of each node in each iteration, from the logs of a run and of all the runs under it."""
    found = []
    for log in logs:
        last = {}
        for event in log:
            # A start counts because it is the last row of a `cancel` node.
            if event["event_type"] in ("node_started", "node_completed", "node_failed", "node_skipped"):
                data = event["data"]
                output = re.sub(r'"waited_ms":\d+', "", data.get("node_output", ""))
                iterations = tuple(step["iteration"] for step in data["invocation"]["loopPath"])
                last[event["step_name"], iterations] = (event["event_type"], output)
        found += last.items()
    return sorted(found)


class _Maker:
    def __init__(self, rng):
        self.rng, self.files, self._count = rng, {}, 0

    def name(self):
        self._count += 1
        return f"n{self._count}"

    def file(self, name, depth, in_group):
        nodes = self.graph(depth, in_group, ["$INPUTS.given", "$INPUTS.item"])
        inputs = {"given": {"default": "-"}, "item": {"default": "-"}}
        document = {"provider": "priced", "inputs": inputs, "returns": nodes[-1]["id"], "nodes": nodes}
        if name == "flow":
            document["scheduling"] = self.rng.choice(["ready", "ready", "layers"])
        self.files[f"{name}.yaml"] = json.dumps(document, indent=1)
        return name

    def graph(self, depth, in_group, context, after=()):
        """Its last node is its only sink, and has read all the others."""
        kinds = [*WORK, *(() if in_group else PAUSES), *(BLOCKS * 2 if depth else ())]
        kinds += CHILDREN if depth and not in_group else ()
        nodes, shown = [], {}
        for _ in range(self.rng.randint(1, 2 + depth)):
            name, kind = self.name(), self.rng.choice(kinds)
            depends_on = self.rng.sample(list(shown), self.rng.randint(0, min(2, len(shown))))
            if kind == "handler":
                reads = [*context, *(f"${each}.execution.status" for each in depends_on if each in self.plain(nodes))]
            else:
                reads = [*context, *(ref for each in depends_on for ref in shown[each])]
            keys, fact = self.node(kind, name, " ".join(reads), depth, in_group)
            rule = "all_done" if kind == "handler" else "all_success"
            if any(each["id"] in depends_on and ("when" in each or "allow_failure" in each) for each in nodes):
                rule = "all_done"
            nodes.append({"id": name, "depends_on": depends_on or list(after), "trigger_rule": rule, **keys})
            shown[name] = [f"${name}.{fact}", *(reads[len(context) :] if fact != "output" or kind in PAUSES else ())]
        everything = " ".join(dict.fromkeys([*context, *(ref for refs in shown.values() for ref in refs)]))
        name = self.name()
        sink = {"id": name, "depends_on": list(shown), "trigger_rule": "all_done", "bash": _step(name, everything)}
        return [*nodes, sink]

    @staticmethod
    def plain(nodes):
        return [each["id"] for each in nodes if "include" not in each]

    def node(self, kind, name, reads, depth, in_group):
        """Its keys, and what its dependants read of it."""
        if kind in PAUSES:
            return _pause(kind, name, reads)
        if kind in WORK:
            return _work(kind, name, reads)
        if kind == "group":
            return {"loop_group": self.group(reads, depth, in_group)}, "output"
        if kind == "cancelled_child":
            self.files[f"{name}.yaml"] = "nodes: [{id: stop, cancel: Enough}]"
            return {"workflow": name, "allow_failure": True}, "execution.status"
        keys = {"include" if kind in BLOCKS else "workflow": self.file(name, depth - 1, in_group)}
        if kind.endswith("fan_out"):
            keys["fan_out"] = self.fan_out("item")
        return {**keys, "with": {"given": f"from {reads}"}}, "output"

    def group(self, reads, depth, in_group):
        count = self.name()
        counter = {"id": count, "bash": f"echo x$LOOP_PREV.{count}.output"}
        body = self.graph(depth - 1, True, [*reads.split(), f"${count}.output"], after=[count])
        if not in_group and self.rng.random() < 0.4:
            body.append({"id": self.name(), "depends_on": [body[-1]["id"]], **_pause("question", count, reads)[0]})
        return {"max_iterations": 2, "until_bash": f"test ${count}.output = xx", "nodes": [counter, *body]}

    def fan_out(self, name):
        return {"items": ITEMS, "as": name, "join": "all_success", "max_parallel": self.rng.randint(1, 2)}


def _step(name, reads):
    return f". ./step.sh {name} {reads}"


def _work(kind, name, reads):
    each_part = {"items": ITEMS, "as": "part", "join": "all_success"}
    turn = {"prompt": f"turn {name} {reads} after:$LOOP_PREV_OUTPUT", "until": "DONE", "max_iterations": 2}
    keys = {
        "bash_list": {"bash": ["echo first", _step(name, reads)]},
        "agent": {"prompt": f"{name} {reads}"},
        "loop": {"loop": turn},
        "exec_fan_out": {"bash": _step(name, f"{reads} $INPUTS.part"), "fan_out": each_part},
        "agent_fan_out": {"prompt": f"{name} {reads} $INPUTS.part", "fan_out": each_part},
        "skipped": {"bash": "exit 1", "when": "$INPUTS.given == 'never'"},
        "allowed_failure": {"bash": "exit 3", "allow_failure": True},
    }.get(kind, {"bash": _step(name, reads)})
    return keys, "execution.status" if kind in ("skipped", "allowed_failure") else "output"


def _pause(kind, name, reads):
    rework = {"prompt": f"{name} {reads} $REJECTION_REASON"}
    return {
        "gate": ({"approval": {"message": "Go on?", "capture_response": True}}, "output"),
        "rework": ({"approval": {"message": "Rework?", "on_reject": rework}}, "output"),
        "question": ({"wait": {"attention": "Good?", "form": "approval"}}, "output.decision"),
        "timer": ({"wait": {"duration_ms": 1}}, "output.status"),
        "event": ({"wait": {"event": name, "deadline_ms": "1d"}}, "output.payload"),
    }[kind]
