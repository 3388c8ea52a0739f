"""Agent back ends, one module each, behind `protocol.Provider`. A package that adds one needs only these names."""

from wf.language.capabilities import Capabilities
from wf.providers.protocol import (
    AgentReply,
    AgentRequest,
    Meter,
    OutputContractError,
    ProviderError,
    SessionLostError,
    Supervisor,
)
from wf.providers.readiness import Readiness

__all__ = [
    "AgentReply",
    "AgentRequest",
    "Capabilities",
    "Meter",
    "OutputContractError",
    "ProviderError",
    "Readiness",
    "SessionLostError",
    "Supervisor",
]
