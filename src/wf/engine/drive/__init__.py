"""Owning a run, from the claim to the release: its inbox, its heartbeat, its start and its end."""
