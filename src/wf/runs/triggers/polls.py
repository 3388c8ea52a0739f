"""Polls. A command's list counts only if the command succeeded and the whole list makes sense."""

from __future__ import annotations

import asyncio
import os
import tempfile

from wf.errors import WfError
from wf.language.plan import Json
from wf.language.values import canonical, parse_json
from wf.records.wording import excerpt
from wf.runs.triggers.catalog import Trigger
from wf.runs.triggers.payloads import inputs_from, value_at
from wf.runs.triggers.starting import Starter
from wf.store.ids import new_id

TIMEOUT_SECONDS = 120
LARGEST_LIST = 16 << 20
STDERR_SHOWN = 500


def serve_poll(starter: Starter, trigger: Trigger) -> float:
    """Run the command if it is due, and start a run for each new item. Returns when to come back."""
    states, now = starter.memory.states, starter.context.clock.time()
    done: float = (states.get(trigger.id) or {}).get("done", -trigger.every)
    if done <= now < done + trigger.every:
        return done + trigger.every
    states.update(trigger.id, done=now)
    try:
        items = _by_key(asyncio.run(_output(starter, trigger)), trigger.keys["key"])
        problems = _start_new(starter, trigger, items)
    except WfError as error:
        problems = [error.message]
    starter.report(trigger.id, next(iter(problems), None))
    return now + trigger.every


def _start_new(starter: Starter, trigger: Trigger, items: dict[str, Json]) -> list[str]:
    """An item that is refused holds up no other, and is tried again by the next poll."""
    new = {key: item for key, item in items.items() if not starter.earlier_run(trigger, key)}
    current = starter.current(trigger) if new else None
    if current is None or current.keys != trigger.keys:
        return []
    problems = []
    for key, item in new.items():
        try:
            starter.start(current, key, inputs_from(current, item))
        except WfError as error:
            problems.append(f"Item {excerpt(key, 60)}: {error.message}")
    return problems


def _by_key(output: bytes, path: str) -> dict[str, Json]:
    try:
        items = parse_json(output.decode("utf-8-sig"))
    except ValueError as error:
        raise WfError("poll_failed", f"The command did not print JSON: {error}.") from error
    if not isinstance(items, list):
        raise WfError("poll_failed", "The command printed JSON, but not an array.")
    keys = [value_at(item, path) for item in items]
    for number, key in enumerate(keys, 1):
        if key == "" or isinstance(key, bool) or not isinstance(key, str | int | float):
            raise WfError("poll_failed", f"Item {number} of the list has no text or number at `{path}`.")
    return dict(zip(map(canonical, keys), items, strict=True))


async def _output(starter: Starter, trigger: Trigger) -> bytes:
    """It runs among the base's files, so that a script which it calls is the committed one too."""
    tree = starter.guardian.watch(new_id())
    env = {**starter.env, **trigger.compiled.require().config.env, **tree.env}
    starter.masker.learn(env)
    argv = ["bash", "-e", "-o", "pipefail", "-c", trigger.keys["bash"]]
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        try:
            process = tree.spawn(argv, starter.base.places.cwd, env, stdout.name, stderr.name)
            exit_code = await asyncio.wait_for(process.wait(), TIMEOUT_SECONDS)
        except TimeoutError:
            raise WfError("poll_failed", f"The command was stopped after {TIMEOUT_SECONDS} s.") from None
        except OSError as error:
            raise WfError("poll_failed", f"The command could not start: {error}.") from error
        finally:
            await tree.end()
            tree.release()
        if exit_code:
            said = starter.masker.mask(stderr.read(LARGEST_LIST).decode(errors="replace")).strip()[-STDERR_SHOWN:]
            raise WfError("poll_failed", f"The command exited with code {exit_code}. {said}".strip())
        if os.path.getsize(stdout.name) > LARGEST_LIST:
            raise WfError("poll_failed", f"The command printed more than {LARGEST_LIST >> 20} MiB.")
        return stdout.read()
