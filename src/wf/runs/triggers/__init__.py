"""A schedule, a webhook and a poll are three sources for one operation: start this workflow once for this key."""
