"""This machine: processes, git, tmux and run folders."""
