"""The ways in which a node, or a whole run, stops short."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

from wf.errors import WfError
from wf.language.plan import ExecutionRef, InputRef, OutputRef, Ref
from wf.records.wording import excerpt

FailureKind: TypeAlias = Literal[
    "fatal", "transient", "unknown", "rate_limited", "overloaded", "timeout", "exec_failed", "output_contract",
    "max_iterations", "child_failed", "cancelled", "config",
]  # fmt: skip


class NodeError(Exception):
    """Fails the attempt. Whether it is retried follows from `kind`, never from the message."""

    def __init__(self, kind: FailureKind, message: str, provider_failure: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.provider_failure = provider_failure
        self.is_final = False
        """The retries that it deserves have been made already, request by request."""

    def lifecycle(self) -> dict[str, Any]:
        lifecycle: dict[str, Any] = {"status": "failed", "error": self.message, "failureKind": self.kind}
        if self.kind in ("fatal", "config"):
            lifecycle["retryable"] = False
        if self.provider_failure:
            lifecycle["providerFailure"] = self.provider_failure
        return lifecycle


class InterruptedWorkError(NodeError):
    """Suspends the attempt, which goes on later from where it is: after `wf resume`, or at `resume_at`."""

    def __init__(self, message: str = "The run was paused.", resume_at: float | None = None) -> None:
        super().__init__("cancelled", message)
        self.resume_at = resume_at


class Skip(NamedTuple):
    reason: str
    cause: dict[str, str]


class Stop(NamedTuple):
    """Why a run stops being driven before its graph is done.

    `pause`: only pauses remain. `cancel`: for good. `signal`: failed, and resumable. `abandon`: left running, for
    another process to take over. `broken`: nothing more can be written, because of `error`.
    """

    kind: Literal["pause", "cancel", "signal", "abandon", "broken"]
    reason: str = ""
    error: Exception | None = None

    def node_error(self) -> NodeError:
        if self.kind == "abandon":
            return NodeError("transient", "The process that ran this attempt shut down.")
        if self.kind == "signal":
            return NodeError("cancelled", f"Stopped by {self.reason}.")
        return NodeError("cancelled", f"The run was cancelled: {self.reason}")


def as_node_error(error: Exception) -> NodeError:
    if isinstance(error, NodeError):
        return error
    if isinstance(error, WfError):
        return NodeError("config", error.message)
    if isinstance(error, OSError):
        return NodeError("fatal", f"The system refused: {error}")
    return NodeError("unknown", f"Internal error, please report it: {error!r} at {_origin(error)}")


def _origin(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{frame.filename}:{frame.lineno}"


def spelled(ref: Ref) -> str:
    if isinstance(ref, OutputRef | ExecutionRef):
        rest = ("output", *ref.fields) if isinstance(ref, OutputRef) else ("execution", ref.fact)
        return ".".join([("$LOOP_PREV." if ref.previous else "$") + ref.node, *rest])
    return f"$INPUTS.{ref.name}" if isinstance(ref, InputRef) else f"${ref.name}"


def unresolved(ref: Ref, problem: str) -> NodeError:
    return NodeError("config", f"Cannot read {spelled(ref)}: {problem}.")


def not_a_number(ref: Ref, text: str) -> NodeError:
    return unresolved(ref, f"bash does arithmetic with it, and {excerpt(text, 40)!r} is not a whole number")
