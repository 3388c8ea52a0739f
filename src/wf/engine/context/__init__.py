"""What a node can see: its run, its scope and the values in it."""
