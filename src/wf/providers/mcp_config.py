"""Reads the JSON file that a node's `mcp` key names."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping

from wf.errors import WfError
from wf.language.library import MCP_VARIABLE
from wf.language.plan import Json


def read_mcp_servers(
    path: str | os.PathLike[str], env: Mapping[str, str], withheld: Collection[str] = ()
) -> dict[str, Json]:
    """Server name to settings, from `{"mcpServers": {...}}` or a bare map.

    `$VAR`, `${VAR}` and `${VAR:-default}` are expanded in every string value, after parsing, so a value stays text.
    A file that is not there raises the code `mcp_config_missing`; any other fault `mcp_config_invalid`, as
    does the use of a variable in `withheld`.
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

    def lookup(match: re.Match[str]) -> str:
        name, default = match[1] or match[2], match[3]
        if name in withheld:
            fix = f"To pass it, add `secrets: [{name}]` to the node."
            raise _invalid(path, f"uses the secret ${name}, which it did not name when the run began. {fix}")
        if default is None and name not in env:
            raise _invalid(path, f"uses ${name}, which is not set; export it or write ${{{name}:-}}")
        return env.get(name) or default or ""

    return {name: _expand(server, lookup) for name, server in servers.items()}


def _fault(server: Json) -> str | None:
    if not isinstance(server, dict) or not any(isinstance(server.get(key), str) for key in ("command", "url")):
        return "with neither a `command` nor a `url`"
    for key, kind, noun in (("args", list, "a list"), ("env", dict, "a map"), ("headers", dict, "a map")):
        value = server.get(key, kind())
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
            return f"whose `{key}` is not {noun} of strings"
    return None


def _expand(value: Json, lookup: Callable[[re.Match[str]], str]) -> Json:
    if isinstance(value, str):
        return MCP_VARIABLE.sub(lookup, value)
    if isinstance(value, list):
        return [_expand(item, lookup) for item in value]
    if isinstance(value, dict):
        return {key: _expand(item, lookup) for key, item in value.items()}
    return value


def _invalid(path: str | os.PathLike[str], cause: str) -> WfError:
    return WfError("mcp_config_invalid", f"MCP config {path} {cause}")
