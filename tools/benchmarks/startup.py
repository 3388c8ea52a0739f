"""Commands whose time is nearly all start-up. A first run has a new WF_HOME: no database, and no cached parse."""

import sys
from functools import partial
from statistics import median

from benchmarks.support import shapes, timing
from benchmarks.support.rows import Row, compared, figures, judged
from benchmarks.support.scratch import Scratch, scratch_project

IMPORT_FLOOR = "import click, ruamel.yaml, asyncio, sqlite3; from pydantic import BaseModel"
IMPORT_WF = "import time; started = time.perf_counter(); import wf; print(time.perf_counter() - started)"
IMPORT_LIMIT_MS = 20

AGENT_NODE = """\
  - id: {name}
    depends_on: [{after}]
    model: medium
    allowed_tools: [Read, Grep, Bash]
    output_format:
      type: object
      properties:
        verdict: {{type: string, enum: [pass, fail]}}
        notes: {{type: string}}
      required: [verdict, notes]
    prompt: |
      Review this for $ARGUMENTS, and keep your notes in $ARTIFACTS_DIR: ${after}.output
"""
AGENT_LINE = "      {0}. Read the next changed file, and say whether its tests cover the change.\n"
BASH_NODE = """\
  - id: {name}
    depends_on: [{after}]
    when: "${after}.output.verdict == 'pass'"
    bash: |
      notes="${after}.output.notes"
"""
BASH_LINE = '      if [ -s "part-{0}.md" ]; then echo "$notes" >> "$ARTIFACTS_DIR/{0}.md"; fi\n'


def measure() -> list[Row]:
    with scratch_project() as scratch:
        scratch.write("one.yaml", shapes.workflow(shapes.chain(1)))
        scratch.write("large.yaml", large_workflow())
        contenders = {
            "floor": partial(scratch.time, sys.executable, "-c", IMPORT_FLOOR),
            "help": partial(scratch.wf, "--help"),
            "first run": partial(scratch.first_wf, "run", "one.yaml"),
            "run": partial(scratch.wf, "run", "one.yaml"),
            "get": partial(scratch.wf, "get", "last", "--json"),
            "first validate": partial(scratch.first_wf, "validate", "large.yaml"),
            "validate": partial(scratch.wf, "validate", "large.yaml"),
        }
        timing.interleave(contenders, 1)  # Python compiles a module when it is first imported.
        taken = timing.interleave(contenders, timing.quick_rounds())
        importing = import_time(scratch)
    floor, validate = (taken["floor"], "the import floor"), "`wf validate`, 60 KB and 30 nodes"
    return [
        ("The import floor: click, ruamel.yaml, asyncio, sqlite3, pydantic", "", figures(taken["floor"])),
        compared("`wf --help`", taken["help"], *floor, 0.6),
        compared("1 node, first run", taken["first run"], *floor, 1.6),
        compared("1 node, later runs", taken["run"], *floor, 1.6),
        compared("`wf get --json`", taken["get"], *floor, 1.6),
        compared(f"{validate}, first run", taken["first validate"], taken["first run"], "a one-node run", 1.5),
        compared(f"{validate}, later runs", taken["validate"], taken["run"], "a one-node run", 1.5),
        importing,
    ]


def import_time(scratch: Scratch) -> Row:
    readings = []
    for _ in range(timing.quick_rounds()):
        scratch.time(sys.executable, "-c", IMPORT_WF)
        readings.append(float(scratch.stdout) * 1000)
    took = median(readings)
    return judged("`import wf`", f"under {IMPORT_LIMIT_MS} ms", f"{took:.1f} ms", took < IMPORT_LIMIT_MS)


def large_workflow() -> str:
    """Long prompts with schemas, and long scripts that read them, as in the largest files that people write."""
    parts = ["nodes:\n  - id: step-0\n    bash: git diff\n"]
    for number in range(1, 30):
        head, line = (AGENT_NODE, AGENT_LINE) if number % 2 else (BASH_NODE, BASH_LINE)
        parts.append(head.format(name=f"step-{number}", after=f"step-{number - 1}"))
        parts += map(line.format, range(23))
    return "".join(parts)
