"""What is done for an ACP agent outside the protocol. The presets override it where the protocol falls short."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wf.language.plan import Json
from wf.providers.acp.turn import Turn
from wf.providers.agent_process import EXIT_SECONDS
from wf.providers.declarations import acp_command
from wf.providers.protocol import AgentRequest, ProviderError


class Agent:
    exit_seconds = EXIT_SECONDS
    """How long the agent may take to leave after its turn."""
    saves_as_it_goes = False
    """Whether its session is known to hold a turn that was killed. The protocol does not promise that."""

    def __init__(self, request: AgentRequest, scratch: Path) -> None:
        self.request, self.scratch = request, scratch
        self.command = list(acp_command(request.provider, request.settings))
        self.env = dict(request.env)
        self.session = request.session
        """The session to come back to over the protocol."""
        self.banner: str | None = None
        """A greeting that the agent sends as if it were the model's."""
        self.mcp_servers = request.mcp_servers
        """The servers to name over the protocol."""
        self.choices = {"model": request.model, "thought_level": request.effort}
        """What to select over the protocol, by category of option."""
        self.preamble: tuple[str | None, ...] = (request.system_prompt, request.system_context)
        """Few agents take a system prompt over the protocol, so these lead the message."""

    def prepare(self) -> None:
        """Adjusts the command, the environment and the choices."""

    def opened(self, extras: Mapping[str, Json]) -> None:
        """Takes the `_meta` with which the agent opened the session."""

    def before_prompt(self, session: str) -> None:
        """Notes where the session stands."""

    def keep(self, session: str) -> None:
        """Makes sure that a later call can find the session."""

    def review(self, turn: Turn) -> None:
        """Corrects the turn: its meter between requests, and the rest once the agent has left, however it did."""

    def file_for_wf(self, name: str) -> Path:
        """Where the agent can write, as it cannot in `scratch` when it is confined."""
        sandbox = self.request.sandbox
        return Path(sandbox.outbox, f"{self.scratch.name}-{name}") if sandbox else self.scratch / name

    @property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home())

    def tool_lists(self, names: Mapping[str, tuple[str, ...]]) -> tuple[list[str] | None, list[str]]:
        """The allowed and denied tools in the agent's words. `names` has those that are not just the lower case."""

        def translate(entries: tuple[str, ...]) -> list[str]:
            bare = [entry.partition("(")[0] for entry in entries]
            return [own for name in bare for own in names.get(name, (name if "_" in name else name.lower(),))]

        allowed = self.request.allowed_tools
        # Widening a denial to its whole tool is safe; widening a permission is not.
        if rule := next((entry for entry in allowed or () if "(" in entry), None):
            raise ProviderError("misconfigured", f"{self.request.provider} allows whole tools only, not `{rule}`")
        return None if allowed is None else translate(allowed), translate(self.request.denied_tools)


def json_lines(path: Path, start: int = 0) -> Iterator[Json]:
    """What an agent added to a record of its own. One that was killed may have left half a line."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(start)
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)
