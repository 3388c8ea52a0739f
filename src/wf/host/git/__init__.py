"""Repositories, branches and worktrees, through the `git` program. Everything here blocks."""
