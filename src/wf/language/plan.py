"""The compiled workflow: what the engine runs.

A plan is checked and immutable. Includes are already expanded, references parsed and renamed, command files read and
durations turned into milliseconds. The types are named tuples because they cost a fifth of a dataclass to define, and
every command pays for that at start-up.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeAlias

from wf.language.config_types import Config

Json: TypeAlias = Any
FieldPaths: TypeAlias = tuple[tuple[str, ...], ...]
TriggerRule: TypeAlias = Literal["all_success", "one_success", "none_failed_min_one_success", "all_done"]
NOTHING: Mapping[str, Any] = MappingProxyType({})
FAN_OUT_MARKER = "__wf_fan_out__"


class OutputRef(NamedTuple):
    """`$node.output.a.b`, or with `previous`, `$LOOP_PREV.node.output.a.b`."""

    node: str
    fields: tuple[str, ...] = ()
    previous: bool = False


class ExecutionRef(NamedTuple):
    """`$node.execution.status` and its kin. For an include, a failure of any node in `block` is its failure."""

    node: str
    fact: Literal["status", "exitCode", "error", "checkoutStart"]
    previous: bool = False
    block: tuple[str, ...] = ()


class InputRef(NamedTuple):
    """`$INPUTS.name`."""

    name: str


class VariableRef(NamedTuple):
    """`$ARTIFACTS_DIR`, `$ARGUMENTS` and the other engine variables, named without the `$`."""

    name: str


Ref: TypeAlias = OutputRef | ExecutionRef | InputRef | VariableRef


class Template(NamedTuple):
    """Text with references. A template whose only part is a reference passes that value with its type."""

    parts: tuple[str | Ref, ...]


class JinjaTemplate(NamedTuple):
    """Text under `template: jinja`. `nodes` maps each id that it may name to that node in the plan."""

    source: str
    nodes: Mapping[str, ExecutionRef]
    inputs: tuple[str, ...] | None = None
    """The inputs that it reads, or None if it may read any."""


Text: TypeAlias = Template | JinjaTemplate


class Constant(NamedTuple):
    """A `with` value or an input default that is passed as it stands."""

    value: Json


class Directive(NamedTuple):
    """`{from: $node.output, if_skipped: ...}`."""

    source: OutputRef
    if_skipped: Constant | None = None


Binding: TypeAlias = Constant | Template | Directive
Frame: TypeAlias = Mapping[str, Binding]
"""Inputs bound by one include or one `with`. Its values are evaluated against the frames before it."""


class Comparison(NamedTuple):
    """One atom of a `when`. `right` is a literal's text, or a template for an included file's `$INPUTS.x`."""

    left: Ref
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    right: str | Template


class Condition(NamedTuple):
    """A `when`: true if every comparison of some clause holds. No clauses at all means it did not parse."""

    written: str
    clauses: tuple[tuple[Comparison, ...], ...]
    dialect: Literal["wf", "archon"] = "wf"


class Slot(NamedTuple):
    """One value that a piece of code reads from a file. `numeric` marks a use in shell arithmetic."""

    ref: Ref
    numeric: bool = False
    written: str = ""
    """The reference as the code spells it, which an include's renaming leaves alone."""


class Code(NamedTuple):
    """Bash or an inline script. `text` is `written` with each reference replaced by a read of its slot."""

    language: Literal["bash", "python", "typescript"]
    written: str
    text: str
    slots: tuple[Slot, ...] = ()


class ScriptFile(NamedTuple):
    """A named script. `path` is relative to the frozen source's folder."""

    name: str
    path: str


class Schema(NamedTuple):
    """An `output_format`. `paths` are the field paths that it declares, or None if it declares no properties."""

    document: Mapping[str, Json]
    paths: FieldPaths | None


class ModelChoice(NamedTuple):
    """What an agent runs on, as written. `wf.language.models.resolve_model` turns it into a `ModelBinding`."""

    provider: str | InputRef | None = None
    model: str | tuple[str, ...] | InputRef | None = None
    effort: str | None = None
    workflow_provider: str | InputRef | None = None
    workflow_model: str | tuple[str, ...] | InputRef | None = None
    workflow_effort: str | None = None


class ModelBinding(NamedTuple):
    provider: str
    model: str | None
    tier: str | None
    effort: str | None


class McpConfig(NamedTuple):
    """A JSON file of MCP servers; a relative `path` is looked up in the checkout, then the project."""

    path: str
    optional: bool = False
    secrets: tuple[str, ...] = ()
    """The variables that it named when the run was frozen. An edit since then gets a confined node no other secret."""


class AgentSettings(NamedTuple):
    """How to call a provider: shared by agent nodes, loops and a gate's rework prompt."""

    model: ModelChoice = ModelChoice()
    allowed_tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    idle_timeout_ms: float = 30 * 60_000
    max_turns: int | None = None
    system_prompt: Text | None = None
    mcp: McpConfig | None = None
    options: Mapping[str, Json] = NOTHING
    """Provider options under their YAML names (`hooks`, `skills`, ...). In `agents`, texts are `Template`s."""
    fallback: tuple[ModelChoice, ...] = ()


class Agent(NamedTuple):
    prompt: Text
    command: str | None
    settings: AgentSettings
    context: Literal["auto", "fresh", "shared"] = "auto"
    resume_from: str | None = None
    persist_session: bool = False


class Exec(NamedTuple):
    runtime: Literal["sh", "bun", "uv"]
    commands: tuple[Code | ScriptFile, ...]
    is_list: bool = False
    deps: tuple[str, ...] = ()
    skip_on_timeout: bool = False
    in_tmux: bool = False
    cleanup: Code | None = None


Sandbox: TypeAlias = Mapping[str, Mapping[str, tuple[str, ...]]]
"""The lists under `filesystem` and `network`, by their YAML names. An empty mapping confines with the defaults."""


class LoopControl(NamedTuple):
    max_iterations: int
    until: str | None = None
    until_bash: Code | None = None
    until_field: str | None = None
    check_timeout_ms: float | None = None
    fresh_context: bool = False
    gate_message: Text | None = None
    """Set exactly when the loop is interactive."""
    signal_completes: bool = False
    sandbox: Sandbox | None = None
    """What confines `until_bash`."""


class Loop(NamedTuple):
    prompt: Text
    command: str | None
    settings: AgentSettings
    control: LoopControl


class LoopGroup(NamedTuple):
    body: Graph
    control: LoopControl


class Option(NamedTuple):
    id: str
    label: str | None = None


class Gate(NamedTuple):
    message: Text
    capture_response: bool = False
    decisions: tuple[Option, ...] = ()
    rework: Node | None = None
    """The `on_reject` prompt, as an agent node with the id `<gate id>:on_reject`."""
    max_rejections: int = 3


class Halt(NamedTuple):
    reason: Text


class TimeWait(NamedTuple):
    """Exactly one of `duration_ms` and `until` is set. With `event`, `duration_ms` is the deadline."""

    duration_ms: float | None = None
    until: Template | None = None
    event: Template | None = None


class PollingWait(NamedTuple):
    """A `wait` for a command to exit 0."""

    until_bash: Code
    every_ms: float
    deadline_ms: float


class Question(NamedTuple):
    """A `wait` for attention."""

    message: Text
    form: Literal["message", "approval", "select", "multi_select"] = "message"
    options: tuple[Option, ...] | OutputRef = ()
    labels: Mapping[str, Template] = NOTHING


class FanOut(NamedTuple):
    items: Template
    item_name: str | None = None
    max_parallel: int | None = 5
    """None stands for `all`."""
    join: Literal["all_done", "all_success"] = "all_success"


class Child(NamedTuple):
    """A `workflow` node. `origin` is the file that names the target, which decides where it is looked up."""

    target: str
    origin: str
    message: Template | None = None
    inputs: Frame = NOTHING
    own_worktree: bool = False
    fan_out: FanOut | None = None


class Composed(NamedTuple):
    """A fan-out over an included file, or over one agent or exec node. `inputs` holds `with` and the defaults."""

    block: Graph
    inputs: Frame
    fan_out: FanOut


class Instance(NamedTuple):
    """One item of a `Composed` node. The engine makes these at run time, so no plan holds one."""

    block: Graph
    ordinal: int


Action: TypeAlias = (
    Agent | Exec | Loop | LoopGroup | Gate | Halt | TimeWait | PollingWait | Question | Child | Composed | Instance
)


class Retry(NamedTuple):
    retries: int
    delay_ms: float = 3000
    on_any_error: bool = False


class IncludeGate(NamedTuple):
    """The dependencies and `when` of an enclosing include, which hold for every node of its block."""

    depends_on: tuple[str, ...]
    trigger_rule: TriggerRule
    when: Condition | None
    frames: tuple[Frame, ...]


class Node(NamedTuple):
    """One node. `timeout_ms` bounds an attempt, or each command of a list."""

    id: str
    action: Action
    depends_on: tuple[str, ...] = ()
    trigger_rule: TriggerRule = "all_success"
    when: Condition | None = None
    description: str | None = None
    frames: tuple[Frame, ...] = ()
    """The includes between the node's graph and the node, outermost first; then an agent's or exec's own `with`."""
    include_gates: tuple[IncludeGate, ...] = ()
    opens_block: bool = False
    """True for an included block's entry nodes, where session threading starts afresh."""
    env: Mapping[str, Template] = NOTHING
    """The `env` of the file that wrote the node, overlaid with the node's own."""
    schema: Schema | None = None
    retry: Retry | None = None
    """As written; None leaves the kind's default."""
    timeout_ms: float | None = None
    output_type: str | None = None
    produces: tuple[Template, ...] = ()
    always_run: bool = False
    allow_failure: bool = False
    read_only: bool = False
    """`mutates_checkout: false`."""
    dialect: Literal["wf", "archon"] = "wf"
    """Of the file that wrote the node, which an include can make differ from the plan's."""
    secrets: tuple[str, ...] = ()
    """The secret variables that it, a group around it or its file lists."""
    sandbox: Sandbox | None = None
    """What confines its agent or its commands. None leaves them unconfined."""


class Graph(NamedTuple):
    """Nodes in file order, with their topological layers.

    A reference names a node of this graph or, failing that, of the nearest enclosing one that has the id.
    """

    nodes: Mapping[str, Node]
    layers: tuple[tuple[str, ...], ...]
    sinks: tuple[str, ...]
    returns: str | None = None


class InputSpec(NamedTuple):
    required: bool = False
    default: Constant | None = None
    description: str | None = None
    type: str | tuple[str, ...] | None = None
    enum: tuple[Json, ...] | None = None


class Budget(NamedTuple):
    max_work_units: int | None = None
    max_spend_usd: float | None = None
    max_tokens: int | None = None
    max_duration_ms: float | None = None


class Resource(NamedTuple):
    name: str
    capacity: int


class Plan(NamedTuple):
    name: str
    description: str | None
    file: str
    dialect: Literal["wf", "archon"]
    graph: Graph
    config: Config
    model: ModelChoice
    """The workflow's own defaults, for display."""
    inputs: Mapping[str, InputSpec] = NOTHING
    scheduling: Literal["ready", "layers"] = "ready"
    max_parallel: int | None = None
    worktree: bool | None = None
    """`worktree.enabled` as written; None leaves the dialect's default."""
    worktree_setup: str | None = None
    mutates_checkout: bool = True
    budget: Budget | None = None
    outcome_field: str | None = None
    needs_evidence: bool = False
    deprecation: str | None = None
    warnings: tuple[str, ...] = ()
    resource: Resource | None = None
    notify: tuple[Mapping[str, Json], ...] = ()
    """As written: the config's, then the workflow's."""
    triggers: Mapping[str, Json] = NOTHING
    """Its `on`, as written."""
