"""Codex, through the app server of the binary that its SDK installs."""

from wf.providers.codex.client import call

__all__ = ["call"]
