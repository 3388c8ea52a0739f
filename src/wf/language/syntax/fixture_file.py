"""The shape of the reserved keys of a `*.stubs.yaml` file. Its other keys are stubs."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from wf.language.syntax.fields import Words, either

Names: TypeAlias = Annotated[Words | list[Words], either("a node's id, or a list of ids")]
Fragments: TypeAlias = Annotated[Words | list[Words], either("text in quotes, or a list of such texts")]

Expectations = TypedDict(
    "Expectations",
    {
        "workflow": Words,
        "message": str,
        "inputs": dict[str, Any],
        "expect": Literal["completed", "failed", "paused", "cancelled"],
        "outcome": Words,
        "fail-node": Names,
        "reached": Names,
        "not-reached": Names,
        "resolved-text-contains": dict[str, Fragments],
        "result-contains": Fragments,
    },
    total=False,
)
FixtureFile = TypedDict("FixtureFile", {"fixture": Expectations, "exec-code": bool}, total=False)

# Keys with hyphens need this form, which cannot name `Keys` as a base.
for _model in (Expectations, FixtureFile):
    with_config(ConfigDict(strict=True, extra="forbid"))(_model)
