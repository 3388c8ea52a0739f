"""Request bodies: their limit, their strict reading, and what each may hold."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Annotated, Any

from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from wf.errors import RefusedError
from wf.language.values import parse_json

BODY_LIMIT = 5 << 20
MOST_DRAINED = 64 << 20
"""A client that is still sending when the connection closes sees a reset instead of the refusal."""


class _CheckedRequest(Request):
    """Read before FastAPI looks at it, which would turn every cause into the same error."""

    _content, _value = b"", None

    async def check(self) -> None:
        self._content = await self._within_limit()
        if not self._content:
            return
        if self.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise RefusedError("not_json", "Send the body as JSON, with `Content-Type: application/json`.")
        try:
            self._value = parse_json(self._content.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise RefusedError("invalid_body", f"The body is not UTF-8: see byte {error.start}.") from error
        except ValueError as error:
            raise RefusedError("invalid_body", f"The body is not valid JSON: {error}.") from error
        if not isinstance(self._value, dict):
            raise RefusedError("invalid_body", "The body must be a JSON object.")

    async def _within_limit(self) -> bytes:
        too_large = RefusedError("body_too_large", f"The body is over the limit of {BODY_LIMIT >> 20} MiB.")
        declared = int(self.headers.get("content-length", 0))
        if declared > (BODY_LIMIT if "expect" in self.headers else MOST_DRAINED):
            raise too_large
        chunks, size = [], 0
        async for chunk in self.stream():
            size += len(chunk)
            if size <= BODY_LIMIT:
                chunks.append(chunk)
            elif size > MOST_DRAINED:
                break
        if size > BODY_LIMIT:
            raise too_large
        return b"".join(chunks)

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._value


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            if request.method == "POST":
                request = _CheckedRequest(request.scope, request.receive)
                try:
                    await request.check()
                except ClientDisconnect:
                    raise RefusedError("invalid_body", "The body was cut short.") from None
            return await handle(request)

        return checked


def invalid_request(problems: Sequence[Mapping[str, Any]]) -> RefusedError:
    """Pydantic's findings in a sentence each, without the values, which may be huge."""
    sentences = []
    for problem in problems[:10]:
        place, *keys = problem["loc"]
        name = f"`{'.'.join(map(str, keys))[:100]}` in the {place}" if keys else f"The {place}"
        known = {"extra_forbidden": " is not a key of this request", "missing": " is required"}
        sentences.append(f"{name}{known.get(problem['type'], ': ' + problem['msg'].removeprefix('Value error, '))}.")
    return RefusedError("invalid_body" if problems[0]["loc"][0] == "body" else "bad_usage", " ".join(sentences))


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("It holds a NUL, which no command can be given")
    return text


Text = Annotated[str, AfterValidator(_without_nul)]


class _Body(BaseModel):
    # A misspelt `occurrence` must not turn into an answer to whatever question is open.
    model_config = ConfigDict(extra="forbid", strict=True)


class Start(_Body):
    message: Text = Field(default="", description="Becomes `$ARGUMENTS`.")
    inputs: dict[str, Any] = Field(default={}, description="Strings are converted to their inputs' declared types.")
    provider: Text | None = Field(default=None, description="Replaces the workflow's default.")
    model: Text | None = Field(default=None, description="Replaces the workflow's default.")
    worktree: bool | None = Field(default=None, description="Run in a new git worktree, or in the server's directory.")
    base: Text | None = Field(default=None, description="The base branch, from which a worktree is cut.")
    max_parallel: int | None = Field(default=None, ge=1, description="Agents and commands at work at once.")
    approve: list[Text] = Field(default=[], description="The gates to approve in advance.")
    remote: bool = Field(default=False, description="Have the cluster's workers run it.")
    conversation: Text | None = Field(
        default=None,
        alias="conversationId",
        description="Runs with the same one share their `persist_session` sessions.",
    )


class _GoingOn(_Body):
    keep: bool = Field(default=False, description="Keep all results, although the work was edited by hand.")


class ToPause(_GoingOn):
    node: str | None = Field(default=None, description="Which node is meant, if several are waiting.")
    occurrence: str | None = Field(default=None, description="Which pause is meant, as the run's `pending` names it.")


class Approval(ToPause):
    comment: Text = ""


class Rejection(ToPause):
    reason: Text = ""


class Answer(ToPause):
    choose: list[str] | str = Field(default=[], description="An option's id, or for a `multi_select` several.")
    text: Text = ""


class Signal(ToPause):
    event: str
    payload: Any = Field(default=None, description="Any JSON value.")


class _NewTerms(_Body):
    reload: bool = Field(default=False, description="Take the edited workflow, and run again what the edit changed.")
    provider: Text | None = Field(default=None, description="Replaces the default, for the nodes that run from now on.")
    model: Text | None = Field(default=None, description="Replaces the default, for the nodes that run from now on.")


class Resume(_NewTerms, _GoingOn):
    from_node: Text | None = Field(default=None, alias="from", description="Run this node and its descendants again.")
    rewind: bool = Field(default=False, description="First put the files back as they were before those nodes.")
    dry_run: bool = Field(default=False, description="Only say what would run, and why.")


class Fork(_NewTerms):
    from_node: Text = Field(
        alias="from", description="The new run starts from the files as they were before this node."
    )
    inputs: dict[str, Any] = Field(default={}, description="They replace the first run's.")


class Pause(_Body):
    now: bool = Field(default=False, description="End the commands and tool calls in flight.")


class Steer(_Body):
    text: Text
    node: Text | None = Field(default=None, description="Which agent is meant, if several are at work.")


class Cancel(_Body):
    reason: Text = "Cancelled over HTTP."
