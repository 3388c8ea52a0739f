"""The `anthropic` provider: an agent loop of our own over the Messages API."""

from wf.providers.anthropic.agent import call

__all__ = ["call"]
