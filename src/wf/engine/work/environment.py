"""The environment of a node's processes, and the files that carry values too large for it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import partial

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import CHUNK_BYTES, Output, Value, as_text
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.host.processes.origin import agent_env
from wf.host.secrets import is_secret
from wf.language.inputs import input_variable
from wf.language.plan import Action
from wf.records.span_ids import trace_variables

LARGEST_VARIABLE = 64 * 1024
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def node_environment(attempt: Attempt[Action], reader: Reader) -> dict[str, str]:
    run, record = attempt.run, attempt.record
    env, attempt.processes.in_files = dict(run.env), []
    env.update(trace_variables(run.row.root_id, run.launch.traceparent, run.id, record))
    authored = {name: attempt.reader.text(template) for name, template in attempt.node.env.items()}
    given = {**authored, **{input_variable(name): value for name, value in reader.inputs().items()}}
    run.masker.learn(given)
    in_scope = {name: value for name, value in reader.variables.items() if name.isupper()}
    for name, value in {**given, **run.variables, **in_scope}.items():
        if isinstance(value, str) and len(value) < LARGEST_VARIABLE // 4 and "\0" not in value:
            env[name] = value
        else:
            _set_with_care(attempt, env, name, value)
    execution = {
        "runId": run.id,
        "path": attempt.path,
        "invocation": record["invocation"],
        "attempt": record["attempt"],
    }
    env["ARCHON_NODE_EXECUTION"] = _compact(execution)
    env["TYPED_ARTIFACTS_FILE"] = run.typed_artifacts_file()
    env["WF_NODE_PATH"] = attempt.path
    env["WF_INVOCATION_ID"] = record["invocation"]["id"]
    env.update(attempt.processes.tree.env)
    return env


def agent_environment(attempt: Attempt[Action], reader: Reader) -> dict[str, str]:
    """Variables that carry the run's text are masked like a prompt. Secret variables are the sandbox's affair."""
    run, env = attempt.run, node_environment(attempt, reader)
    masker = run.masker.without(attempt.node.secrets)
    carriers = {"ARGUMENTS", "USER_MESSAGE", *reader.variables, *map(input_variable, reader.inputs())}
    masked = {name: masker.mask(env[name]) for name in carriers & env.keys() if not is_secret(name)}
    return env | masked | agent_env(run.store.database.name)


def _set_with_care(attempt: Attempt[Action], env: dict[str, str], name: str, value: Value) -> None:
    output = as_output(value)
    if (output.size or len(output.text.encode(errors="replace"))) > LARGEST_VARIABLE:
        env.pop(name, None)
        env[f"{name}_FILE"] = value_file(attempt, output)
        attempt.processes.in_files.append(name)
        return
    env[name] = output.whole_text()
    if "\0" in env[name]:
        raise NodeError("config", f"The value of {name} holds a NUL byte, which no environment variable can.")


def reads_of_large_values(attempt: Attempt[Action], source: str, env: Mapping[str, str], is_bash: bool) -> str:
    """Source that names a variable but not NAME_FILE must not take a large value for an empty one.

    Bash gets this start for its first line, which sets such variables without exporting them. A script fails.
    """
    names = [
        name
        for name in attempt.processes.in_files
        if re.search(rf"\b{name}\b", source) and f"{name}_FILE" not in source
    ]
    for name in names:
        if not is_bash:
            raise NodeError("config", f"{name} is over the limit of 64 KiB. Read the file that {name}_FILE names.")
        with open(env[f"{name}_FILE"], "rb") as file:
            if any(b"\0" in chunk for chunk in iter(partial(file.read, CHUNK_BYTES), b"")):
                raise NodeError("config", f"The value of {name} holds a NUL byte, which bash cannot take.")
    return "".join(f'{{ LC_ALL=C IFS= read -r -d "" {name} || :; }} <"${name}_FILE" || exit; ' for name in names)


def as_output(value: Value) -> Output:
    return value if isinstance(value, Output) else Output(as_text(value))


def value_file(attempt: Attempt[Action], output: Output, suffix: str = "value") -> str:
    """A file that holds exactly this text, for as long as the attempt lasts."""
    if output.size is not None and output.private is None:
        return output.whole_file()
    path = f"{attempt.run.folders.node_logs}/{attempt.id}.{len(attempt.processes.scratch_files)}.{suffix}"
    attempt.processes.scratch_files.append(path)
    with open(path, "wb") as file:
        file.writelines(output.chunks())
    return path
