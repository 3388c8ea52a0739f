"""Each kind of node. `wf.engine.execute.kind` says what one provides."""
