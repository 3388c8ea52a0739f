"""What `output`, `artifacts`, `report`, `list` and `doctor` print with `--json`. This module loads pydantic."""

from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from wf.records.parts.scalars import Timestamp, doc


class OutputDocument(TypedDict):
    """What `output` prints."""

    output: Annotated[str, doc("The whole text.")]
    structured_output: NotRequired[Annotated[Any, doc("The value, if the node has a structured one.")]]


class ArtifactFile(TypedDict):
    path: Annotated[str, doc("Relative to `root`.")]
    size: Annotated[int, doc("In bytes.")]
    modifiedAt: Annotated[Timestamp, doc("When it was last written on this machine.")]


class ArtifactsDocument(TypedDict):
    """What `artifacts` prints."""

    root: Annotated[str, doc("The run's artifacts folder.")]
    files: list[ArtifactFile]


class ReportDocument(TypedDict):
    """What `report` prints when the node took the report."""

    ok: Literal[True]


class ListedWorkflow(TypedDict):
    name: Annotated[str, doc("What `wf run` takes.")]
    path: Annotated[str, doc("Its file.")]
    scope: Literal["project", "home", "bundled"]
    description: str | None
    error: Annotated[str | None, doc("Why the file cannot be read. Only `validate` finds every mistake.")]


class ListDocument(TypedDict):
    """What `list` prints."""

    workflows: list[ListedWorkflow]


class DoctorCheck(TypedDict):
    group: Annotated[str, doc("Such as `provider`, `runtime` or `store`.")]
    name: str
    ready: bool
    detail: Annotated[str, doc("What was found, for people.")]
    fix: Annotated[str | None, doc("The command that makes it ready.")]
    required: Annotated[bool, doc("No workflow can run without it.")]


class DoctorDocument(TypedDict):
    """What `doctor` prints."""

    ok: Annotated[bool, doc("Every required check is ready.")]
    checks: list[DoctorCheck]
