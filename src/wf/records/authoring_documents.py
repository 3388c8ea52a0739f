"""What `run --dry-run`, `test`, `graph` and `add` print with `--json`.

It loads pydantic, so import it under TYPE_CHECKING.
"""

from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from wf.records.parts.scalars import doc

Site = Annotated[str, doc("The node's id, after those of the groups and fan-outs around it, joined by dots.")]


class Call(TypedDict):
    """One thing that a node asked of the world outside."""

    kind: Annotated[str, doc("`prompt`, `code`, `until_bash`, `question`, `wait` or `workflow`.")]
    text: Annotated[str, doc("The prompt, code or message, with its references filled in.")]
    bindings: Annotated[dict[str, str], doc("The values of `with`, `env` and `systemPrompt`.")]


class Step(TypedDict):
    """One node, in one iteration of the groups around it and for one item of the fan-outs around it."""

    nodeId: str
    site: Site
    kind: str
    state: Annotated[str, doc("`stubbed`, `completed`, `skipped`, `failed`, `paused` or `cancelled`.")]
    iterations: Annotated[list[int], doc("From 1, outermost first.")]
    items: Annotated[list[int], doc("Positions from 0, outermost first.")]
    calls: list[Call]
    provider: NotRequired[str]
    model: NotRequired[Annotated[str | None, doc("Null leaves the choice to the provider.")]]
    output: NotRequired[str]
    reason: NotRequired[Annotated[str, doc("Why it failed or was skipped.")]]


class DryRunDocument(TypedDict):
    """What `run --dry-run` prints."""

    workflow: str
    outcome: Annotated[str, doc("The status that the run came to: `completed`, `failed`, `paused` or `cancelled`.")]
    authoredOutcome: Annotated[str | None, doc("What `outcome_field` gave: `succeeded`, `failed` or null.")]
    namedOutcome: Annotated[str | None, doc("What `returns.outcome` gave, if neither of those.")]
    error: str | None
    result: Annotated[str | None, doc("Null unless the run completed.")]
    trace: list[Step]
    missingStubs: Annotated[list[str], doc("The nodes that failed for want of a stub.")]
    toleratedMissingStubs: Annotated[list[str], doc("The `all_done` nodes whose stub was made up.")]
    unusedStubs: list[str]
    stubErrors: Annotated[list[str], doc("What is wrong with each stub that its node could not have produced.")]


class FixtureResult(TypedDict):
    """One fixture."""

    file: str
    workflow: Annotated[str | None, doc("Null if the fixture or its workflow could not be loaded.")]
    passed: bool
    problems: list[str]
    warnings: list[str]
    duration_ms: int


class FixturesDocument(TypedDict):
    """What `test` prints."""

    ok: bool
    fixtures: list[FixtureResult]


class GraphNode(TypedDict):
    """One node of a workflow, with its includes expanded."""

    id: str
    site: Site
    kind: Annotated[str, doc("The key that makes the node, such as `prompt`, `bash` or `loop_group`.")]
    wave: Annotated[int, doc("From 1. No node depends on another of its own wave, or of a later one.")]
    depends_on: list[str]
    description: str | None
    notes: Annotated[list[str], doc("For people: its condition, model, bound and so on.")]
    state: Annotated[str | None, doc("Its latest state in the run; null without a run.")]
    nodes: Annotated[list["GraphNode"], doc("The body of a loop group, or the block of a fan-out.")]


class GraphDocument(TypedDict):
    """What `graph` prints."""

    workflow: str
    run_id: str | None
    status: str | None
    nodes: list[GraphNode]


class Copy(TypedDict):
    """A folder that was added or updated, and what it brings."""

    folder: Annotated[str, doc("Where it lies in the project.")]
    url: str
    ref: Annotated[str, doc("The branch, tag or commit that it follows.")]
    path: Annotated[str, doc("Its folder in the repository; empty for the top.")]
    commit: str
    previous_commit: Annotated[str | None, doc("The commit before an update; null for a new copy.")]
    workflows: list[str]
    commands: list[str]
    steps: Annotated[list[str], doc("For people: what runs outside an agent's sandbox, or changes that sandbox.")]
    secrets: Annotated[list[str], doc("The secret variables that its files name.")]
    triggers: Annotated[list[str], doc("For people: what would start its workflows.")]
    hides: Annotated[list[str], doc("The user's and the bundled workflows whose names it takes.")]
    left_out: Annotated[list[str], doc("The files and folders that were not copied.")]
    changes: Annotated[dict[str, str], doc("By file: the diff of what an update changed.")]


class AddDocument(TypedDict):
    """What `add` prints."""

    copies: list[Copy]
