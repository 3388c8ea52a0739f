"""`python -m wf` is the `wf` command."""

from wf.cli import main

main()
