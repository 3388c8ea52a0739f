"""Runs one piece of bash or one script for a node, and reads back what it wrote."""

from __future__ import annotations

import asyncio
import codecs
import os
import shlex
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from wf.engine.base.failures import NodeError, not_a_number, unresolved
from wf.engine.base.outputs import ABSENT, CHUNK_BYTES, OUTPUT_LIMIT, Output, Value, stored, too_much_output
from wf.engine.base.tasks import uninterrupted
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.context.run import Run
from wf.engine.work.environment import as_output, node_environment, reads_of_large_values, value_file
from wf.host.files.folders import sources_folder
from wf.host.processes.process_tree import end_marked
from wf.host.processes.runtimes import program_argv
from wf.host.secrets import Masker
from wf.language.plan import Action, Code, Exec, Loop, LoopGroup, OutputRef, Sandbox, ScriptFile, Slot
from wf.language.quoting.program import Filled, is_shell_number, program, reads_as_octal
from wf.language.source import frozen_path
from wf.records.transcript import exec_output_line
from wf.records.wording import excerpt

if TYPE_CHECKING:
    from wf.host.processes.child import Process
    from wf.host.processes.tmux import Window


CANNOT_RUN = (126, 127)
"""The exit codes with which bash says that it could not run a command."""
TAIL_CHARACTERS = 2000
PROBE_BYTES = 1 << 16
LARGEST_ARGUMENT = 30_000
"""In characters, which take up to four of the 128 KiB that the system allows."""


class Finished(NamedTuple):
    exit_code: int | None
    """None if it timed out."""
    stdout: str
    size: int
    """How much it had written by then. What a background process adds later is not the node's output."""
    stdout_tail: str
    stderr_tail: str
    at_line: str
    """Where `-e` stopped it, as the end of a sentence. Empty if that is not known."""

    @property
    def last_words(self) -> str:
        out, err = self.stdout_tail.rstrip(), self.stderr_tail.rstrip()
        if out and err:
            return f"\nStandard output:\n{out}\nStandard error:\n{err}"
        return f"\n{out or err}".rstrip()


async def run_command(
    attempt: Attempt[Action],
    command: Code | ScriptFile,
    reader: Reader,
    timeout_ms: float | None,
    action: Exec | None = None,
) -> Finished:
    """`action` is None for a loop's `until_bash`."""
    run = attempt.run
    env = node_environment(attempt, reader)
    note = f"{run.folders.node_logs}/{attempt.id}.line"
    argv = _argv(attempt, command, reader, action, env, note)
    if action and action.runtime != "sh":
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    attempt.processes.commands_run += 1
    stdout, stderr = attempt.processes.streams = run.folders.streams(attempt.id, attempt.processes.commands_run)
    try:
        if action:
            attempt.deadline = timeout_ms and time.time() + timeout_ms / 1000
        await _commit_the_start(attempt, show=bool(action and action.is_list))
        execute = partial(_execute, attempt, timeout_ms, bool(action and action.in_tmux))
        if (settings := _sandbox_of(attempt)) is None:
            exit_code = await execute(argv, env)
        else:
            exit_code = await _execute_confined(attempt, settings, execute, argv, env, note)
    finally:
        attempt.processes.streams = ()
    if exit_code == 0:
        _require_room(attempt)
    masker = run.masker
    size = _size_of(stdout)
    tails = tail_of(stdout, masker) if size else "", tail_of(stderr, masker)
    at_line = failing_line(command.written, note, masker) if isinstance(command, Code) else ""
    kind = "<until_bash>" if action is None else "<bash>" if action.runtime == "sh" else "<script>"
    run.journal.add_line(exec_output_line(run.id, attempt.node.id, kind, exit_code, *tails))
    return Finished(exit_code, stdout, size, *tails, at_line)


async def run_script(run: Run, mark: str, script: str, written: str, env: Mapping[str, str]) -> str | None:
    """Bash that belongs to no attempt. Returns how it failed, if it did. `mark` is the same for every owner."""
    if run.row.epoch > 1:
        await end_marked([mark])
    log = run.folders.streams(mark, run.row.epoch)[0]
    note, masker = f"{log}.line", run.masker
    run.journal.commit()
    tree = run.services.guardian.watch(mark)
    try:
        argv = ["bash", "-c", noting_the_line(written, note) + script]
        if exit_code := await tree.spawn(argv, run.cwd, {**env, **tree.env}, log, log).wait():
            await tree.end()
            return (
                f"exited with code {exit_code}{failing_line(written, note, masker)}.\n{tail_of(log, masker)}".rstrip()
            )
    except BaseException:
        await uninterrupted(tree.end())
        raise
    finally:
        tree.release()
    return None


def _sandbox_of(attempt: Attempt[Action]) -> Sandbox | None:
    action = attempt.action
    return attempt.sandbox(action.control.sandbox if isinstance(action, Loop | LoopGroup) else attempt.node.sandbox)


async def _execute(
    attempt: Attempt[Action], timeout_ms: float | None, in_tmux: bool, argv: list[str], env: dict[str, str]
) -> int | None:
    return await _wait(attempt, await _start(attempt, argv, env, in_tmux), timeout_ms)


async def _execute_confined(
    attempt: Attempt[Action],
    settings: Sandbox,
    execute: Callable[[list[str], dict[str, str]], Awaitable[int | None]],
    argv: list[str],
    env: dict[str, str],
    note: str,
) -> int | None:
    from wf.engine.work.confinement import Grants, confined, note_refusals

    run, streams = attempt.run, attempt.processes.streams
    # Not the folder above, whose manifest holds the config's `env`.
    scripts = f"{sources_folder(run.services.home)}/{run.launch.source}/{frozen_path('')}"
    attempt.processes.scratch_files.append(note)
    # The logs are granted so that `> /dev/stderr` can open them again.
    async with confined(attempt, settings, env, Grants([scripts], [*streams, note])) as sandbox:
        exit_code = await execute(sandbox.wrap(argv), sandbox.env)
        if exit_code and isinstance(attempt.action, Exec):
            await attempt.processes.end()
        note_refusals(attempt, sandbox, "\n".join(tail_of(file, run.masker) for file in streams))
    return exit_code


async def _commit_the_start(attempt: Attempt[Action], show: bool) -> None:
    # One turn of the loop lets the nodes that became ready together share the transaction.
    await asyncio.sleep(0)
    if show:
        attempt.run.show_attempts()
    attempt.journal.commit()
    if attempt.run.stop:
        raise asyncio.CancelledError


async def _start(attempt: Attempt[Action], argv: list[str], env: dict[str, str], in_tmux: bool) -> Process | Window:
    run = attempt.run
    stdout, stderr = attempt.processes.streams
    process: Process | Window
    try:
        if in_tmux:
            from wf.host.processes.tmux import start_window

            place = (attempt.path, run.id, run.folders.node_logs)
            process = await start_window(attempt.processes.tree, argv, run.cwd, env, stdout, stderr, *place)
            attempt.processes.shown["tmux"] = process.address
            attempt.log("node_window_opened", process.address)
        else:
            process = attempt.processes.tree.spawn(argv, run.cwd, env, stdout, stderr)
    except OSError as error:
        raise NodeError("exec_failed", f"Could not start {argv[0]}: {error}") from error
    attempt.processes.shown["pid"] = process.pid
    if in_tmux:
        run.show_attempts()
    return process


async def _wait(attempt: Attempt[Action], process: Process | Window, timeout_ms: float | None) -> int | None:
    if timeout_ms is None:
        return await process.wait()
    try:
        async with asyncio.timeout(timeout_ms / 1000):
            return await process.wait()
    except TimeoutError:
        # When wf wakes from a suspension, its timers fire before it hears of what ended meanwhile.
        if process.has_ended():
            return await process.wait()
        await attempt.processes.end()
        return None


def _argv(
    attempt: Attempt[Action],
    command: Code | ScriptFile,
    reader: Reader,
    action: Exec | None,
    env: Mapping[str, str],
    note: str,
) -> list[str]:
    run = attempt.run
    deps = action.deps if action else ()
    if isinstance(command, ScriptFile):
        file = f"{sources_folder(run.services.home)}/{run.launch.source}/{command.path}"
        if attempt.processes.in_files:
            with open(file, encoding="utf-8", errors="replace") as script:
                reads_of_large_values(attempt, script.read(), env, is_bash=False)
        return program_argv("python" if file.endswith(".py") else "typescript", deps, run.env, file=file)
    source = program(command, [_fill(attempt, command, slot, reader.value(slot.ref)) for slot in command.slots])
    source = reads_of_large_values(attempt, command.text, env, command.language == "bash") + source
    if command.language == "bash" and attempt.node.dialect == "wf":
        source = ERREXIT + noting_the_line(command.written, note) + source
    if len(source) <= LARGEST_ARGUMENT:
        return program_argv(command.language, deps, run.env, source=source)
    suffix = {"bash": "sh", "python": "py", "typescript": "ts"}[command.language]
    return program_argv(command.language, deps, run.env, file=value_file(attempt, Output(source), suffix))


def slot_value(code: Code, slot: Slot, value: Value) -> Output:
    """Raises NodeError if the code cannot take it."""
    output = as_output(value)
    if code.language == "bash" and any(b"\0" in chunk for chunk in output.chunks()):
        raise unresolved(slot.ref, "it holds a NUL byte, which bash cannot take. Encode it, or pass a file's path")
    if slot.numeric and not is_shell_number(output.text):
        raise not_a_number(slot.ref, output.text)
    if slot.numeric and reads_as_octal(output.text) and f"10#{slot.written}" not in code.written:
        raise unresolved(slot.ref, f"bash would take {output.text.strip()} for octal. Write `$((10#...))` around it")
    return output


def _fill(attempt: Attempt[Action], code: Code, slot: Slot, value: Value) -> Filled:
    output = slot_value(code, slot, value)
    structured = value.structured if isinstance(value, Output) else value
    kind: Literal["string", "json", "text"] = "string" if isinstance(structured, str) else "json"
    if structured is ABSENT:
        kind = "text" if isinstance(slot.ref, OutputRef) else "string"
    return Filled(value_file(attempt, output), kind)


def _require_room(attempt: Attempt[Action]) -> None:
    """Many programs exit 0 after a write that failed, so on a full disk their output may be cut short."""
    folder = attempt.run.folders.node_logs
    try:
        disk = os.statvfs(folder)
        # The figure is only a hint: root has a reserve, and some file systems report nothing.
        if disk.f_bavail * disk.f_frsize < CHUNK_BYTES:
            value_file(attempt, Output("\n" * PROBE_BYTES))
    except OSError as error:
        problem = f"The output may be cut short, because {folder} cannot be written: {error.strerror}"
        raise NodeError("fatal", f"{problem}. If the disk is full, free some space and resume.") from error


def _size_of(file: str) -> int:
    try:
        return os.path.getsize(file)
    except FileNotFoundError as error:
        raise NodeError("fatal", f"The node's log was deleted while it ran, so its output is lost: {file}") from error


def tail_of(file: str, masker: Masker) -> str:
    """The end of a log, masked before it is cut so that no secret is cut in half."""
    size = _size_of(file)
    if not size:
        return ""
    with open(file, "rb") as log:
        log.seek(max(size - 4 * (TAIL_CHARACTERS + masker.longest), 0))
        text = log.read(size - log.tell()).decode(errors="replace")
    return masker.mask(text)[-TAIL_CHARACTERS:]


async def output_of(attempt: Attempt[Action], commands: Sequence[Finished]) -> Output:
    """What the commands printed, each without its last newline, joined by newlines."""
    size = sum(each.size for each in commands)
    if size > OUTPUT_LIMIT:
        raise too_much_output()

    async def read(errors: str) -> Output:
        where = (lambda: _text_of(commands, errors), attempt.run.spills, attempt.path)
        return await asyncio.to_thread(stored, *where) if size > CHUNK_BYTES else stored(*where)

    try:
        return await read("strict")
    except UnicodeDecodeError:
        attempt.notice("The output is not all UTF-8. Such bytes are replaced; the log keeps them.")
        return await read("replace")


def _text_of(commands: Sequence[Finished], errors: str) -> Iterator[bytes]:
    printed = [each for each in commands if each.size]
    for number, command in enumerate(printed, 1):
        decoder = codecs.getincrementaldecoder("utf-8")(errors)
        with open(command.stdout, "rb") as file:
            for start in range(0, command.size, CHUNK_BYTES):
                is_last = start + CHUNK_BYTES >= command.size
                chunk = file.read(min(CHUNK_BYTES, command.size - start))
                yield decoder.decode(chunk.removesuffix(b"\n") if is_last else chunk, is_last).encode()
        if number < len(printed):
            yield b"\n"


# What goes before a script shares its first line, so that line numbers stay the author's.
ERREXIT = "set -e; "
# Nothing is noted after `set +e`, or in a sourced file. Old versions of bash count from 0, hence the subtraction.
_NOTE_THE_LINE = (
    """trap '{ [[ $- != *e* || ${BASH_SOURCE:-$0} != "$0" ]] """
    """|| echo $((LINENO - '$LINENO' + 1)) >|"$_wf_note" || :; } 2>/dev/null' ERR; """
)
_SHOWN_OF_A_LINE = 200


def noting_the_line(script: str, note: str) -> str:
    """The start for a script that has bash write to the file `note` where `-e` stopped it.

    A single line gets none: its number says nothing, and without a trap bash saves a fork.
    """
    return f"_wf_note={shlex.quote(note)}; {_NOTE_THE_LINE}" if "\n" in script.strip() else ""


def failing_line(script: str, note: str, masker: Masker) -> str:
    """Such as ` at line 2 (make test)`, or nothing if bash left no note. The note is used up."""
    try:
        with open(note) as file:
            os.unlink(note)
            number = int(file.read())
        line = masker.mask(script.split("\n")[number - 1].strip())
    except (OSError, ValueError, IndexError):
        return ""
    return f" at line {number} ({excerpt(line, _SHOWN_OF_A_LINE)})"
