"""Writes data as YAML that is pleasant to read and that reads back exactly."""

from __future__ import annotations

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

_NEVER_FOLD = 2**31


class _Representer(SafeRepresenter):
    def represent_text(self, text: str) -> Any:
        if not text.replace("\n", "").isprintable():
            style = '"'  # The only style with escapes.
        elif "\n" in text:
            # ruamel.yaml gives a block that starts with white space an indentation hint that can be wrong.
            style = '"' if text[0].isspace() else "|"
        else:
            style = None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Representer.add_representer(str, _Representer.represent_text)


def yaml_text(value: object) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.default_flow_style, yaml.width = False, _NEVER_FOLD
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, out)
    return out.getvalue()
