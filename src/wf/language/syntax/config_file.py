"""The shape of `config.yaml`."""

from typing import Annotated, Any, Literal, Required

from wf.language.syntax.fields import Count, Duration, Effort, Environment, Keys, Thinking, Words, doc
from wf.language.syntax.sandbox import SandboxSetting
from wf.language.syntax.unattended import Concurrency, Console, Notify


class Preset(Keys, total=False):
    """What a tier or an alias stands for."""

    provider: Required[Annotated[Words, doc("The agent back end.")]]
    model: Required[Annotated[Words, doc("The model.")]]
    effort: Annotated[Effort, doc("The reasoning effort, unless the node or workflow sets one.")]
    thinking: Annotated[Thinking, doc("Accepted for Archon's sake; set `thinking` in the workflow instead.")]


class Price(Keys, total=False):
    """What a model costs, in dollars for a million tokens."""

    input: Required[Annotated[float, doc("Tokens sent.", ge=0, le=1_000_000)]]
    output: Required[Annotated[float, doc("Tokens generated.", ge=0, le=1_000_000)]]
    cache_read: Annotated[float, doc("Tokens read from the prompt cache. By default as `input`.", ge=0, le=1_000_000)]
    cache_write: Annotated[float, doc("Tokens written to it. By default as `input`.", ge=0, le=1_000_000)]


class WorktreeConfig(Keys, total=False):
    """How worktrees are made."""

    baseBranch: Annotated[Words, doc("The branch that `$BASE_BRANCH` names.")]
    remote: Annotated[Words, doc("The git remote. By default `origin`, or the only one.")]
    copyFiles: Annotated[list[Words], doc("Ignored paths to copy into each new worktree.")]
    initSubmodules: Annotated[bool, doc("Checks out submodules in each new worktree.", default=True)]
    path: Annotated[Words, doc("A folder inside the repository to keep worktrees in.")]
    setup: Annotated[Words, doc("Bash that runs once in each new worktree, before the first node.")]


class ContainerConfig(Keys, total=False):
    """Archon's container settings. The sandbox takes the container's place."""

    enabled: Annotated[bool, doc("Confines every agent and step, whatever a workflow says.", default=False)]
    network: Annotated[Literal["bridge", "none"], doc("`none` closes the network, but for the model.")]
    image: Annotated[Words, doc("Has no effect.")]
    memoryMb: Annotated[Count, doc("Has no effect.")]
    pidsLimit: Annotated[Count, doc("Has no effect.")]


class DocsConfig(Keys, total=False):
    """Where the project keeps its documentation."""

    path: Annotated[Words, doc("What `$DOCS_DIR` stands for.", default="docs/")]


class CommandsConfig(Keys, total=False):
    """Where else commands are kept."""

    folder: Annotated[Words, doc("An extra folder of commands, relative to the project.")]


class DefaultsConfig(Keys, total=False):
    """Whether the files that ship with wf are found."""

    loadDefaultWorkflows: Annotated[bool, doc("`false` hides the bundled workflows.", default=True)]
    loadDefaultCommands: Annotated[bool, doc("`false` hides the bundled shared commands.", default=True)]


class WorkflowsConfig(Keys, total=False):
    """What an agent does when its subscription is spent."""

    autoResumeOnQuotaReset: Annotated[bool, doc("It waits for the reset. By default only in the wf dialect.")]
    quotaFallbackDelayMs: Annotated[
        Duration, doc("How long it waits if the provider names no time. By default it fails.")
    ]
    quotaMaxAttempts: Annotated[Count, doc("How often it waits: 5 times by default, and once in the archon dialect.")]
    quotaDeadlineMs: Annotated[Duration, doc("How long after its first wait began the last may end.", default="24h")]


class ConfigFile(Keys, total=False):
    """Settings for every workflow of a user or a project. The project's win."""

    assistant: Annotated[Words, doc("The default provider.")]
    defaultAssistant: Annotated[Words, doc("Another spelling of `assistant`.")]
    assistants: Annotated[
        dict[str, dict[str, Any] | None],
        doc("Settings by provider: `model`, `command` for an Agent Client Protocol program, and the provider's own."),
    ]
    tiers: Annotated[dict[Literal["small", "medium", "large"], Preset], doc("What each tier stands for.")]
    aliases: Annotated[dict[str, Preset], doc("What each `@name` stands for.")]
    prices: Annotated[dict[str, Price], doc("By model: what estimates go by, in place of the list price.")]
    env: Annotated[Environment, doc("Extra environment variables for agents and commands.")]
    sandbox: Annotated[SandboxSetting, doc("Confines agents, unless a workflow says: `true`, `false` or settings.")]
    container: Annotated[ContainerConfig, doc("Archon's way to confine a whole run.")]
    worktree: Annotated[WorktreeConfig, doc("Branches, remotes and set-up for worktrees.")]
    workflows: Annotated[WorkflowsConfig, doc("Waiting for a spent subscription.")]
    notify: Notify
    console: Annotated[Console, doc("Where the console is.")]
    concurrency: Annotated[Concurrency, doc("Caps providers and resources.")]
    docs: Annotated[DocsConfig, doc("Sets `$DOCS_DIR`.")]
    commands: Annotated[CommandsConfig, doc("Adds a folder of commands.")]
    defaults: Annotated[DefaultsConfig, doc("Hides bundled files.")]
