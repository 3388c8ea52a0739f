"""Makes up a node's output, such that the nodes which read it can go on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from wf.language.plan import Child, Composed, Graph, Json, Loop, LoopGroup, Node, OutputRef, Question
from wf.language.walk import all_nodes, parts_of

DEEPEST = 20
"""Where a schema that refers to itself is cut off."""
MOST_VALUES = 10_000
_FORMATS = {"date-time": "2030-01-01T00:00:00Z", "date": "2030-01-01", "uri": "https://example.invalid/"}


class Placeholders:
    def __init__(self, graph: Graph) -> None:
        self._reads: defaultdict[str, dict[tuple[str, ...], Json]] = defaultdict(dict)
        """By node id: each field that is read, and the value that its reader needs, if it needs a certain kind."""
        self._signals: dict[str, str] = {}
        for _, node in all_nodes(graph):
            self._note_needs(node)

    def _note_needs(self, node: Node) -> None:
        action = node.action
        for part in parts_of(node):
            if isinstance(part, OutputRef) and part.fields:
                self._reads[part.node].setdefault(part.fields, None)
        if isinstance(action, Child | Composed) and action.fan_out:
            for ref in action.fan_out.items.parts:
                if isinstance(ref, OutputRef):
                    self._reads[ref.node][ref.fields] = ["stub"]
        if isinstance(action, Question) and isinstance(action.options, OutputRef):
            self._reads[action.options.node][action.options.fields] = [{"id": "stub"}]
        if isinstance(action, Loop | LoopGroup) and action.control.until:
            speakers = action.body.nodes if isinstance(action, LoopGroup) else [node.id]
            self._signals.update(dict.fromkeys(speakers, action.control.until))

    def output_of(self, node: Node, schema: Mapping[str, Json] | None) -> Json:
        if schema is not None:
            value = _Maker(schema).value(schema, 0)
            if isinstance(node.action, Loop) and node.action.control.until_field and isinstance(value, dict):
                value[node.action.control.until_field] = True
            return value
        text = f"[stub of {node.id}]"
        if node.id in self._reads:
            return _holding(self._reads[node.id], text)
        return f"{text}\n<promise>{self._signals[node.id]}</promise>" if node.id in self._signals else text


def _holding(fields: Mapping[tuple[str, ...], Json], text: str) -> Json:
    """A value with these fields."""
    if fields.get(()) or not any(fields):
        return fields[()] or text
    inner: defaultdict[str, dict[tuple[str, ...], Json]] = defaultdict(dict)
    for path in filter(None, fields):
        inner[path[0]][path[1:]] = fields[path]
    return {key: _holding(rest, text) for key, rest in inner.items()}


class _Maker:
    """The first value that a JSON Schema suggests. It cannot meet every keyword, so the caller still checks it."""

    def __init__(self, root: Mapping[str, Json]) -> None:
        self._root, self._values_left = root, MOST_VALUES

    def value(self, written: Json, depth: int) -> Json:
        schema = self._flattened(written, depth)
        self._values_left -= 1
        if "const" in schema:
            return schema["const"]
        if suggested := schema.get("enum") or schema.get("examples"):
            return suggested[0]
        if "default" in schema:
            return schema["default"]
        types = schema.get("type", "object" if "properties" in schema else "array" if "items" in schema else "string")
        kind = types if isinstance(types, str) else next((each for each in types if each != "null"), "null")
        if kind in ("object", "array"):
            return None if self._values_left < 0 or depth > DEEPEST else self._container(kind, schema, depth)
        if kind == "string":
            text = _FORMATS.get(schema.get("format", ""), "stub")
            return text.ljust(min(int(schema.get("minLength", 0)), MOST_VALUES), "x")[
                : int(schema.get("maxLength", MOST_VALUES))
            ]
        return {"boolean": True, "null": None}[kind] if kind in ("boolean", "null") else _number(schema)

    def _flattened(self, schema: Json, depth: int) -> dict[str, Json]:
        """With its `$ref`, all of its `allOf` and the first of its alternatives merged in."""
        if not isinstance(schema, Mapping) or depth > DEEPEST or self._values_left < 0:
            return {}
        parts = [*schema.get("allOf", ()), *schema.get("anyOf", ())[:1], *schema.get("oneOf", ())[:1]]
        if "$ref" in schema:
            parts.append(self._target(schema["$ref"]))
        merged = dict(schema)
        self._values_left -= len(parts)
        for part in (self._flattened(each, depth + 1) for each in parts):
            both = {"required": [*merged.get("required", ()), *part.get("required", ())]}
            properties = {**part.get("properties", {}), **merged.get("properties", {})}
            merged = {**part, **merged, **both, **({"properties": properties} if properties else {})}
        return merged

    def _target(self, pointer: str) -> Json:
        target: Json = self._root
        for step in pointer.split("/")[1:]:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, Mapping) else None
        return target

    def _container(self, kind: str, schema: Mapping[str, Json], depth: int) -> Json:
        """What is optional is filled in too, but only near the top."""
        is_shallow = depth < 4
        if kind == "object":
            properties = schema.get("properties", {})
            names = dict.fromkeys((*(properties if is_shallow else ()), *schema.get("required", ())))
            return {name: self.value(properties.get(name), depth + 1) for name in names}
        if isinstance(fixed := schema.get("prefixItems", schema.get("items")), list):
            return [self.value(each, depth + 1) for each in fixed]
        length = min(max(schema.get("minItems", 0), int(is_shallow)), schema.get("maxItems", MOST_VALUES))
        return [self.value(schema.get("items"), depth + 1) for _ in range(int(length))]


def _number(schema: Mapping[str, Json]) -> float:
    lowest = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    highest = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    step = schema.get("multipleOf", 1)
    nearest = math.floor(min(max(1, lowest), highest) / step) * step
    for number in (nearest, nearest + step, nearest - step):
        if lowest <= number <= highest and number not in (
            schema.get("exclusiveMinimum"),
            schema.get("exclusiveMaximum"),
        ):
            return float(number) if isinstance(number, float) else int(number)
    return float(lowest + highest) / 2
