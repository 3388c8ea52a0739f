"""The top level of a workflow file."""

from typing import Annotated, Any, Literal, Required

from pydantic import Field

from wf.language.syntax.fields import (
    Count,
    Duration,
    Effort,
    Environment,
    Fallback,
    InputName,
    Keys,
    Model,
    TemplateStyle,
    Thinking,
    Words,
    doc,
    either,
)
from wf.language.syntax.sandbox import SandboxSetting, Secrets
from wf.language.syntax.unattended import Notify, ResourceSetting, Triggers

JsonType = Literal["string", "number", "integer", "boolean", "array", "object", "null"]


class Input(Keys, total=False):
    """A value that the workflow takes, read as `$INPUTS.name`."""

    required: Annotated[bool, doc("Refuses a run that does not give it.", default=False)]
    default: Annotated[Any, doc("The value when none is given.")]
    description: Annotated[str, doc("What it is for.")]
    type: Annotated[
        JsonType | Annotated[list[JsonType], Field(min_length=1)],
        either("`string`, `number`, `integer`, `boolean`, `array`, `object` or `null`, or a list of those"),
        doc("Its JSON type. Text from the command line is converted to it."),
    ]
    enum: Annotated[list[Any], doc("The only values allowed.", min_length=1)]


class Budget(Keys, total=False):
    """Ceilings for a run and its children, checked before each attempt and loop turn."""

    max_work_units: Annotated[Count, doc("Agent and exec attempts, retries included.")]
    max_spend_usd: Annotated[float, doc("Dollars: reported costs, and the list price of other calls.", gt=0)]
    max_tokens: Annotated[Count, doc("Input plus output tokens.")]
    max_duration: Annotated[Duration, doc("Running time.")]


class Worktree(Keys, total=False):
    """Whether a run gets a git worktree of its own."""

    enabled: Annotated[bool, doc("By default true in the archon dialect, and false in the wf dialect.")]
    setup: Annotated[Words, doc("Bash that runs once in a new worktree, before the first node.")]


class Container(Keys, total=False):
    """Archon's container settings. The sandbox takes the container's place."""

    enabled: Annotated[bool, doc("Confines every agent and step of the run, and of the runs that it calls.")]
    write_back: Annotated[Literal["approve", "auto"], doc("Has no effect: nodes write to the checkout itself.")]


class Returns(Keys, total=False):
    """The result, as newer Archon releases name it."""

    node: Required[Annotated[Words, doc("The node whose output is the result.")]]
    outcome: Annotated[Words, doc("A required boolean of it, as for `outcome_field`, or an `enum` of names.")]


class EvidencePolicy(Keys):
    """Proof that a run must leave behind."""

    required: Annotated[bool, doc("Fails a run that ends without `$ARTIFACTS_DIR/evidence.json`.")]


class Deprecation(Keys):
    """Marks a workflow as on its way out."""

    message: Annotated[Words, doc("Shown at the start of each run.")]


class WorkflowBasics(Keys, total=False):
    name: Annotated[Words, doc("What `wf run`, `include` and `workflow` call it. By default, the file's stem.")]
    description: Annotated[str, doc("What it does, shown by `wf list`.")]
    nodes: Required[Annotated[list[Any], doc("The steps.", min_length=1)]]


class Workflow(WorkflowBasics, total=False):
    """A graph of shell, script and agent steps."""

    dialect: Annotated[
        Literal["wf", "archon"], doc("Picks a set of defaults: `archon` for a file under `.archon/`, else `wf`.")
    ]
    scheduling: Annotated[
        Literal["ready", "layers"],
        doc("`ready` (wf dialect) starts a node once its dependencies settle; `layers` (archon) waits for the layer."),
    ]
    max_parallel: Annotated[Count, doc("Agent and exec attempts in flight, local child runs included.", default=16)]
    inputs: Annotated[dict[InputName, Input | None], doc("The values that it takes. If none are declared, any pass.")]
    returns: Annotated[
        Words | Returns,
        either("a node's id, or a mapping with `node` and `outcome`"),
        doc("The node whose output is the result. By default, the first sink with output."),
    ]
    outcome_field: Annotated[Words, doc("A required boolean of the `returns` node that says whether it succeeded.")]
    env: Annotated[Environment, doc("Extra environment variables for this file's nodes. The values are templates.")]
    template: Annotated[TemplateStyle, doc("How prompts and messages render.", default="references")]
    provider: Annotated[Words, doc("The default agent back end, or one whole `$INPUTS.name`.")]
    model: Annotated[Model, doc("The default model: a tier, an `@alias`, an id, a list, or one whole `$INPUTS.name`.")]
    effort: Annotated[Effort, doc("The default reasoning effort.")]
    fallback: Fallback
    modelReasoningEffort: Annotated[Effort, doc("An older spelling of `effort`.")]
    thinking: Annotated[Thinking, doc("The default extended thinking setting.")]
    fallbackModel: Annotated[Words, doc("The default model to use when the first is unavailable.")]
    betas: Annotated[list[Words], doc("The default beta features.", min_length=1)]
    sandbox: Annotated[
        SandboxSetting, doc("Confines this file's agents: `true`, `false` or settings. By default, in the wf dialect.")
    ]
    secrets: Annotated[Secrets, doc("The secret variables that this file's nodes get.")]
    webSearchMode: Annotated[Literal["disabled", "cached", "live"], doc("Web search, for Codex.", default="disabled")]
    persist_sessions: Annotated[bool, doc("The default for each agent's `persist_session`.", default=False)]
    on: Annotated[Triggers, doc("What starts it under `wf serve --triggers`.")]
    notify: Notify
    resource: ResourceSetting
    budget: Annotated[Budget, doc("Ceilings on work, spend, tokens and time.")]
    worktree: Annotated[Worktree, doc("The checkout to run in.")]
    mutates_checkout: Annotated[bool, doc("`false` lets other runs share the checkout.", default=True)]
    evidence_policy: Annotated[EvidencePolicy, doc("Makes a run prove its work.")]
    tags: Annotated[list[str], doc("Labels.")]
    deprecated: Annotated[Deprecation, doc("A notice for whoever still runs it.")]
    container: Annotated[Container, doc("Archon's way to confine a whole run.")]
    interactive: Annotated[bool, doc("Accepted for Archon's sake; has no effect.")]
    requires: Annotated[list[Literal["github"]], doc("Accepted for Archon's sake; has no effect.")]
