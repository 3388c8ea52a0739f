"""Seeded workflows whose work changes files and may hide what it read, and the edits that a person might make to them.

A *unit* is one step in one item and iteration, such as `n4:w/p/xx`. Each time that it runs, it notes in a ledger
outside the checkout a digest of all that it could see, its *key*. Steps share a file only if one follows the other,
so a fresh run always gives the same keys and files.
"""

import json
from dataclasses import dataclass, field

STEP = """\
unit=$1 effect=$2 target=$3 sources=$4 says=$5 code=$6
seen="$* ${MOOD-} ${INPUTS_TONE-} ${AGENT-}" items=${unit//[^pqr]/}
place() { case $1 in art*) at=$ARTIFACTS_DIR/$1 ;; *) at=$1 ;; esac; }
for name in ${sources//,/ }; do
    place "$name"
    for file in "$at" "$at${items:0:1}" "$at$items"*; do
        if [ -f "$file" ]; then read -r -d '' text < "$file" || :; seen+=" ${file##*/}=$text"; fi
    done
done
key=$(cksum <<< "$seen") key=${key%% *}
place "$target"
case $effect in
    append) echo "$key" >> "$at$items" ;;
    overwrite) echo "$key" > "$at$items" ;;
    delete) rm -f "$at$items" ;;
    commit) echo "$key" > "$at"; git add "$at"; git commit -q --allow-empty -m "$key" "$at" ;;
esac
[ "$says" = same ] || says=$key
order=$CASE/fail-${unit//\\//-}
if [ -e "$order" ]; then rm "$order"; says=broke code=1; fi
echo "$unit $key $says $code $effect" >> "$CASE/ledger"
[ "$code" = 0 ] || exit "$code"
echo "$says"
"""
FILES = ("one", "two", "new", "art_a", "art_b")
"""The first two are committed at the start, and the last two are artifacts."""
LEAVES = ("bash", "bash", "bash", "agent", "agent", "agent", "loop", "gate")
CONTAINERS = ("group", "include", "workflow")


@dataclass(eq=False)
class Step:
    name: str
    kind: str
    parent: "Step | None"
    after: list["Step"] = field(default_factory=list)
    body: list["Step"] = field(default_factory=list)
    quotes: list["Step"] = field(default_factory=list)
    """The steps whose output it reads."""
    keys: dict = field(default_factory=dict)
    """Written into the node as they are."""
    items: list[str] | None = None
    turns: int = 0
    effect: str = "none"
    target: str = "none"
    sources: list[str] = field(default_factory=list)
    is_constant: bool = False
    code: int = 0
    version: int = 0
    tone: int = 0
    """The default of an input of its file, which steps read only from their environment."""
    is_skipped: bool = False
    is_removed: bool = False

    @property
    def chain(self):
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def is_unsure(self):
        return "when" in self.keys or "allow_failure" in self.keys

    def all(self):
        return [self, *(each for step in self.body for each in step.all())]

    def upstream(self):
        return {each for step in self.after for each in (step, *step.upstream())}

    def follows(self, other):
        """Whether it comes after `other` where both are in the same item and iteration."""
        apart = ((mine, theirs) for mine, theirs in zip(self.chain, other.chain, strict=False) if mine is not theirs)
        mine, theirs = next(apart, (self, self))
        return theirs in mine.upstream()


class Flow:
    def __init__(self, rng):
        self.rng, self.mood, self.steps = rng, 0, {}
        self.is_serial, self.has_worktree = rng.random() < 0.6, rng.random() < 0.2
        # Where few steps write, only outputs and sessions carry a change along.
        self._share_of_writers, self._share_of_constants = rng.choice([(0.6, 0.7), (0.6, 0.7), (0.1, 0.5)])
        self.top = self._add("workflow", None)
        self._fill(self.top, 2)
        work = [step for step in self.steps.values() if step.kind in ("bash", "agent", "loop")]
        for step in rng.sample(work, len(work)):
            self._give_files(step, work)

    def _add(self, kind, parent):
        name = f"n{len(self.steps)}"
        self.steps[name] = Step(name, kind, parent)
        return self.steps[name]

    def _fill(self, container, depth):
        rng, in_group = self.rng, any(each.kind == "group" for each in container.chain)
        kinds = [*LEAVES, *(CONTAINERS * depth)]
        kinds = [kind for kind in kinds if not (in_group and kind in ("gate", "workflow"))]
        for _ in range(rng.randint(max(depth, 1), depth + 1)):
            step, earlier = self._add(rng.choice(kinds), container), container.body
            step.after = earlier[-1:] if rng.random() < 0.7 else rng.sample(earlier, rng.randint(0, len(earlier)))
            self._vary(step)
            container.body.append(step)
            if step.kind in CONTAINERS:
                self._fill(step, depth - 1)
        last = self._add(rng.choice(["bash", "agent"]), container)
        last.after = [step for step in container.body if not any(step in each.after for each in container.body)]
        self._vary(last, is_last=True)
        container.body.append(last)

    def _vary(self, step, is_last=False):
        def chance(share):
            return self.rng.random() < share

        step.is_constant = chance(self._share_of_constants)
        step.quotes = [each for each in step.parent.body if each in step.upstream() and chance(0.6)]
        if chance(0.1) or any(each.is_unsure for each in step.after):
            step.keys["trigger_rule"] = "all_done"
        if is_last:
            return
        step.turns = 2 * (step.kind in ("group", "loop"))
        is_nested_twice = sum(each.items is not None for each in step.chain) == 2
        if step.kind not in ("group", "loop", "gate") and not is_nested_twice and chance(0.3):
            step.items = ["p", "q"]
        elif step.kind == "bash" and chance(0.2):
            step.keys["allow_failure"], step.code = True, 3
        elif step.kind == "bash" and chance(0.1):
            step.keys["always_run"] = True
        if step.kind != "include" and chance(0.15):
            step.keys["when"], step.is_skipped = None, chance(0.5)
        if step.kind == "workflow" and chance(0.15):
            step.keys["isolation"] = "worktree"
        if step.kind == "agent" and chance(0.15):
            step.keys["context"] = "fresh"

    def _give_files(self, step, work):
        rng, is_item = self.rng, any(each.items for each in step.chain)
        beside = [each for each in work if not (each is step or each.follows(step) or step.follows(each))]
        readable = [name for name in FILES if all(each.target != name for each in beside)]
        step.sources = [name for name in readable if rng.random() < 0.7]
        writable = [name for name in readable if all(name not in each.sources for each in beside)]
        if writable and rng.random() < self._share_of_writers:
            step.effect = rng.choice(["append", "append", "overwrite", "overwrite", "delete"])
            step.target = rng.choice(writable)
            # In the user's checkout, a rewind leaves commits alone.
            may_commit = self.has_worktree and not is_item and all(each.effect != "commit" for each in beside)
            if may_commit and not step.target.startswith("art") and rng.random() < 0.6:
                step.effect = "commit"

    def edit(self):
        """Change one thing. Returns what, and of which step."""
        kind = self.rng.choices(list(EDITS), [weight for weight, _ in EDITS.values()])[0]
        steps = [step for step in self.steps.values() if EDITS[kind][1](step)]
        if not steps:
            return self.edit()
        step = self.rng.choice(steps)
        self._change(kind, step)
        return kind, step

    def _change(self, kind, step):
        match kind:
            case "definition":
                step.version += 1
            case "effect":
                step.effect = self.rng.choice(sorted({"none", "append", "overwrite", "delete"} - {step.effect}))
            case "exit code":
                step.code = 3 - step.code
            case "limit":
                step.keys["timeout"] = step.keys.get("timeout", 600_000) + 1000
            case "default":
                step.tone += 1
            case "env":
                self.mood += 1
            case "model":
                step.keys["model"] = step.keys.get("model", "m") + "m"
            case "when":
                step.is_skipped = not step.is_skipped
            case "items":
                step.items = self.rng.sample("pqr", self.rng.randint(1, 3))
            case "turns":
                step.turns = self.rng.choice([each for each in (1, 2, 3) if each != step.turns])
            case "presence":
                step.is_removed = not step.is_removed

    def files(self):
        """By path: the text of the config and of each workflow. The one to run is n0.yaml."""
        documents = {f"{step.name}.yaml": _document(step) for step in self.steps.values() if _is_file(step)}
        documents["n0.yaml"] |= {"max_parallel": 1} if self.is_serial else {}
        documents[".wf/config.yaml"] = {"env": {"MOOD": f"mood{self.mood}"}}
        return {path: json.dumps(document, indent=1) for path, document in documents.items()}


def _is_file(step):
    return step.kind in ("include", "workflow")


EDITS = {
    "definition": (6, lambda step: not step.body),
    "effect": (2, lambda step: step.target != "none"),
    "exit code": (1, lambda step: "allow_failure" in step.keys),
    "limit": (2, lambda step: step.kind in ("bash", "agent")),
    "default": (1, _is_file),
    "env": (1, lambda step: step.parent is None),
    "model": (1, lambda step: step.kind in ("agent", "loop")),
    "when": (2, lambda step: "when" in step.keys),
    "items": (2, lambda step: step.items),
    "turns": (2, lambda step: step.kind == "group"),
    "presence": (2, lambda step: not step.body and step is not step.parent.body[-1]),
}
"""Each with its weight, and the steps that it can be made to."""


def _document(step):
    inputs = {"where": "w", "item": "-", "given": "-", "tone": f"tone{step.tone}"}
    return {
        "provider": "priced",
        "inputs": {name: {"default": value} for name, value in inputs.items()},
        "returns": step.body[-1].name,
        "nodes": _nodes(step, "$INPUTS.where" + "/$INPUTS.item" * bool(step.items), []),
    }


def _nodes(container, where, first):
    return [_node(step, where, first) for step in container.body if not step.is_removed]


def _present(steps):
    """What came after a removed step comes after those that it came after."""
    return list(dict.fromkeys(each for step in steps for each in (_present(step.after) if step.is_removed else [step])))


def _node(step, where, first):
    after = _present(step.after)
    node = {"id": step.name, "depends_on": [each.name for each in after] or first, **step.keys}
    if any(each.is_unsure for each in after):
        node["trigger_rule"] = "all_done"
    if "when" in node:
        node["when"] = f"$INPUTS.where {'==' if step.is_skipped else '!='} 'nowhere'"
    if step.items:
        node["fan_out"] = {"items": step.items, "as": "item" if step.body else "part", "join": "all_success"}
    quoted = (each for each in step.quotes if not each.is_removed)
    values = " ".join(f"${each.name}.{'execution.status' if each.is_unsure else 'output'}" for each in quoted)
    return node | _action(step, where, values)


def _action(step, where, values):
    if _is_file(step):
        return {step.kind: step.name, "with": {"where": where, "given": f"from {values}"}}
    if step.kind == "gate":
        return {"approval": {"message": f"{step.name}:{where} v{step.version} {values}"}}
    if step.kind == "group":
        count = f"{step.name}_count"
        counter = {"id": count, "bash": f"echo x$LOOP_PREV.{count}.output"}
        nodes = [counter, *_nodes(step, f"{where}/${count}.output", [count])]
        check = f"[[ ${count}.output == {'x' * step.turns}* ]]"
        return {"loop_group": {"max_iterations": 3, "until_bash": check, "nodes": nodes}}
    unit = f"{step.name}:{where}" + "/$INPUTS.part" * bool(step.items)
    files = f"{step.effect} {step.target} {','.join(step.sources) or 'none'}"
    words = f"{unit} {files} {'same' if step.is_constant else 'key'} {step.code} v{step.version} {values}"
    if step.kind == "loop":
        return {"loop": {"prompt": f"{words} after:$LOOP_PREV_OUTPUT", "until": "DONE", "max_iterations": 2}}
    return {"bash": f'. "$CASE/step.sh" {words}'} if step.kind == "bash" else {"prompt": words}
