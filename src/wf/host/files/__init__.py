"""Where a run's files lie under WF_HOME, and how they are read, written and shared."""
