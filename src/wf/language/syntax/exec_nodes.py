"""Nodes that run a program."""

from typing import Annotated, Literal, Required

from pydantic import Field

from wf.language.syntax.common import StepKeys
from wf.language.syntax.fields import Duration, Words, doc, either


class ExecKeys(StepKeys, total=False):
    timeout: Annotated[Duration, doc("Ends the process tree after this long. In a list it applies to each command.")]
    on_timeout: Annotated[Literal["skip"], doc("Skips the node on a timeout, instead of failing it.")]
    cleanup: Annotated[
        Words, doc("Bash that runs when the run ends in any way, once the step has started. It has `$WF_RUN_STATUS`.")
    ]
    host: Annotated[Literal["tmux"], doc("Runs in a tmux window that `wf attach` opens.")]


class BashNode(ExecKeys, total=False):
    """Runs bash in the checkout. Its output is what it prints."""

    bash: Required[
        Annotated[
            str | bool | Annotated[list[Words | bool], Field(min_length=1)],
            either("a command, or a list of commands"),
            doc("A command, or a list that runs in order and stops at the first failure."),
        ]
    ]


class ScriptNode(ExecKeys, total=False):
    """Runs Python or TypeScript in the checkout. Its output is what it prints."""

    script: Required[Annotated[str, doc("Source code, or the name of a file in `scripts/` without its extension.")]]
    runtime: Annotated[
        Literal["bun", "uv"], doc("`uv` for Python, `bun` for TypeScript. A named script goes by its extension.")
    ]
    deps: Annotated[list[Words], doc("Python packages for `uv` to install.")]
