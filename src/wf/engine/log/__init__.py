"""Writing a run down: its events, its attempts, its spend and the changes to its files."""
