"""Errors that reach a user as a message, never as a traceback."""


class WfError(Exception):
    """A failure with a stable `code` for programs and a `message` for people."""

    exit_code = 1

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class RefusedError(WfError):
    """The request was turned down, and nothing changed."""

    exit_code = 2


class WorkflowError(RefusedError):
    """A workflow, its configuration or its inputs are invalid."""

    def __init__(self, message: str, code: str = "invalid_workflow") -> None:
        super().__init__(code, message)
