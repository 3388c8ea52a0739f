"""Runs wf with the remaining arguments, then prints how often it opened a file whose name ends in the first."""

import atexit
import sys

from wf.cli import main

ending, opened = sys.argv.pop(1), []
sys.addaudithook(lambda event, args: opened.append(1) if event == "open" and str(args[0]).endswith(ending) else None)
atexit.register(lambda: print(len(opened)))
sys.exit(main())
