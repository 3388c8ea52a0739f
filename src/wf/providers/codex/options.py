"""Turns a request into the parameters of a Codex thread and turn."""

import os
from collections.abc import Iterable, Mapping

from wf.host.sandbox.policy import Policy
from wf.language.plan import Json
from wf.providers.protocol import AgentRequest, ProviderError
from wf.providers.settings import text_list

_SCHEMA_MAPS = ("properties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")


def thread_options(request: AgentRequest, user_config: Mapping[str, Json]) -> dict[str, Json]:
    mode, workspace = _own_sandbox(request)
    overrides = {f"sandbox_workspace_write.{key}": value for key, value in workspace.items()}
    overrides["web_search"] = request.options.get("webSearchMode", request.settings.get("webSearchMode", "disabled"))
    if request.mcp_servers:
        overrides["mcp_servers"] = {name: _mcp(name, server, request) for name, server in request.mcp_servers.items()}
    # Otherwise a person's message makes Codex drop the request in flight, which is paid for and never counted.
    overrides["features.instant_interrupt"] = False
    # Retries of a request are silent, so they are turned off wherever Codex permits: on the user's own providers.
    # Retries of a stream are announced, and wait for the supervisor.
    provider = user_config.get("model_provider")
    if provider in (user_config.get("model_providers") or {}):
        overrides[f"model_providers.{provider}.request_max_retries"] = 0
    if request.sandbox and not _knows_the_project(request.cwd, request.sandbox.policy, user_config):
        # Codex would trust it anyway, and write that into its config, which the sandbox protects.
        overrides["projects"] = {request.cwd: {"trust_level": "trusted"}}
    return {
        "cwd": request.cwd,
        "model": request.model,
        "approvalPolicy": "never",
        "sandbox": mode,
        "config": overrides,
        "baseInstructions": request.system_prompt,
    }


def text_input(texts: Iterable[str | None]) -> list[Json]:
    return [{"type": "text", "text": text} for text in texts if text]


def turn_options(request: AgentRequest, thread: str, texts: Iterable[str | None]) -> dict[str, Json]:
    return {
        "threadId": thread,
        "input": text_input(texts),
        "effort": request.effort or request.settings.get("modelReasoningEffort"),
        "outputSchema": None if request.schema is None else closed(request.schema),
    }


def closed(schema: Json) -> Json:
    """The schema with `additionalProperties: false` on every object, as strict mode demands."""
    if not isinstance(schema, Mapping):
        return schema
    result = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_MAPS:
            result[key] = {name: closed(part) for name, part in value.items()}
        elif key in _SCHEMA_LISTS:
            result[key] = [closed(part) for part in value]
        elif key == "items":
            result[key] = closed(value)
    if "properties" in schema:
        result["additionalProperties"] = False
    return result


def _knows_the_project(cwd: str, policy: Policy, user_config: Mapping[str, Json]) -> bool:
    """Whether the user has said how far to trust it, or the checkout that it is a worktree of."""
    folders = {cwd, policy.checkout, policy.repository.removesuffix("/.git")}
    return not folders.isdisjoint(user_config.get("projects") or ())


def _own_sandbox(request: AgentRequest) -> tuple[str, dict[str, Json]]:
    """Off unless the config asks for it, as wf's covers Codex whole. With the settings for `workspace-write`."""
    folders = [
        *text_list(request.settings, "additionalDirectories"),
        *(request.env[name] for name in ("ARTIFACTS_DIR", "STATE_DIR") if request.env.get(name)),
    ]
    roots = [os.path.join(request.cwd, os.path.expanduser(folder)) for folder in folders]
    return request.settings.get("sandbox", "danger-full-access"), {"writable_roots": roots}


def _mcp(name: str, server: Mapping[str, Json], request: AgentRequest) -> dict[str, Json]:
    # A required server is waited for. Any other may miss the turn.
    common = {"required": True, "default_tools_approval_mode": "approve"}
    if "command" in server:
        # Codex passes on only the variables that are named.
        launch = {"command": server["command"], "args": server.get("args", []), "env": server.get("env", {})}
        return common | launch | {"env_vars": list(request.env)}
    if server.get("type") == "sse":
        raise ProviderError("misconfigured", f"MCP server '{name}' uses SSE, which Codex does not speak")
    return common | {"url": server["url"], "http_headers": server.get("headers", {})}
