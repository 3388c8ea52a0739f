"""Each command's usage and options, from click's own definitions."""

import inspect
import re

import click

from wf.cli.app import SECTIONS, app

from .markdown import GenerationError, code, table

_BARE_CODE = re.compile(r"`[^`]*`|(--[a-z][a-z-]*|\$[A-Z_]+|\bWF_[A-Z_]+)")


def command_tables() -> str:
    root = click.Context(app, info_name="wf")
    parts = []
    for title, commands in SECTIONS.items():
        parts += [f"## {title}", *(_command(root, name) for name in commands)]
    return "\n\n".join(parts)


def _command(root: click.Context, name: str) -> str:
    command = app.get_command(root, name)
    if command is None or not command.help:
        raise GenerationError(f"`wf {name}` has no help")
    context = click.Context(command, root, name)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)]).replace(" [OPTIONS]", "")
    records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
    rows = [(code(flags), _marked_up(text)) for flags, text in filter(None, records)]
    parts = [f"### wf {name}", code(usage), _marked_up(inspect.cleandoc(command.help))]
    return "\n\n".join([*parts, table(("Option", "Meaning"), rows, padded=False)] if rows else parts)


def _marked_up(text: str) -> str:
    """Help is plain text, and Markdown would read a bare `$NAME` as the start of a formula."""
    return _BARE_CODE.sub(lambda match: code(match[1]) if match[1] else match[0], text)
