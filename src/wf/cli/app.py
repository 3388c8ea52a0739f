"""The table of commands. `wf --help` reads only this, and a command loads only its own module."""

from __future__ import annotations

from importlib import import_module

import click

SECTIONS: dict[str, dict[str, tuple[str, str]]] = {
    "Run": {
        "run": ("running", "Start a workflow"),
        "resume": ("running", "Continue a failed, paused or abandoned run"),
        "fork": ("running", "Start a new run from a node of an earlier one"),
        "wait": ("supervising", "Block until a run ends or needs an answer"),
        "pause": ("supervising", "Stop a run until it is resumed"),
        "steer": ("supervising", "Give a message to a run's agent"),
        "cancel": ("supervising", "Stop a run for good"),
    },
    "Answer": {
        "approve": ("answering", "Pass a gate"),
        "reject": ("answering", "Turn a gate down"),
        "answer": ("answering", "Answer a question"),
        "signal": ("answering", "Deliver an event that a run waits for"),
        "wake": ("answering", "Continue every run whose timer is due"),
        "report": ("supervising", "End a running node with a result"),
    },
    "Read": {
        "get": ("reading", "Show what a run did"),
        "output": ("reading", "Print the whole output of a run or a node"),
        "runs": ("reading", "List runs"),
        "stats": ("stats", "Show what runs cost, and how often they work"),
        "status": ("reading", "Show what is running or waiting now"),
        "logs": ("reading", "Show, or follow, what a run said and printed"),
        "artifacts": ("reading", "List or print a run's files"),
    },
    "Write workflows": {
        "init": ("authoring", "Set up .wf/ in this project"),
        "add": ("adding", "Copy workflows or commands from a git repository"),
        "docs": ("manual", "Print the manual"),
        "list": ("checking", "List the workflows that can be run by name"),
        "validate": ("checking", "Check workflows for mistakes"),
        "graph": ("authoring", "Draw a workflow or a run"),
        "test": ("authoring", "Run a workflow's fixtures"),
        "schema": ("checking", "Print a JSON Schema"),
        "doctor": ("checking", "Check providers, runtimes and the store"),
    },
    "Worktrees": {
        "diff": ("workspaces", "Show a run's changes"),
        "merge": ("workspaces", "Merge a run's branch into the branch it came from"),
        "clean": ("workspaces", "Remove worktrees that hold no unlanded work"),
        "attach": ("workspaces", "Step into a node's tmux window"),
    },
    "Services": {
        "serve": ("serving", "Serve the console and the HTTP API"),
        "triggers": ("serving", "List schedules, webhooks and polls"),
        "worker": ("cluster", "Take runs from a cluster"),
    },
}
"""By section and name: the module that defines the command, and its summary."""
MODULES = {name: module for commands in SECTIONS.values() for name, (module, _) in commands.items()}


class ReaderGoneError(Exception):
    """A broken pipe, under a name that click does not turn into exit code 1, which means that a run failed."""


class App(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:
            raise ReaderGoneError from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        defined = vars(import_module(f"wf.cli.{MODULES[cmd_name]}")).values()
        return next(each for each in defined if isinstance(each, click.Command) and each.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            meant = (
                [f"run {args[0]}"] if args[0].endswith((".yaml", ".yml")) else get_close_matches(args[0], MODULES, 1)
            )
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean `wf {meant[0]}`?" if meant else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, (_, summary) in commands.items()])


@click.group(cls=App, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wf-runner", prog_name="wf", message="%(prog)s %(version)s")
def app() -> None:
    """Run workflows of AI agents, shell steps, loops, gates and fan-outs.

    RUN is a run id, a unique prefix of one, or `last`. TARGET is a YAML file or a workflow's name.
    `wf init` sets a project up, and `wf docs` prints the manual.
    """
