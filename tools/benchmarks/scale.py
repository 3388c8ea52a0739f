"""Time must grow no faster than a run, and not at all with the number of runs stored."""

import json
import sqlite3
from contextlib import closing
from functools import partial

from benchmarks.support import shapes, timing
from benchmarks.support.rows import Row, compared, figures
from benchmarks.support.scratch import Scratch, scratch_project
from benchmarks.support.timing import Sample

STAGES = ("a chain, first run", "resuming at its last node", "reading its events")
READERS = {"`wf runs`": ("runs",), "`wf get`": ("get", "last", "--json")}
# Ids are spread over the whole index, as random ones are.
COPY_ID = "printf('%08x', copy * 2654435761 % 4294967296) || substr({}, 9)"
COPIED_COLUMNS = {
    "runs": {"id": COPY_ID.format("id"), "root_id": COPY_ID.format("root_id"), "created": "created - copy"},
    "heads": {"run_id": COPY_ID.format("run_id")},
    "events": {"run_id": COPY_ID.format("run_id")},
}


def measure() -> list[Row]:
    return [*long_runs(), *many_runs()]


def long_runs() -> list[Row]:
    sizes = {"small": partial(run_resume_read, 1000), "large": partial(run_resume_read, 10_000)}
    taken = timing.interleave(sizes, timing.slow_rounds())
    rows = []
    for index, stage in enumerate(STAGES):
        small, large = ([stages[index] for stages in taken[size]] for size in sizes)
        rows.append((f"1,000 nodes: {stage}", "", figures(small)))
        rows.append(compared(f"10,000 nodes: {stage}", large, small, "the same at 1,000", 11))
    return rows


def run_resume_read(length: int) -> tuple[Sample, Sample, Sample]:
    with scratch_project() as scratch:
        scratch.write("flow.yaml", shapes.workflow([["true"] * (length - 1) + ["touch reached; test -e mended"]]))
        run = scratch.wf("run", "flow.yaml", code=1)
        if not (scratch.project / "reached").exists():
            raise RuntimeError(f"the run failed before its last node:\n{scratch.stderr[-2000:]}")
        scratch.write("mended", "")
        return run, scratch.wf("resume", "last"), scratch.wf("get", "last", "--json", "--events")


def many_runs() -> list[Row]:
    rows = []
    with scratch_project() as few, scratch_project() as many:
        store_runs(few, 100)
        store_runs(many, 100_000)
        for name, arguments in READERS.items():
            stores = {"few": partial(few.wf, *arguments), "many": partial(many.wf, *arguments)}
            taken = timing.interleave(stores, timing.quick_rounds())
            rows.append((f"{name}, 100 stored runs", "", figures(taken["few"])))
            rows.append(compared(f"{name}, 100,000 stored runs", taken["many"], taken["few"], "the same with 100", 1.2))
    return rows


def copy_rows(scratch: Scratch, count: int, tables: dict[str, dict[str, str]]) -> None:
    """Makes `count` of the one stored run. `tables` has the SQL for each column that differs in a copy."""
    (path,) = scratch.wf_home.glob("*.db")
    numbers = f"WITH RECURSIVE copies(copy) AS (SELECT 1 UNION ALL SELECT copy + 1 FROM copies LIMIT {count - 1})"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = OFF")
        for table, changed in tables.items():
            columns = ", ".join(changed.get(row[1], row[1]) for row in database.execute(f"PRAGMA table_info({table})"))
            database.execute(f"INSERT INTO {table} {numbers} SELECT {columns} FROM copies CROSS JOIN {table}")
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")


def store_runs(scratch: Scratch, count: int) -> None:
    """One real run, and copies of its rows and events."""
    scratch.write("flow.yaml", shapes.workflow(shapes.chain(1)))
    scratch.wf("run", "flow.yaml")
    copy_rows(scratch, count, COPIED_COLUMNS)
    scratch.wf("runs", "--json")
    if (total := json.loads(scratch.stdout)["total"]) != count:
        raise RuntimeError(f"wf sees {total} stored runs, not {count}")
