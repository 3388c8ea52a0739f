"""Starting processes, knowing whether they live, and ending all that an attempt started."""
