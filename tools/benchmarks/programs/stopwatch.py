"""stopwatch.py RESULT PROGRAM [ARGUMENT...]: writes the program's exit code, wall time, CPU time and peak memory.

Linux starts a process's peak memory at its parent's, so the parent has to be as small as this one: about 8 MB.
"""

import os
import sys
import time

result, *command = sys.argv[1:]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
wall = time.perf_counter() - started
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(result, "w") as file:
    print(os.waitstatus_to_exitcode(status), wall, usage.ru_utime + usage.ru_stime, peak_bytes, file=file)
