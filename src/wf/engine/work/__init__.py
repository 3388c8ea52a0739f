"""One effect on the outside world each: a command, an agent, a pause."""
