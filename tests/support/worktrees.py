"""Runs that leave a worktree behind."""

from copy import copy
from pathlib import Path

GATED = "nodes: [{id: work, bash: 'true'}, {id: gate, depends_on: [work], approval: {message: Go on}}]"


def work(repo, command, *args, code=0):
    """The id and the worktree of a run that did this."""
    repo.write("flow.yaml", f"nodes:\n  - id: work\n    bash: |\n      {command}\n")
    run = repo.json("run", "flow.yaml", "--worktree", *args, code=code)
    return run["id"], Path(run["workspace"]["path"])


def fan_out(repo, items, command, after=""):
    repo.write("child.yaml", f"inputs: {{n: {{required: true}}}}\nnodes: [{{id: work, bash: '{command}'}}]")
    children = (
        f"{{id: all, workflow: child, isolation: worktree, fan_out: {{items: {items}, as: n, max_parallel: all}}}}"
    )
    repo.write("flow.yaml", f"nodes: [{children}{after}]")
    return repo.json("run", "flow.yaml", code=3 if after else 0)


def inside(repo, folder):
    """The same user, in another folder."""
    moved = copy(repo)
    moved.dir = folder
    return moved
