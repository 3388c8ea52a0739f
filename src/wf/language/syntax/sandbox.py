"""The `sandbox` and `secrets` keys, which a node, a workflow and the config share."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from wf.language.syntax.fields import VARIABLE_NAME, Keys, Words, doc

WITHOUT_EFFECT = {
    "failIfUnavailable": "a sandbox that cannot start always refuses the run",
    "autoAllowBashIfSandboxed": "`allowed_tools` decides what may run",
    "allowUnsandboxedCommands": "no command leaves the sandbox",
    "excludedCommands": "no command leaves the sandbox",
    "ignoreViolations": "only a node that fails reports a refusal",
    "enableWeakerNestedSandbox": "wf picks the mechanism",
    "enableWeakerNetworkIsolation": "wf picks the mechanism",
    "ripgrep": "wf picks the mechanism",
    "allowAppleEvents": "wf has no such setting",
    "allowMachLookup": "wf has no such setting",
    "allowLocalBinding": "a local server can always start",
    "strictAllowlist": "`allowedDomains` is always strict",
    "allowUnixSockets": "`filesystem.allowRead` opens a socket",
    "allowAllUnixSockets": "`filesystem.allowRead` opens a socket",
}
"""Keys of Claude Code's own sandbox, and why wf's needs none of them. Ignoring one never lets an agent reach more."""


class SandboxFiles(Keys, total=False):
    """Paths or patterns, from the checkout or `~`. Those of the config, the workflow and the node add up."""

    allowWrite: Annotated[list[Words], doc("What may be written as well.")]
    denyWrite: Annotated[list[Words], doc("What may not be written.")]
    allowRead: Annotated[list[Words], doc("What may be read although it is hidden.")]
    denyRead: Annotated[list[Words], doc("What is hidden as well.")]


class SandboxNetwork(Keys, total=False):
    """What may be reached."""

    allowedDomains: Annotated[list[Words], doc("The only hosts besides the model. `[]` closes the network.")]


class Sandbox(Keys, total=False):
    """What a confined node may reach."""

    enabled: Annotated[bool, doc("Whether it is confined.", default=True)]
    filesystem: Annotated[SandboxFiles, doc("Widens or narrows what it reads and writes.")]
    network: Annotated[SandboxNetwork, doc("Narrows the network, which is open by default.")]


def _as_mapping(value: Any) -> Any:
    """A union would report a mistake inside the mapping as a miss of the whole."""
    if not isinstance(value, bool | dict):
        raise PydanticCustomError("expected", "{expected}", {"expected": "true, false or a mapping"})
    return {} if isinstance(value, bool) else value


SandboxSetting = Annotated[Sandbox, BeforeValidator(_as_mapping, json_schema_input_type=bool | Sandbox)]
Secrets = list[Annotated[str, Field(pattern=VARIABLE_NAME)]]
