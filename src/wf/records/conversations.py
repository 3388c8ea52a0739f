"""The events with which an agent's conversation outlasts its attempt, and those by which a person steps in."""

from typing import Final

SESSION_BEGAN: Final = "agent_session_began"
"""Its `session` is the one to go on from, until the turn has its answer. Null says that there is none any longer."""
REQUEST_REPEATED: Final = "request_retry_scheduled"
FELL_BACK: Final = "agent_fell_back"
INTERRUPTED: Final = "node_interrupted"
"""The node was suspended in mid-work. Its `spend`, if any, is all that no terminal row carries yet."""

STEER_RECEIVED: Final = "steer_received"
STEER_DELIVERED: Final = "steer_delivered"
PAUSE_REQUESTED: Final = "pause_requested"
PAUSE_LIFTED: Final = "pause_lifted"
IS_HELD: Final = "pause_requested"
"""The key in a run's metadata that is true from `wf pause` until `wf resume`."""
