"""Reads the JSON file that a node's `mcp` key names."""

import json
import os
import re
from collections.abc import Mapping

from wf.errors import WfError
from wf.language.plan import Json

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^}]*))?\})", re.ASCII)


def read_mcp_servers(path: str | os.PathLike[str], env: Mapping[str, str]) -> dict[str, Json]:
    """Server name to settings, from `{"mcpServers": {...}}` or a bare map.

    `$VAR`, `${VAR}` and `${VAR:-default}` are expanded in every string value, after parsing, so a value stays text.
    A file that is not there raises the code `mcp_config_missing`; any other fault `mcp_config_invalid`.
    """
    try:
        with open(path, "rb") as file:
            document = json.load(file)
    except FileNotFoundError as error:
        raise WfError("mcp_config_missing", f"MCP config {path} does not exist") from error
    except OSError as error:
        raise _invalid(path, f"cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise _invalid(path, f"is not valid JSON: {error}") from error

    servers = document.get("mcpServers", document) if isinstance(document, dict) else document
    if not isinstance(servers, dict):
        raise _invalid(path, "must map server names to their settings")
    for name, server in servers.items():
        if fault := _fault(server):
            raise _invalid(path, f"has a server '{name}' {fault}")
    try:
        return {name: _expand(server, env) for name, server in servers.items()}
    except KeyError as error:
        variable = error.args[0]
        raise _invalid(path, f"uses ${variable}, which is not set; export it or write ${{{variable}:-}}") from error


def _fault(server: Json) -> str | None:
    if not isinstance(server, dict) or not any(isinstance(server.get(key), str) for key in ("command", "url")):
        return "with neither a `command` nor a `url`"
    for key, kind, noun in (("args", list, "a list"), ("env", dict, "a map"), ("headers", dict, "a map")):
        value = server.get(key, kind())
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
            return f"whose `{key}` is not {noun} of strings"
    return None


def _expand(value: Json, env: Mapping[str, str]) -> Json:
    def lookup(match: re.Match[str]) -> str:
        name, default = match[1] or match[2], match[3]
        return env[name] if default is None else env.get(name) or default

    if isinstance(value, str):
        return _VARIABLE.sub(lookup, value)
    if isinstance(value, list):
        return [_expand(item, env) for item in value]
    if isinstance(value, dict):
        return {key: _expand(item, env) for key, item in value.items()}
    return value


def _invalid(path: str | os.PathLike[str], cause: str) -> WfError:
    return WfError("mcp_config_invalid", f"MCP config {path} {cause}")
