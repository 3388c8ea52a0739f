"""The tools on offer in one call, and the running of those that the model asks for."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from wf.language.plan import Json
from wf.providers import events
from wf.providers.anthropic.attachments import fitted
from wf.providers.anthropic.permissions import Permissions
from wf.providers.anthropic.sessions import Block, text_block
from wf.providers.protocol import AgentRequest, Emit

MAX_RESULT_CHARACTERS = 120_000
_HEARTBEAT_SECONDS = 0.2
_MAX_TITLE = 200
_INTERRUPTED = "This call was interrupted, and its result is lost. It may have done some or all of its work."
_NOT_STARTED = "This call was not run, because an earlier one was interrupted."


class Result(NamedTuple):
    text: str
    failed: bool = False
    exit_code: int | None = None
    attachments: Sequence[Block] = ()


class Tool(NamedTuple):
    name: str
    description: str
    input_schema: dict[str, Json]
    run: Callable[[dict[str, Json]], Awaitable[Result]]


@contextmanager
def heartbeat(emit: Emit) -> Iterator[None]:
    """Quiet work is not silence from the provider. What runs inside has a timeout of its own."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            emit(None)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()


class Toolbox:
    def __init__(self, tools: list[Tool], request: AgentRequest, emit: Emit) -> None:
        self._emit = emit
        self._permissions = Permissions(request.allowed_tools, request.denied_tools)
        self._offered = {tool.name: tool for tool in tools if self._permissions.offers(tool.name)}
        for message in self._permissions.warnings([tool.name for tool in tools]):
            emit(events.warning("tool_rule", message))
        if request.mcp_servers and not any(name.startswith("mcp__") for name in self._offered):
            emit(events.warning("tool_rule", "no MCP tool is on offer; allowed_tools names a server as mcp__SERVER"))

    @property
    def definitions(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "description": tool.description + self._limits(name), "input_schema": tool.input_schema}
            for name, tool in self._offered.items()
        ]

    async def run(self, use: Block, garbled: bool) -> Block:
        """A tool's failure goes back to the model as a result, so that it can try another way."""
        self._emit(events.tool_call(use["id"], use["name"], _title(use["input"]), use["input"]))
        try:
            with heartbeat(self._emit):
                result = await self._attempt(use["name"], use["input"], garbled)
                shown = [part for each in result.attachments for part in await asyncio.to_thread(fitted, each)]
        except asyncio.CancelledError:
            self._emit(events.tool_call_update(use["id"], "cancelled"))
            raise
        text = result.text if result.text.strip() or result.attachments else "(no output)"
        if len(text) > MAX_RESULT_CHARACTERS:
            text = f"{text[:MAX_RESULT_CHARACTERS]}\n[cut at {MAX_RESULT_CHARACTERS} characters]"
        block = text_block(text)
        status = "failed" if result.failed else "completed"
        self._emit(events.tool_call_update(use["id"], status, block["text"], result.exit_code))
        return _tool_result(use, [block, *shown] if text.strip() else shown, result.failed)

    async def _attempt(self, name: str, arguments: dict[str, Json], garbled: bool) -> Result:
        if name not in self._offered:
            offered = ", ".join(self._offered) or "none"
            return Result(f"The tool {name} is not available in this step. Available: {offered}.", failed=True)
        if garbled:
            return Result("The tool's input was not a valid JSON object, so nothing was run.", failed=True)
        if name == "Bash" and not self._permissions.allows_command(str(arguments.get("command"))):
            return Result(f"This command is not allowed.{self._limits(name)}", failed=True)
        return await self._offered[name].run(arguments)

    def _limits(self, name: str) -> str:
        patterns = self._permissions.command_patterns()
        if name != "Bash" or patterns is None:
            return ""
        return (
            f" In this step a command must match one of: {', '.join(patterns)}. Run one plain command at a time, "
            "with no pipes, redirections, variables, substitutions or unquoted wildcards."
        )


def interrupted_results(calls: list[Block]) -> list[Block]:
    """Calls run one at a time, so only the first of those left without a result can have begun."""
    return [
        _tool_result(use, [text_block(_NOT_STARTED if index else _INTERRUPTED)], failed=True)
        for index, use in enumerate(calls)
    ]


def _tool_result(use: Block, content: list[Block], failed: bool) -> Block:
    return {"type": "tool_result", "tool_use_id": use["id"], "content": content, "is_error": failed}


def _title(arguments: dict[str, Json]) -> str | None:
    subject = next((arguments[key] for key in ("command", "pattern", "file_path") if key in arguments), None)
    return subject.strip().partition("\n")[0][:_MAX_TITLE] if isinstance(subject, str) else None
