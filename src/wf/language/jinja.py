"""Renders `template: jinja` in a sandbox, and finds what a template reads. Slow to import, so import it on use."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import jinja2
from jinja2 import meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from wf.errors import WfError, WorkflowError
from wf.language.values import canonical

NAMES = ("inputs", "args", "nodes", "iteration", "run_id", "artifacts_dir")
_LARGEST_REPEAT = 10_000_000
_LARGEST_POWER_BITS = 10_000
_LONGEST_TEXT = 50_000_000
_MOST_STEPS = 1_000_000


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Data comes first: `output.items` is the key `items` if there is one, not the method of a dict."""
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Mapping) and argument not in obj:
            return self.undefined(obj=obj, name=argument)
        return super().getitem(obj, argument)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            too_large = isinstance(left, int) and left.bit_length() * abs(right) > _LARGEST_POWER_BITS
        else:
            pairs = ((left, right), (right, left))
            too_large = any(isinstance(items, str | list) and len(items) * n > _LARGEST_REPEAT for items, n in pairs)
        if too_large:
            raise SecurityError(f"the result of `{operator}` is over the size limit")
        return super().call_binop(context, operator, left, right)


def _as_text(value: Any) -> Any:
    """Values print as they do after a `$` reference: as JSON, not as Python."""
    if isinstance(value, jinja2.Undefined):
        return value
    if callable(value):
        raise jinja2.UndefinedError(f"the data has no key {getattr(value, '__name__', '')!r}")
    return canonical(value) if value is None or isinstance(value, dict | list | tuple | bool | float) else value


@cache
def _sandbox() -> _Sandbox:
    sandbox = _Sandbox(undefined=jinja2.StrictUndefined, finalize=_as_text, keep_trailing_newline=True)
    del sandbox.globals["lipsum"]
    return sandbox


@lru_cache(maxsize=256)
def _compiled(source: str) -> jinja2.Template:
    return _sandbox().from_string(source)


def _rationed_range() -> Callable[..., range]:
    """The sandbox bounds each range, but nested ones multiply, and nothing else in the run moves meanwhile."""
    left = _MOST_STEPS

    def rationed(*bounds: int) -> range:
        nonlocal left
        if (left := left - len(steps := range(*bounds))) < 0:
            raise SecurityError(f"its ranges are over the limit of {_MOST_STEPS:,} steps")
        return steps

    return rationed


def render_jinja(source: str, names: Mapping[str, Any]) -> str:
    """Raises WorkflowError."""
    try:
        pieces, size = [], 0
        for piece in _compiled(source).generate(names, range=_rationed_range()):
            pieces.append(piece)
            if (size := size + len(piece)) > _LONGEST_TEXT:
                raise SecurityError(f"its text is over the limit of {_LONGEST_TEXT:,} characters")
        return "".join(pieces)
    except WfError:
        raise
    except Exception as error:  # an expression in a template can raise anything
        raise WorkflowError(f"the Jinja template failed: {error}", "template_failed") from None


class TemplateSyntaxError(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Reads(NamedTuple):
    """What a template reads. Each mapping leads to the line of the first use."""

    unknown_names: dict[str, int]
    nodes: dict[str, int]
    inputs: dict[str, int]
    computes_node_ids: bool
    computes_input_names: bool


def find_reads(source: str) -> Reads:
    """Raises TemplateSyntaxError."""
    try:
        tree = _sandbox().parse(source)
        free = meta.find_undeclared_variables(tree)
    except jinja2.TemplateSyntaxError as error:
        raise TemplateSyntaxError(error.message or "invalid syntax", error.lineno) from None
    except RecursionError:
        raise TemplateSyntaxError("the template is nested too deeply", 1) from None
    for loader in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
        raise TemplateSyntaxError("a template cannot load other files", loader.lineno)
    uses = [name for name in tree.find_all(nodes.Name) if name.name in free]
    unknown = {name.name: name.lineno for name in reversed(uses) if name.name not in NAMES}
    node_ids = _literal_keys(tree, "nodes") if "nodes" in free else []
    inputs = _literal_keys(tree, "inputs") if "inputs" in free else []
    computes_node_ids = sum(name.name == "nodes" for name in uses) > len(node_ids)
    computes_input_names = sum(name.name == "inputs" for name in uses) > len(inputs)
    return Reads(unknown, dict(reversed(node_ids)), dict(reversed(inputs)), computes_node_ids, computes_input_names)


def node_paths(source: str) -> Iterator[tuple[str, ...]]:
    """The literal keys after each use of `nodes`: `nodes["a"].output.b` gives a, output and b."""
    unvisited: list[tuple[nodes.Node, tuple[str, ...]]] = [(_sandbox().parse(source), ())]
    for node, path in unvisited:
        if isinstance(node, nodes.Name) and node.name == "nodes":
            yield path
        elif isinstance(node, nodes.Getattr):
            unvisited.append((node.node, (node.attr, *path)))
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
            unvisited.append((node.node, (str(node.arg.value), *path)))
        elif isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
            # A method such as `get` is no key, and may read any.
            unvisited += [(each, ()) for each in (node.node.node, *node.iter_child_nodes(exclude=("node",)))]
        else:
            unvisited += [(each, ()) for each in node.iter_child_nodes()]


def _literal_keys(tree: nodes.Template, name: str) -> list[tuple[str, int]]:
    """Each `name.key` and `name["key"]`, leaving out method calls such as `inputs.get(...)`."""
    called = {id(call.node) for call in tree.find_all(nodes.Call)}
    found = []
    for access in tree.find_all((nodes.Getattr, nodes.Getitem)):
        assert isinstance(access, nodes.Getattr | nodes.Getitem)
        if isinstance(access.node, nodes.Name) and access.node.name == name and id(access) not in called:
            if isinstance(access, nodes.Getattr):
                found.append((access.attr, access.lineno))
            elif isinstance(access.arg, nodes.Const):
                found.append((str(access.arg.value), access.lineno))
    return found
