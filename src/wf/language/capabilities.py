"""What a provider declares about itself. The compiler checks workflows against it without importing the provider."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from wf.language.plan import NOTHING

EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")


class Capabilities(NamedTuple):
    """A `reports_*` flag of None is undeclared: its measurement starts as `unknown`."""

    reports_tokens: bool | None = None
    reports_cost: bool | None = None
    reports_stop_reason: bool | None = None
    reports_turns: bool | None = None
    reports_model: bool | None = None
    resumes: bool = False
    forks: bool = False
    continues: bool = False
    """It reports its session at once, so that a call which was cut short can go on."""
    steers: bool = False
    """It gives the agent a person's message in mid-turn, where others get it in a further turn."""
    stops_between_requests: bool = False
    """A pause or a spent budget stops it in mid-turn."""
    structured_output: Literal["native", "strict", "prompt"] = "prompt"
    """`strict` is native, and needs every object to list and require all its properties."""
    options: frozenset[str] = frozenset()
    """The agent keys that it honours, by YAML name: `allowed_tools`, `max_turns`, `mcp`, `hooks`, ..."""
    efforts: tuple[str, ...] = ()
    models: Mapping[str, str] = NOTHING
    """Model ids for the built-in tiers (`small`, `medium`, `large`) and for short names."""
    default_tier: str | None = None
    confines: bool = False
    """It runs all its tools through `request.sandbox`. Any other provider is itself run inside the sandbox."""


CapabilityLookup: TypeAlias = Callable[[str, Mapping[str, object]], Capabilities | None]
"""From a provider's name and its `assistants.<name>` settings; None if there is no such provider."""
