"""Runs a provider that knows nothing of the sandbox in a confined process, so that all it does is confined too."""

from wf.providers.hosted.outside import call

__all__ = ["call"]
