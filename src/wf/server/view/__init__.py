"""What the pages show, worked out from a run's log and its plan. The templates only spell it."""
