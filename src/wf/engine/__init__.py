"""Drives a run: claim it, fold its log, and work until it ends or only pauses remain."""
