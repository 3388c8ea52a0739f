"""The events with which an agent's conversation outlasts its attempt, and those by which a person steps in."""

SESSION_BEGAN = "agent_session_began"
"""Its `session` is the one to go on from, until the turn has its answer. Null says that there is none any longer."""
REQUEST_REPEATED = "request_retry_scheduled"
FELL_BACK = "agent_fell_back"
INTERRUPTED = "node_interrupted"
"""The node was suspended in mid-work. Its `spend`, if any, is all that no terminal row carries yet."""

STEER_RECEIVED, STEER_DELIVERED = "steer_received", "steer_delivered"
PAUSE_REQUESTED, PAUSE_LIFTED = "pause_requested", "pause_lifted"
IS_HELD = "pause_requested"
"""The key in a run's metadata that is true from `wf pause` until `wf resume`."""
