"""Bash, Read, Write, Edit, Glob and Grep, with the names and inputs that Claude Code gives them.

The file tools are the SDK's. Its bash and grep are not fit: one uses pipes and kills what a command leaves in the
background, and the other searches on the event loop or in a process without the attempt's environment.
"""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from anthropic.lib.tools import ToolError, agent_toolset

from wf.language.plan import Json
from wf.providers.agent_process import scratch_folder
from wf.providers.anthropic.braces import expand_braces
from wf.providers.anthropic.process import run_process
from wf.providers.anthropic.toolbox import Result, Tool
from wf.providers.protocol import AgentRequest

_BASH_TIMEOUT_MS = 600_000
_MAX_BASH_TIMEOUT_MS = 3_600_000
_FILE_TIMEOUT_SECONDS = 60
_MAX_EDIT_BYTES = 16 * 1024 * 1024
_MAX_COPIED_BYTES = 256 * 1024 * 1024
_MAX_IMAGE_CHARACTERS = 100 * 1024 * 1024
_NOT_SEARCHED = (".git", "node_modules", ".venv")
_MOST_MATCHES = 200
_NO_MATCHES = "no matches"
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


def _resolve(request: AgentRequest, path: str) -> str:
    return os.path.realpath(os.path.join(request.cwd, os.path.expanduser(path)))


@asynccontextmanager
async def _for_the_sdk(request: AgentRequest, path: str, mode: Literal["rb", "r+b"]) -> AsyncIterator[str]:
    """The SDK works with wf's rights. So it gets a copy of a confined agent's file, which is opened from inside."""
    if request.sandbox is None:
        yield path
        return
    with await request.sandbox.open(path, mode) as file, scratch_folder(request) as folder:
        if os.fstat(file.fileno()).st_size > _MAX_COPIED_BYTES:
            raise ToolError(f"{path} is over {_MAX_COPIED_BYTES >> 20} MiB; use Bash for it")
        copy = folder / os.path.basename(path)
        await asyncio.to_thread(lambda: copy.write_bytes(file.read(_MAX_COPIED_BYTES)))
        try:
            yield str(copy)
        except ToolError as error:
            raise ToolError(str(error).replace(str(copy), path)) from error
        if mode == "r+b":
            file.seek(0)
            file.write(copy.read_bytes())
            file.truncate()


async def _bash(request: AgentRequest, command: str, timeout: int = _BASH_TIMEOUT_MS) -> Result:
    seconds = min(timeout if timeout > 0 else _BASH_TIMEOUT_MS, _MAX_BASH_TIMEOUT_MS) / 1000
    # A file, because the system limits an argument to 128 KiB and models write files through heredocs.
    with scratch_folder(request) as folder:
        (script := folder / "command").write_text(command + "\n", encoding="utf-8")
        output, exit_code, stopped = await run_process(["bash", str(script)], request, seconds)
    if stopped or exit_code:
        ending = f"[killed: {stopped}]" if stopped else f"[exit code {exit_code}]"
        output = f"{output.rstrip()}\n{ending}".lstrip("\n")
    return Result(output, failed=bool(stopped or exit_code), exit_code=None if stopped else exit_code)


async def _read(request: AgentRequest, file_path: str, offset: int = 1, limit: int = 0) -> Result:
    first = max(offset, 1)
    lines = [first, first + limit - 1 if limit > 0 else 0] if first > 1 or limit > 0 else None
    try:
        async with _for_the_sdk(request, _resolve(request, file_path), "rb") as path:
            content = await _sdk("read", file_path=path, view_range=lines)
    except ToolError as error:
        if "view_range" not in str(error):
            raise
        raise ToolError(f"{error} (Here a range is given as `offset` and `limit`.)") from error
    return Result(content.removeprefix("\ufeff")) if isinstance(content, str) else Result("", attachments=content)


async def _write(request: AgentRequest, file_path: str, content: str) -> Result:
    path = Path(_resolve(request, file_path))
    if request.sandbox:
        data = content.encode()
        with await request.sandbox.open(str(path), "wb") as file:
            file.write(data)
        return Result(f"wrote {len(data)} bytes to {path}")
    # What the SDK creates is private to its owner; what it replaces keeps its mode.
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return Result(await _sdk("write", file_path=str(path), content=content))


async def _edit(
    request: AgentRequest, file_path: str, old_string: str, new_string: str, replace_all: bool = False
) -> Result:
    if not old_string:
        raise ToolError("old_string is empty; use Write to create a file")
    original = _resolve(request, file_path)
    async with _for_the_sdk(request, original, "r+b") as path:
        if "\r" not in old_string + new_string and _has_crlf(path):
            old_string, new_string = old_string.replace("\n", "\r\n"), new_string.replace("\n", "\r\n")
        said = await _sdk("edit", file_path=path, old_string=old_string, new_string=new_string, replace_all=replace_all)
    return Result(said.replace(path, original))


async def _glob(request: AgentRequest, pattern: str, path: str = ".") -> Result:
    async with asyncio.timeout(_FILE_TIMEOUT_SECONDS):
        found = {match for each in expand_braces(pattern) for match in await _matches(request, each, path)}
    if request.sandbox:
        found = set(filter(request.sandbox.policy.may_read, found))
    newest_first = sorted(found, key=lambda match: (-_modified_at(match), match))
    return Result("\n".join(newest_first[:_MOST_MATCHES]) or _NO_MATCHES)


async def _matches(request: AgentRequest, pattern: str, path: str) -> list[str]:
    if os.path.isabs(pattern):
        path, pattern = os.sep, pattern.lstrip(os.sep)
    listing: str = await _sdk("glob", pattern=pattern, path=_resolve(request, path))
    return [] if listing == _NO_MATCHES else re.split(r"\n(?=/)", listing)  # A name can hold a newline.


def _modified_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


async def _grep(
    request: AgentRequest, pattern: str, path: str = ".", glob: str = "", ignore_case: bool = False
) -> Result:
    # On macOS grep has no -P, but its -E knows `\d` and the like.
    argv = ["grep", "-rnHI", "-E" if sys.platform == "darwin" else "-P", "--devices=skip"]
    argv += [f"--exclude-dir={name}" for name in _NOT_SEARCHED if name not in path.split(os.sep)]
    argv += [f"--include={name}" for name in _file_names(glob)] + ["-i"] * ignore_case
    argv += ["-e", pattern, "--", os.path.expanduser(path)]
    output, exit_code, stopped = await run_process(argv, request, _FILE_TIMEOUT_SECONDS)
    if stopped:
        return Result(f"{output}\n[killed: {stopped}]", failed=True)
    return Result(output or _NO_MATCHES, failed=exit_code not in (0, 1))


def _file_names(glob: str) -> list[str]:
    name = glob.removeprefix("**/")
    if "/" in name:
        raise ToolError("glob matches file names only; give the folder as `path`")
    return expand_braces(name) if name else []


def _has_crlf(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.readline(_MAX_EDIT_BYTES).endswith(b"\r\n")


async def _sdk(name: str, **arguments: Json) -> Any:
    async with asyncio.timeout(_FILE_TIMEOUT_SECONDS):
        return await _sdk_tool(name).call(arguments)


@cache
def _sdk_tool(name: str) -> Any:
    # A run's artifacts lie outside its checkout, so it is the sandbox that bounds paths, not the SDK.
    context = agent_toolset.AgentToolContext(workdir=os.sep, max_image_base64_bytes=_MAX_IMAGE_CHARACTERS)
    if name == "edit":
        context.max_file_bytes = _MAX_EDIT_BYTES
    return getattr(agent_toolset, f"beta_{name}_tool")(context)


class _Kind(NamedTuple):
    name: str
    function: Callable[..., Awaitable[Result]]
    required: Mapping[str, type]
    optional: Mapping[str, type]
    description: str

    @property
    def input_schema(self) -> dict[str, Json]:
        properties = {key: {"type": _JSON_TYPES[kind]} for key, kind in {**self.required, **self.optional}.items()}
        return {"type": "object", "properties": properties, "required": list(self.required)}

    async def run(self, request: AgentRequest, given: dict[str, Json]) -> Result:
        arguments = {}
        for key, kind in {**self.required, **self.optional}.items():
            if type(given.get(key)) is kind:
                arguments[key] = given[key]
            elif key in self.required or given.get(key) is not None:
                return Result(f"{self.name} needs `{key}` of type {_JSON_TYPES[kind]}.", failed=True)
        try:
            return await self.function(request, **arguments)
        except (ToolError, OSError, ValueError) as error:
            return Result(str(error) or type(error).__name__, failed=True)


_KINDS = (
    _Kind(
        "Bash",
        _bash,
        {"command": str},
        {"timeout": int},
        "Run a bash command and return its output. Each call is a new shell in the working directory, with no input. "
        f"`timeout` is in milliseconds: {_BASH_TIMEOUT_MS} unless given, at most {_MAX_BASH_TIMEOUT_MS}. "
        "Start a server with `&` and send its output to a file.",
    ),
    _Kind(
        "Read",
        _read,
        {"file_path": str},
        {"offset": int, "limit": int},
        "Read a text file, image or PDF. For part of a long file give `offset` (the first line, from 1) and `limit`.",
    ),
    _Kind(
        "Write",
        _write,
        {"file_path": str, "content": str},
        {},
        "Create or replace a file, and any folders that it needs.",
    ),
    _Kind(
        "Edit",
        _edit,
        {"file_path": str, "old_string": str, "new_string": str},
        {"replace_all": bool},
        "Replace exact text in a file. `old_string` must occur exactly once, unless `replace_all` is true.",
    ),
    _Kind(
        "Glob",
        _glob,
        {"pattern": str},
        {"path": str},
        "List the files under `path` that match a pattern such as `**/*.py` or `src/*.{ts,tsx}`, newest first.",
    ),
    _Kind(
        "Grep",
        _grep,
        {"pattern": str},
        {"path": str, "glob": str, "ignore_case": bool},
        "Search the files under `path` for a regular expression. `glob` limits the file names, as in `*.py`.",
    ),
)


def built_in_tools(request: AgentRequest) -> list[Tool]:
    return [Tool(kind.name, kind.description, kind.input_schema, partial(kind.run, request)) for kind in _KINDS]
