"""The contract between the engine and an agent back end.

A provider makes one call. Whether to try again, timeouts, budgets and records are the engine's, which a provider
consults through the request's `Supervisor`. It keeps the `Meter` current as it goes, so that what was spent is known
however the call ends, cancellation included.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from wf.language.plan import NOTHING, Json

if TYPE_CHECKING:
    from wf.host.sandbox.session import Sandbox

FailureClass: TypeAlias = Literal[
    "auth", "quota_exhausted", "budget_exceeded", "misconfigured", "rate_limited", "overloaded", "transient", "unknown"
]


class ProviderError(Exception):
    """A failed call, classed from typed signals and never from message text."""

    def __init__(
        self, failure_class: FailureClass, evidence: str, retry_after_ms: int | None = None, reset_at: str | None = None
    ) -> None:
        super().__init__(evidence)
        self.failure_class = failure_class
        self.evidence = evidence
        self.retry_after_ms = retry_after_ms
        self.reset_at = reset_at


class Supervisor:
    """The engine's side of a call in progress. A provider uses as much of it as it can, and this one does nothing.

    Whatever a method raises, the provider lets through, having stopped its agent and left the session fit to go on.
    """

    def session_began(self, session: str) -> None:
        """Call as soon as the session would outlast a kill, with the prompt in it."""

    def check(self) -> None:
        """Call with the meter current and no tool at work: before each model request, or as near to that as can be.

        It raises if the run is pausing or its budget is spent.
        """

    async def refused(self, error: ProviderError, own_delay_ms: float | None = None) -> None:
        """One model request has failed. Returns when it is time to repeat it, or raises if it is not to be repeated.

        A back end that waits and repeats by itself gives its delay, and this returns at once.
        """
        raise error

    def messages(self) -> Sequence[str]:
        """What a person has told the agent, and it has not been given yet."""
        return ()

    async def wait_for_messages(self) -> Sequence[str]:
        """The same, once there are any."""
        return await asyncio.get_running_loop().create_future()  # type: ignore[no-any-return]

    def delivered(self, count: int) -> None:
        """That many of `messages` are in the conversation. The engine gives the rest in a further call."""


class AgentRequest(NamedTuple):
    provider: str
    prompt: str
    cwd: str
    env: Mapping[str, str]
    """The whole environment. Every process started for the call must get it: it marks them as the attempt's."""
    session_dir: str
    """A folder, not yet created, for whatever the provider keeps between calls."""
    model: str | None = None
    effort: str | None = None
    system_prompt: str | None = None
    system_context: str | None = None
    """Added to the system prompt, whether that is the author's or the provider's own."""
    allowed_tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    max_turns: int | None = None
    schema: Mapping[str, Json] | None = None
    session: str | None = None
    """A session to continue. A provider that can fork does so, leaving the original as it was."""
    mcp_servers: Mapping[str, Json] = NOTHING
    """The `mcpServers` map of an MCP config file, with variables expanded."""
    options: Mapping[str, Json] = NOTHING
    """The node's provider options under their YAML names."""
    settings: Mapping[str, Json] = NOTHING
    """`assistants.<provider>` from the config."""
    was_cut_short: bool = False
    """`session` is this node's own, and ended in mid-turn. `prompt` only tells the agent to go on with it."""
    supervisor: Supervisor = Supervisor()
    sandbox: "Sandbox | None" = None
    """Given to a provider that `confines`, unless the node is unconfined. Every tool must run through it."""


class AgentReply(NamedTuple):
    """Under a schema, `text` is the JSON document."""

    text: str
    session: str | None = None


@dataclass
class Meter:
    """What the back end reported for this request alone. None means it said nothing; it never stands for zero."""

    called: bool = False
    """Whether a request may have reached the model."""
    tokens: dict[str, float] | None = None
    """`input` (cached input included) and `output`; `cacheRead` and `cacheWrite` where reported."""
    tokens_unknown: bool = False
    """Tokens were spent whose count never arrived. Hold it true while a model request is unaccounted for."""
    cost_usd: float | None = None
    cost_partial: bool = False
    stop_reason: str | None = None
    turns: int | None = None
    model: str | None = None


Emit: TypeAlias = Callable[[dict[str, Any] | None], None]
"""Takes a provider event, or None for a sign of life with nothing to record. Either resets the idle timeout."""


class SessionLostError(Exception):
    """The session to continue does not exist. Raised before anything is spent."""


class OutputContractError(Exception):
    """The agent ended without a usable answer: it missed the schema, was cut off, or ran out of turns."""


class Provider(Protocol):
    """A provider is a module, or any object, with this one function."""

    async def call(self, request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply: ...
