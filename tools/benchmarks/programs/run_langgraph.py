"""run_langgraph.py CHAINS.json WIDTH: runs the chains in LangGraph, saving each step to SQLite before the next."""

import json
import subprocess
import sys
import uuid
from itertools import pairwise
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    # Only the latest output is carried along, or each checkpoint would be larger than the last.
    output: Annotated[str, lambda _, latest: latest]


def node(command):
    return lambda _: {"output": subprocess.check_output(["bash", "-c", command], text=True)}


chains, width = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
graph = StateGraph(State)
for number, chain in enumerate(chains):
    names = [f"n{number}_{step}" for step in range(len(chain))]
    for name, command in zip(names, chain, strict=True):
        graph.add_node(name, node(command))
    for earlier, later in pairwise([START, *names]):
        graph.add_edge(earlier, later)
config = {
    "configurable": {"thread_id": uuid.uuid4().hex},
    "recursion_limit": max(map(len, chains)) + 1,
    "max_concurrency": width,
}
with SqliteSaver.from_conn_string("langgraph.sqlite") as saver:
    graph.compile(checkpointer=saver).invoke({"output": ""}, config, durability="sync")
