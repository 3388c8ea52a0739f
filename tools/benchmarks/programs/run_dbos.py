"""run_dbos.py CHAINS.json WIDTH: runs the chains in DBOS on SQLite, in the cheapest form that each shape allows."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dbos import DBOS

chains, width = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
pool = ThreadPoolExecutor(width)


def bash(command):
    return subprocess.check_output(["bash", "-c", command], text=True)


@DBOS.step()
def step(command):
    return bash(command)


@DBOS.step()
async def concurrent_step(command):
    return await asyncio.wrap_future(pool.submit(bash, command))


@DBOS.workflow()
def in_order(commands):
    for command in commands:
        step(command)


@DBOS.workflow()
async def all_at_once(commands):
    await asyncio.gather(*map(concurrent_step, commands))


@DBOS.workflow()
def side_by_side(chains):
    # Steps must start in a fixed order, so chains that advance at their own pace are child workflows.
    for child in [DBOS.start_workflow(in_order, chain) for chain in chains]:
        child.get_result()


DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
DBOS.launch()
if len(chains) == 1:
    in_order(chains[0])
elif max(map(len, chains)) == 1:
    asyncio.run(all_at_once([command for (command,) in chains]))
else:
    side_by_side(chains)
# Everything is committed. An orderly shutdown would add up to a second of waiting for idle threads.
os._exit(0)
