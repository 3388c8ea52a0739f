"""What a node would have been given, with its references filled in as a real run fills them."""

from __future__ import annotations

from collections.abc import Iterable

from wf.engine.base.failures import not_a_number
from wf.engine.base.outputs import as_text
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.language.parsing.references import find_references
from wf.language.plan import Action, Code, ScriptFile
from wf.language.quoting.program import is_shell_number
from wf.language.quoting.slots import apply_edits


def resolved_code(commands: Iterable[Code | ScriptFile], reader: Reader) -> str:
    """For reading only: in a real run, a value never becomes part of the code's text."""
    return "\n".join(each.name if isinstance(each, ScriptFile) else _filled(each, reader) for each in commands)


def _filled(code: Code, reader: Reader) -> str:
    values = {}
    for slot in code.slots:
        values[slot.written] = value = as_text(reader.value(slot.ref))
        if slot.numeric and not is_shell_number(value):
            raise not_a_number(slot.ref, value)
    spans = ((start, end, code.written[start:end]) for start, end, _ in find_references(code.written))
    return apply_edits(code.written, [(start, end, values[ref]) for start, end, ref in spans if ref in values])


def resolved_bindings(attempt: Attempt[Action]) -> dict[str, str]:
    """The node's `with`, that of the includes around it, and its `env`. Each is read, as it would be in a real run."""
    node, reader = attempt.node, attempt.reader
    bound = {name: as_text(reader.input(name)) for frame in node.frames for name in frame}
    return {**bound, **{name: reader.text(template) for name, template in node.env.items()}}
