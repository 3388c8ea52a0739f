"""From a node's options to the parameters of a Messages request."""

import hashlib
import json
import platform
from collections.abc import Mapping
from typing import Any

from wf.language.plan import Json
from wf.providers import events
from wf.providers.anthropic.output_format import native_schema
from wf.providers.anthropic.sessions import text_block
from wf.providers.anthropic.thinking import ROOM_AFTER_THINKING, accepted_thinking, asked_thinking, longest_reply
from wf.providers.catalog import ANTHROPIC
from wf.providers.protocol import AgentRequest, Emit, ProviderError
from wf.providers.structured import schema_instruction

CACHED = {"cache_control": {"type": "ephemeral"}}

_MAX_TOKENS = 32_000
_MAX_TOKENS_BY_EFFORT = {"xhigh": 64_000, "max": 64_000}
_ROLE = (
    "You are a coding agent carrying out one step of an automated workflow. Nobody can answer questions, so make "
    "reasonable decisions and finish the task. Your final message is the step's output, which later steps read: "
    "give the result itself, and say plainly if something failed or was left undone."
)


def model_id(name: str) -> str:
    return ANTHROPIC.models.get(name, name)


def first_model(request: AgentRequest) -> str:
    return model_id(request.model or request.settings.get("model") or str(ANTHROPIC.default_tier))


def count_setting(request: AgentRequest, name: str, default: int) -> int:
    value = request.settings.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ProviderError("misconfigured", f"assistants.anthropic.{name} must be a whole number above 0")
    return value


class Parameters:
    """All of a request but its messages. What the author did not ask for is left out, for servers that lack it."""

    def __init__(self, request: AgentRequest, tools: list[dict[str, Any]], instructions: list[str], emit: Emit) -> None:
        self._request, self._emit = request, emit
        self._thinking = asked_thinking(request.options.get("thinking"))
        output_config: dict[str, Json] = {"effort": request.effort} if request.effort else {}
        if request.schema is not None and (schema := native_schema(request.schema)):
            output_config["format"] = {"type": "json_schema", "schema": schema}
        self._for_any_model = {
            "system": [text_block(_system_prompt(request, bool(tools), instructions)) | CACHED],
            "tools": tools,
            "output_config": output_config,
            "extra_headers": _beta_header(request.options.get("betas") or ()),
        }

    @property
    def digest(self) -> str:
        chosen = [first_model(self._request), self._thinking, self._for_any_model]
        return hashlib.sha256(json.dumps(chosen).encode()).hexdigest()

    def for_model(self, model: str) -> dict[str, Any]:
        request, asked = self._request, self._thinking
        max_tokens = count_setting(request, "max_tokens", longest_reply(model) or self._modest_max_tokens())
        thinking = accepted_thinking(asked, model, request.effort, max_tokens)
        if thinking != asked and thinking["type"] == "adaptive":
            message = f"{model} decides for itself how much to think; set `effort` in place of `thinking`"
            self._emit(events.warning("option_ignored", message))
        chosen = {"model": model, "max_tokens": max_tokens, "thinking": thinking, **self._for_any_model}
        return {name: value for name, value in chosen.items() if value}

    def _modest_max_tokens(self) -> int:
        budget: int = self._thinking.get("budget_tokens", 0)
        return max(_MAX_TOKENS_BY_EFFORT.get(self._request.effort or "", _MAX_TOKENS), budget + ROOM_AFTER_THINKING)


def summary_parameters(usual: Mapping[str, Any]) -> dict[str, Any]:
    """The same system prompt and tools, which the history refers to, but a reply in plain text."""
    changed = {name: value for name, value in usual.items() if name != "output_config"}
    return changed | {"tool_choice": {"type": "none"}} if "tools" in usual else changed


def _system_prompt(request: AgentRequest, has_tools: bool, instructions: list[str]) -> str:
    parts = [
        request.system_prompt or request.options.get("systemPrompt") or _ROLE,
        f"Working directory: {request.cwd} ({platform.system()})" if has_tools else None,
        *instructions,
        request.system_context,
        # The native format omits some constraints, and some servers ignore it without saying so.
        None if request.schema is None else schema_instruction(request.schema),
    ]
    return "\n\n".join(part for part in parts if part)


def _beta_header(betas: Json) -> dict[str, str]:
    names = ",".join(betas)
    if not (names.isascii() and names.isprintable()):
        raise ProviderError("misconfigured", f"betas must be plain names, not {names!r}")
    return {"anthropic-beta": names} if names else {}
