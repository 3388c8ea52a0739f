"""The console and the HTTP API: thin fronts over `wf.runs`. `export` and `view` need no FastAPI."""
