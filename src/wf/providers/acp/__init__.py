"""Any agent that speaks the Agent Client Protocol."""

from wf.providers.acp.client import call

__all__ = ["call"]
