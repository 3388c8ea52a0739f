"""What `validate` says of a wrong `on`."""

import pytest

from wf.language.compiler import compile_text
from wf.language.places import find_places
from wf.providers.catalog import capabilities

REST = """
inputs: {n: {type: integer}, brain: {default: anthropic}}
nodes: [{id: a, prompt: Hello, provider: $INPUTS.brain}]
"""


def errors(folder, text):
    compiled = compile_text(text, "flow", find_places(str(folder)), capabilities)
    return [(each.line, each.message) for each in compiled.diagnostics if each.severity == "error"]


@pytest.mark.parametrize(
    ("trigger", "said"),
    [
        ('schedule: [{cron: "61 * * * *"}]', "bad minute"),
        ('schedule: [{cron: "@daily"}]', "five fields"),
        ('schedule: [{cron: "* * * * * *"}]', "five fields"),
        ('schedule: [{cron: "0 0 30 2 *"}]', "bad day"),
        ('schedule: [{cron: "0 2 * * *", timezone: Europe/Berln}]', "no time zone"),
        ('schedule: [{cron: "0 2 * * *", timezone: Europe}]', "no time zone"),
        ('schedule: [{cron: "0 2 * * *", inputs: {n: many}}]', "must be of type integer"),
        ("schedule: [{timezone: UTC}]", "cron"),
        ("webhook: {secret: $HOOK}", "name of a variable"),
        ("webhook: {secret: S, match: {label..name: x}}", "not a path"),
        ("webhook: {secret: S, match: {label: {name: x}}}", "single value"),
        ("webhook: {secret: S, inputs: {n: $.issue.number}}", "not a path"),
        ("webhook: {secret: S, inputs: {m: issue.number}}", "declares no input `m`"),
        ("webhook: {secret: S, inputs: {brain: issue.title}}", "picks a provider"),
        ("poll: {every: 5, bash: ls, key: id}", "a second or more"),
        ("poll: {every: soon, bash: ls, key: id}", "every"),
        ("poll: {every: 5m, bash: ls, key: 'items[0]'}", "not a path"),
    ],
)
def test_a_wrong_trigger_is_named_with_its_line(tmp_path, trigger, said):
    [(line, message)] = errors(tmp_path, f"on:\n  {trigger}{REST}")
    assert line == 2 and said in message


def test_a_trigger_must_give_every_required_input(tmp_path):
    text = "inputs: {n: {required: true}}\non:\n  webhook: {secret: S}\nnodes: [{id: a, bash: 'true'}]"
    assert errors(tmp_path, text) == [(3, "this trigger leaves out the required input `n`")]
