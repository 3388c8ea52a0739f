"""`wf add`: copies of other people's workflows and commands. They are only ever read as data here, never run."""
