# /// script
# requires-python = ">=3.9"
# ///
"""A candidate's commit, with how each verify command went."""

from node_io import data, emit


def main():
    commands = data("commands")
    # A fan-out gives the output of an item that completed, and an object for one that failed.
    checks = [
        {"command": commands[index], "error": outcome["error"] if isinstance(outcome, dict) else None}
        for index, outcome in enumerate(data("checks"))
    ]
    passed = len(checks) == len(commands) and all(check["error"] is None for check in checks)
    emit({**data("snapshot"), "checks": checks, "passed": passed})


if __name__ == "__main__":
    main()
