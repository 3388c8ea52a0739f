"""Every `wf ...` that the manual shows names a real command, with flags that it has."""

import re

import click
import pytest

from tests.docs.pages import PAGES, blocks, inline, name_of
from wf.cli.app import app

PLACEHOLDER = re.compile(r"[A-Z]+|\.\.\.")
# `wf` where a shell would take it for a command, and its arguments up to where that command ends.
CALL = re.compile(r"""(?m)(?:^|[$|;&(]|run:)\s*(?:\w+=\S*\s+)*wf +((?:"[^"\n]*"|'[^'\n]*'|[^\n#;&|)])+)""")
QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")


def calls(page):
    texts = [token.content for token in inline(page, "code_inline")]
    texts += [block.text.replace("\\\n", "") for block in blocks(page, "sh", "console", "yaml")]
    return [QUOTED.sub("TEXT", call) for text in texts for call in CALL.findall(text)]


def is_real(call):
    context, name = click.Context(app, help_option_names=["-h", "--help"]), call.split()[0]
    command = app if name.startswith("-") or PLACEHOLDER.fullmatch(name) else app.get_command(context, name)
    if command is None:
        return False
    known = {flag for param in command.get_params(context) for flag in (*param.opts, *param.secondary_opts)}
    return known.issuperset(FLAG.findall(call))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_flags_exist(page):
    assert [call for call in calls(page) if not is_real(call)] == []


def test_a_wrong_command_or_flag_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('`wf rnu`, `wf run x "--y" --json | jq -r .id`\n```sh\nid=$(A=1 wf get last --detach)\n```')
    assert [call for call in calls(page) if not is_real(call)] == ["rnu", "get last --detach"]
