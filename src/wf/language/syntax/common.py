"""Keys that several kinds of node share."""

from typing import Annotated, Any, Literal, Required

from wf.language.syntax.fields import Count, Delay, Environment, InputName, Keys, TemplateStyle, Words, doc, either
from wf.language.syntax.sandbox import SandboxSetting, Secrets


class Retry(Keys, total=False):
    """When and how often a failed attempt is tried again."""

    max_attempts: Required[Annotated[int, doc("How many retries may follow the first attempt.", ge=1, le=5)]]
    delay_ms: Annotated[
        Delay, doc("The wait before the first retry, doubled each time: 1s to 60s, or from 0 on loops.", default=3000)
    ]
    on_error: Annotated[
        Literal["transient", "all"],
        doc("`all` also retries non-zero exits and unknown errors. Loops take only `transient`.", default="transient"),
    ]


class FanOut(Keys, total=False):
    """Runs a node once for each item of a list. The output is a JSON array in item order."""

    items: Required[
        Annotated[
            str | list[Any], either("a list, or text"), doc("A list, or a template that renders to a JSON array.")
        ]
    ]
    as_: Annotated[
        InputName,
        doc("The input that holds the item. Required on `include`; `item` on agent and exec nodes.", alias="as"),
    ]
    max_parallel: Annotated[
        Count | Literal["all"],
        either("a whole number from 1, or `all`"),
        doc("How many items may be unfinished at once. `all` is for `workflow` nodes only.", default=5),
    ]
    join: Annotated[
        Literal["all_done", "all_success"],
        doc("`all_done`, the archon dialect's default, completes the node even if items fail.", default="all_success"),
    ]


class NodeKeys(Keys, total=False):
    id: Required[Annotated[Words, doc("The node's name, unique in its file.")]]
    description: Annotated[str, doc("Shown in progress and graphs. In the wf dialect an agent is told it too.")]
    depends_on: Annotated[list[str], doc("The nodes that must settle first.")]
    when: Annotated[str, doc("Skips the node unless true, as in `$check.output.kind == 'bug' && $INPUTS.n > 2`.")]
    trigger_rule: Annotated[
        Literal["all_success", "one_success", "none_failed_min_one_success", "all_done"],
        doc("Which states of its dependencies let the node run.", default="all_success"),
    ]
    allow_failure: Annotated[bool, doc("A failure is recorded, but does not fail the run.", default=False)]
    template: Annotated[TemplateStyle, doc("How this node's prompts and messages render. Never applies to code.")]


class OutputKeys(NodeKeys, total=False):
    output_type: Annotated[Words, doc("Also saves the output among the run's artifacts, under this type.")]


class RerunKeys(OutputKeys, total=False):
    always_run: Annotated[bool, doc("Runs again on resume, even if it had completed.", default=False)]


class SandboxKeys(Keys, total=False):
    sandbox: Annotated[
        SandboxSetting,
        doc("`true`, `false` or settings. Agents follow the workflow; a step or an `until_bash` needs its own."),
    ]
    secrets: Annotated[Secrets, doc("The secret variables that it gets, besides those of the workflow's list.")]


class WorkKeys(RerunKeys, SandboxKeys, total=False):
    retry: Annotated[Retry, doc("Retries. By default an agent or a loop's turn gets two, and an exec node none.")]
    output_format: Annotated[dict[str, Any], doc("A JSON Schema that the output must match.")]
    produces: Annotated[list[Words], doc("Globs that must each match a non-empty file written during the run.")]
    env: Annotated[Environment, doc("Extra environment variables. The values are templates.")]


class BindingKeys(Keys, total=False):
    with_: Annotated[
        dict[InputName, Any],
        doc("Inputs, read as `$INPUTS.name`: literals, templates or `{from: $node.output, if_skipped}`.", alias="with"),
    ]
    fan_out: Annotated[FanOut, doc("Runs the node once for each item of a list.")]


class StepKeys(WorkKeys, BindingKeys, total=False):
    mutates_checkout: Annotated[bool, doc("`false` fails the node if it changes the checkout.", default=True)]
