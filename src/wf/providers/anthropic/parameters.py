"""From a node's options to the parameters of a Messages request."""

import platform
from collections.abc import Mapping
from typing import Any

from wf.language.plan import Json
from wf.providers.anthropic.output_format import native_schema
from wf.providers.anthropic.sessions import text_block
from wf.providers.catalog import ANTHROPIC
from wf.providers.protocol import AgentRequest, ProviderError
from wf.providers.structured import schema_instruction

CACHED = {"cache_control": {"type": "ephemeral"}}

_MAX_TOKENS = 32_000
_MAX_TOKENS_BY_EFFORT = {"xhigh": 64_000, "max": 64_000}
_ROOM_AFTER_THINKING = 8_000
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


def parameters(request: AgentRequest, tools: list[dict[str, Any]]) -> dict[str, Any]:
    """All but the model and the messages. What the author did not ask for is left out, for servers that lack it."""
    thinking = _thinking(request.options.get("thinking"))
    max_tokens = max(
        _MAX_TOKENS_BY_EFFORT.get(request.effort or "", _MAX_TOKENS),
        thinking.get("budget_tokens", 0) + _ROOM_AFTER_THINKING,
    )
    output_config: dict[str, Json] = {"effort": request.effort} if request.effort else {}
    if request.schema is not None and (schema := native_schema(request.schema)):
        output_config["format"] = {"type": "json_schema", "schema": schema}
    chosen = {
        "max_tokens": count_setting(request, "max_tokens", max_tokens),
        "system": [text_block(_system_prompt(request, bool(tools))) | CACHED],
        "tools": tools,
        "thinking": thinking,
        "output_config": output_config,
        "extra_headers": _beta_header(request.options.get("betas") or ()),
    }
    return {name: value for name, value in chosen.items() if value}


def summary_parameters(usual: Mapping[str, Any]) -> dict[str, Any]:
    """The same system prompt and tools, which the history refers to, but a reply in plain text."""
    changed = {name: value for name, value in usual.items() if name != "output_config"}
    return changed | {"tool_choice": {"type": "none"}} if "tools" in usual else changed


def _system_prompt(request: AgentRequest, has_tools: bool) -> str:
    parts = [
        request.system_prompt or request.options.get("systemPrompt") or _ROLE,
        f"Working directory: {request.cwd} ({platform.system()})" if has_tools else None,
        request.system_context,
        # The native format omits some constraints, and some servers ignore it without saying so.
        None if request.schema is None else schema_instruction(request.schema),
    ]
    return "\n\n".join(part for part in parts if part)


def _thinking(option: Json) -> dict[str, Json]:
    if option is None:
        return {}
    given = option if isinstance(option, Mapping) else {"type": option}
    kind, budget = given.get("type"), given.get("budgetTokens", given.get("budget_tokens"))
    if kind == "disabled" or kind is False:
        return {"type": "disabled"}
    if kind == "enabled" and isinstance(budget, int):
        return {"type": "enabled", "budget_tokens": budget}
    if kind in ("enabled", "adaptive", True):
        return {"type": "adaptive"}
    raise ProviderError("misconfigured", f"thinking must be adaptive, enabled or disabled, not {kind!r}")


def _beta_header(betas: Json) -> dict[str, str]:
    names = ",".join(betas)
    if not (names.isascii() and names.isprintable()):
        raise ProviderError("misconfigured", f"betas must be plain names, not {names!r}")
    return {"anthropic-beta": names} if names else {}
