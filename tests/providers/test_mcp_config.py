import json

import pytest

from wf.errors import WfError
from wf.providers.mcp_config import read_mcp_servers


@pytest.mark.parametrize("wrapped", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_variables_expand_once_and_stay_text(tmp_path, wrapped, encoding):
    servers = {"café": {"command": "$TOOL", "args": ["${KEY}x", "${NONE:-other}", "$5"], "env": {"K": "$KEY"}}}
    path = tmp_path / "my mcp.json"
    path.write_text(json.dumps({"mcpServers": servers} if wrapped else servers, ensure_ascii=False), encoding)
    assert read_mcp_servers(path, {"TOOL": "run", "KEY": '"$TOOL\\1'}) == {
        "café": {"command": "run", "args": ['"$TOOL\\1x', "other", "$5"], "env": {"K": '"$TOOL\\1'}}
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON.*line 1"),
        ("[]", "must map server names"),
        ('{"a": {}}', "'a' with neither"),
        ('{"a": {"command": "x", "args": 3}}', "`args` is not a list"),
        ('{"a": {"command": "x", "env": {"PORT": 1}}}', "`env` is not a map of strings"),
        ('{"a": {"url": "$WHERE"}}', "WHERE, which is not set"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(WfError, match=cause) as caught:
        read_mcp_servers(tmp_path / "mcp.json", {})
    assert caught.value.code == "mcp_config_invalid"


def test_a_missing_file_has_its_own_code(tmp_path):
    with pytest.raises(WfError) as caught:
        read_mcp_servers(tmp_path / "mcp.json", {})
    assert caught.value.code == "mcp_config_missing"
