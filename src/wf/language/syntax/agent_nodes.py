"""Nodes that call an agent."""

from typing import Annotated, Any, Literal, Required

from wf.language.syntax.common import StepKeys, WorkKeys
from wf.language.syntax.fields import Count, Duration, Effort, Fallback, KebabId, Keys, Thinking, Words, doc, either
from wf.language.syntax.flow_nodes import LoopKeys, ModelKeys

HookEvent = Literal[
    "PreToolUse", "PostToolUse", "PostToolUseFailure", "Notification", "UserPromptSubmit", "SessionStart", "SessionEnd",
    "Stop", "SubagentStart", "SubagentStop", "PreCompact", "PermissionRequest", "Setup", "TeammateIdle",
    "TaskCompleted", "Elicitation", "ElicitationResult", "ConfigChange", "WorktreeCreate", "WorktreeRemove",
    "InstructionsLoaded",
]  # fmt: skip


class Hook(Keys, total=False):
    """A fixed answer to one of the provider's hook events."""

    matcher: Annotated[str, doc("A regular expression for the tools that it applies to.")]
    response: Required[Annotated[dict[str, Any], doc("What the hook returns.")]]
    timeout: Annotated[float, doc("Seconds that the provider waits for the hook.", gt=0)]


class Subagent(Keys, total=False):
    """An agent that the node's agent may hand work to."""

    description: Required[Annotated[Words, doc("When to use it. A template.")]]
    prompt: Required[Annotated[Words, doc("Its system prompt. A template.")]]
    model: Annotated[Words, doc("Its model.")]
    tools: Annotated[list[str], doc("The only tools that it may use.")]
    disallowedTools: Annotated[list[str], doc("Tools that it may not use.")]
    skills: Annotated[list[str], doc("Skills to load for it.")]
    maxTurns: Annotated[Count, doc("The most model turns that it may take.")]


class McpFile(Keys, total=False):
    """A file of MCP servers."""

    path: Required[Annotated[Words, doc("A JSON file, relative to the checkout.")]]
    optional: Annotated[bool, doc("Carries on if the file is missing or the provider has no MCP.", default=False)]


class ResumeContext(Keys):
    """Forks another node's session."""

    resume: Annotated[Words, doc("An upstream agent or loop node on the same provider.")]


class PiOptions(Keys, total=False):
    """Options for the `pi` provider."""

    enableExtensions: Annotated[bool, doc("Loads Pi's extensions.")]
    interactive: Annotated[bool, doc("Gives extensions a user interface context.")]
    extensionFlags: Annotated[dict[str, Any], doc("Flags for extensions.")]


class TurnKeys(ModelKeys, total=False):
    allowed_tools: Annotated[list[str], doc("The only tools that the agent may use. `[]` allows none.")]
    denied_tools: Annotated[list[str], doc("Tools that the agent may not use, even if allowed.")]
    idle_timeout: Annotated[Duration, doc("Fails an attempt after this much silence from the provider.", default="30m")]
    timeout: Annotated[Duration, doc("Bounds one attempt (wf dialect only), and a loop's `until_bash`.")]
    max_turns: Annotated[Count, doc("The most model turns in one attempt.")]
    fallback: Fallback
    pi: Annotated[PiOptions, doc("Extensions, on the `pi` provider.")]


class ProviderKeys(Keys, total=False):
    effort: Annotated[Effort, doc("How hard the model reasons. A level that the provider lacks becomes the nearest.")]
    thinking: Annotated[Thinking, doc("The provider's extended thinking setting.")]
    systemPrompt: Annotated[Words, doc("The system prompt. A template.")]
    fallbackModel: Annotated[Words, doc("The model to use when the first is unavailable.")]
    maxBudgetUsd: Annotated[float, doc("Fails the node once it has cost this many dollars.", gt=0)]
    betas: Annotated[list[Words], doc("Beta features to ask the provider for.", min_length=1)]
    settingSources: Annotated[
        list[Literal["project", "user"]],
        doc("Which settings and instructions to load. On `anthropic`, `project` is the AGENTS.md."),
    ]
    mcp: Annotated[
        Words | McpFile, either("a path, or {path, optional}"), doc("A JSON file of MCP servers for the agent.")
    ]
    skills: Annotated[list[Words], doc("Skills to load.")]
    plugins: Annotated[list[Words], doc("Plugins to load.")]
    agents: Annotated[dict[KebabId, Subagent], doc("Subagents, by id.", min_length=1)]
    hooks: Annotated[dict[HookEvent, list[Hook]], doc("Fixed answers to hook events, by event.")]


class AgentKeys(StepKeys, TurnKeys, ProviderKeys, total=False):
    context: Annotated[
        Literal["fresh", "shared"] | ResumeContext,
        either("`fresh`, `shared` or {resume: <node id>}"),
        doc("The session to start from. By default, that of the agent before it in a plain sequence."),
    ]
    persist_session: Annotated[bool, doc("Continues this node's session from an earlier run.", default=False)]


class PromptNode(AgentKeys, total=False):
    """Gives an agent a prompt. Its output is the agent's answer."""

    prompt: Required[Annotated[str, doc("What to ask. A template.")]]


class CommandNode(AgentKeys, total=False):
    """Gives an agent a prompt that is kept in a file."""

    command: Required[Annotated[str, doc("The name of a file in `commands/`, without `.md`.")]]


class Loop(LoopKeys, total=False):
    """What a loop asks, and when it ends."""

    prompt: Annotated[str, doc("What to ask in each iteration. A template.")]
    command: Annotated[str, doc("Instead of `prompt`, the name of a file in `commands/`.")]
    until_field: Annotated[Words, doc("Ends the loop when this required boolean of `output_format` is true.")]


class LoopNode(WorkKeys, TurnKeys, ProviderKeys, total=False):
    """Asks an agent again and again until a condition holds. Its output is the last answer."""

    loop: Required[Annotated[Loop, doc("The prompt and the conditions.")]]
