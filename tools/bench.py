"""Measures wf against its speed and memory targets, and prints a Markdown table for each group.

A group is a module of benchmarks/ with `measure() -> [(case, target, measured), ...]`.
"""

import argparse
import os
import pkgutil
import platform
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.support import timing
from reference.markdown import NOTHING, table

TOOLS = Path(__file__).resolve().parent
ON_REQUEST = ("cluster_scale",)
HEADER = ("Case", "Target", "Measured")


def group_names() -> list[str]:
    found = pkgutil.iter_modules([str(TOOLS / "benchmarks")])
    return [module.name for module in found if not (module.ispkg or module.name.startswith("_"))]


def report(group: str) -> bool:
    """Whether the group could be measured. A missed target is a figure, not a failure."""
    started = time.monotonic()
    try:
        rows = import_module(f"benchmarks.{group}").measure()
    except Exception:
        print(f"{group} could not be measured:\n{traceback.format_exc()}", file=sys.stderr)
        return False
    cells = [[cell or NOTHING for cell in row] for row in rows]
    print(f"\n### {group}\n\n{table(HEADER, cells, padded=False)}", flush=True)
    print(f"\n{group} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return True


def parse_arguments() -> argparse.Namespace:
    known = group_names()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(known)}; by default, all but {ON_REQUEST[0]}"
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=timing.rounds,
        help="samples a median (%(default)s); five times as many for the quickest cases, a third for the slowest",
    )
    arguments = parser.parse_args()
    if unknown := [group for group in arguments.groups if group not in known]:
        parser.error(f"there is no group {unknown[0]!r}; there are: {', '.join(known)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    arguments.groups = arguments.groups or [group for group in known if group not in ON_REQUEST]
    return arguments


def main() -> None:
    arguments = parse_arguments()
    timing.rounds = arguments.rounds
    sys.path.append(str(TOOLS.parent))  # Groups share the tests' scripted model and servers.
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"{machine}, Python {platform.python_version()}, --rounds {arguments.rounds}", flush=True)
    if failed := [group for group in arguments.groups if not report(group)]:
        sys.exit(f"Not measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
