"""Errors that reach a user as a message, never as a traceback."""

import re
import sys
from typing import Self


class WfError(Exception):
    """A failure with a stable `code` for programs and a `message` for people."""

    exit_code = 1

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.flagless_message = flagless(message)
        """For a caller with no command line."""

    def without_flags(self, message: str) -> Self:
        """Gives it a second wording, where the first advises a command-line flag."""
        self.flagless_message = message
        return self


class RefusedError(WfError):
    """The request was turned down, and nothing changed."""

    exit_code = 2


class WorkflowError(RefusedError):
    """A workflow, its configuration or its inputs are invalid."""

    def __init__(self, message: str, code: str = "invalid_workflow") -> None:
        super().__init__(code, message)


def flagless(text: str) -> str:
    """For a reader with no command line. A stored error has only one wording, so it gives its advice in words, and
    the command after them in brackets, which this leaves out."""
    return re.sub(r" \((?:or )?`wf [^`]* --[^`]*`\)", "", text)


def missing_extra(what: str, *packages: str) -> RefusedError:
    return RefusedError("missing_extra", f"{what} needs more packages. Install them: {install_command(*packages)}")


def install_command(*packages: str) -> str:
    """Works from any folder, and where there is no pip: uv comes with wf, and installs for the Python that runs it."""
    import shlex

    return shlex.join([sys.executable, "-m", "uv", "pip", "install", *packages])
