"""What the groups share: scratch projects, timing, graphs and the wording of results."""
