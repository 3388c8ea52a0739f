"""Lowers a `when` to a `Condition` whose references are all checked."""

from wf.language.documents import Where
from wf.language.lowering.references import resolve
from wf.language.lowering.schemas import optional_part
from wf.language.lowering.scopes import Site
from wf.language.lowering.texts import lower_template
from wf.language.parsing.conditions import Atom, ConditionSyntaxError, parse_condition
from wf.language.plan import Comparison, Condition, OutputRef

_SHAPE = "write comparisons such as `$node.output.field == 'text'`, joined by && or ||, without brackets or `!`"


def lower_condition(site: Site) -> Condition | None:
    written = site.draft.keys.get("when", "")
    if not written.strip():
        return None
    where = site.at("when")
    try:
        clauses = parse_condition(written)
    except ConditionSyntaxError as error:
        skipped = ", so the node is always skipped" if site.report.lenient else ""
        fix = "put the text in single quotes" if written[error.offset :].startswith('"') else _SHAPE
        place = where.inside(written, error.offset, error.offset + 1)
        site.report.strict(place, "condition_syntax", f"`when` does not parse{skipped}: {error}", fix)
        return Condition(written, ())
    compared = tuple(tuple(_compare(site, atom, written, where) for atom in each) for each in clauses)
    return Condition(written, compared, site.scope.file.dialect)


def _compare(site: Site, atom: Atom, written: str, where: Where) -> Comparison:
    start, end, ref = atom.left
    place = where.inside(written, start, end)
    if isinstance(ref, OutputRef) and not ref.fields and not ref.previous and _is_prose(site, ref.node):
        message = f"`when` compares the whole of what `{ref.node}` wrote, which one stray word would change"
        fix = f"give the agent an `output_format`, and compare a field: `${ref.node}.output.<field>`"
        site.report.strict(place, "compares_prose", message, fix)
    # A comparison with '' asks whether the field is there.
    if isinstance(ref, OutputRef) and ref.fields and atom.right and not site.report.lenient:
        _warn_if_optional(site, ref, place)
    right = lower_template(site, atom.right, where) if "$INPUTS." in atom.right else atom.right
    return Comparison(resolve(site, ref, place), atom.operator, right)


def _warn_if_optional(site: Site, ref: OutputRef, where: Where) -> None:
    if (owner := site.owner_of(ref.node)) is None:
        return
    _, producer = owner.scope.result_of(owner.scope.graph.nodes[ref.node])
    if "fan_out" not in producer.keys and (field := optional_part(producer.keys.get("output_format"), ref.fields)):
        message = f"`{ref.node}` may leave out `{field}`, and this `when` then compares empty text"
        site.report.warning(where, "optional_field", message, "add the field to `required` in its `output_format`")


def _is_prose(site: Site, node_id: str) -> bool:
    if (owner := site.owner_of(node_id)) is None:
        return False
    _, producer = owner.scope.result_of(owner.scope.graph.nodes[node_id])
    is_agent = producer.kind in ("prompt", "command", "loop") and "fan_out" not in producer.keys
    return producer.kind == "loop_group" or (is_agent and "output_format" not in producer.keys)
