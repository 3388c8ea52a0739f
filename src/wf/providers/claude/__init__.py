"""Claude Code, through its Agent SDK."""

from wf.providers.claude.client import call

__all__ = ["call"]
