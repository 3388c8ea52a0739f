"""The provider events of a run's log. They reach transcripts and the console, so none carries a session id."""

from typing import Any, Literal, TypeAlias

from wf.language.plan import Json

Event: TypeAlias = dict[str, Any]

MAX_TOOL_OUTPUT = 16_384


def message_chunk(text: str) -> Event:
    return {"type": "agent_message_chunk", "text": text}


def thought_chunk(text: str) -> Event:
    return {"type": "agent_thought_chunk", "text": text}


def tool_call(call_id: str, name: str, title: str | None = None, raw_input: Json = None) -> Event:
    return _event("tool_call", toolCallId=call_id, name=name, title=title, rawInput=raw_input)


def tool_call_update(call_id: str, status: str, output: str | None = None, exit_code: int | None = None) -> Event:
    """`status` is `completed`, `failed` or `cancelled`."""
    event = _event("tool_call_update", toolCallId=call_id, status=status, output=output, exitCode=exit_code)
    if output is not None and len(output) > MAX_TOOL_OUTPUT:
        event.update(output=output[:MAX_TOOL_OUTPUT], outputTruncated=True)
    return event


def warning(code: str, message: str) -> Event:
    return _event("warning", code=code, message=message)


def compaction(phase: Literal["started", "completed"] = "completed", tokens_before: int | None = None) -> Event:
    return _event("compaction", phase=phase, tokensBefore=tokens_before)


def mcp_server_status(server: str, status: str, error: str | None = None) -> Event:
    """`status` is `connected` or `failed`, or the back end's own word."""
    return _event("mcp_server_status", server=server, status=status, error=error)


def _event(kind: str, **fields: Json) -> Event:
    return {"type": kind} | {key: value for key, value in fields.items() if value is not None}
