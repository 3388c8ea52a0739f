"""The `wf` command."""
