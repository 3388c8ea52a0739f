"""Preparing a new pass over a stored run: what it discards, foresees and rewinds."""
