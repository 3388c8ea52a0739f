"""The `wf` command: a thin front over `wf.runs`. Each command imports what it needs when it runs."""

from __future__ import annotations

import gc
import os
import sys

import click

from wf.cli.app import ReaderGoneError, app
from wf.cli.printing import discard, print_json, say
from wf.errors import WfError

INTERRUPTED = 130
BROKEN_PIPE = 141
YOUNG_OBJECTS = 200_000


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        # Workflows are UTF-8, and their text must reach commands as the same bytes in every locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            # The stream was closed. Its number must not go to the database, which a stray write would then ruin.
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
    # Imports and compiling make objects by the hundred thousand, and nearly all of them last. Collecting at Python's
    # usual pace, and once more on the way out, would take a fifth of a short command's time.
    gc.set_threshold(YOUNG_OBJECTS, 20, 20)
    exit_code = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_code)


def run_command(arguments: list[str]) -> int:
    """The exit code. No failure gets past here as a traceback, unless WF_DEBUG is set."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    try:
        exit_code = app.main(arguments, prog_name="wf", standalone_mode=False)
        sys.stdout.flush()
    except click.UsageError as error:
        if "--json" in options:
            print_json({"ok": False, "error": "bad_usage", "message": error.format_message()})
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except (BrokenPipeError, ReaderGoneError):
        discard(sys.stdout)
        return BROKEN_PIPE
    except Exception as error:
        if os.environ.get("WF_DEBUG"):
            raise
        return _fail(_explained(error), as_json="--json" in options)
    return exit_code if isinstance(exit_code, int) else 0


def _explained(error: Exception) -> WfError:
    if isinstance(error, WfError):
        return error
    if isinstance(error, OSError):
        return WfError("system_error", f"The system refused: {error}")
    return WfError(
        "internal_error", f"Internal error: {error!r}. Set WF_DEBUG=1 for the details, and please report it."
    )


def _fail(error: WfError, as_json: bool) -> int:
    diagnostics = getattr(error, "diagnostics", None) if error.code == "invalid_workflow" else None
    say(error.message if diagnostics else f"wf: {error.message}")
    if as_json:
        document: dict[str, object] = {"ok": False, "error": error.code, "message": error.message}
        if reference := getattr(error, "reference", None):
            document["runId"] = reference
        if diagnostics:
            document["diagnostics"] = [each.to_json() for each in diagnostics]
        print_json(document)
    return error.exit_code
