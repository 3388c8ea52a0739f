"""Turns prompts, messages and other text into templates."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from wf.language.documents import Where
from wf.language.lowering.likely_mistakes import check_variable, warn_of_near_references
from wf.language.lowering.references import Use, check_input, resolve, warn_if_skippable
from wf.language.lowering.schemas import is_scalar_field
from wf.language.lowering.scopes import Site
from wf.language.parsing.references import NAME, VARIABLES, Span, find_references, runs_into_word
from wf.language.plan import (
    NOTHING,
    ExecutionRef,
    InputRef,
    JinjaTemplate,
    Json,
    OutputRef,
    Ref,
    Template,
    Text,
    VariableRef,
)
from wf.language.reading.order import upstream_of
from wf.language.reading.unsupported import refuse
from wf.language.values import canonical

_BRACED = rf"\$\{{({'|'.join(VARIABLES)}|INPUTS\.[\w-]+|[\w-]+\.output[\w.]*)\}}"
_FOREIGN_INPUT = rf"(?:\$?\{{\{{-?\s*|\$\{{?)inputs(?:\.|\[['\"])(?P<name>{NAME})(?:['\"]\])?(?:\s*\}}\}}?)?"
VARIABLE_READ = r"""(?:\$\{?|process\.env\.|Bun\.env\.|(?:env(?:iron)?(?:\[|\.get\()|getenv\()["'])"""
"""What stands before the name of an environment variable that bash, Python or TypeScript reads."""
_CODE_SPAN = r"(?s)```.*?```|`[^`\n]*`"
_JINJA_NAMES = {"ARGUMENTS": "args", "USER_MESSAGE": "args", "WORKFLOW_ID": "run_id", "ARTIFACTS_DIR": "artifacts_dir"}
_find_cached = lru_cache(maxsize=256)(find_references)


def references_in(site: Site, text: str, where: Where) -> list[Span]:
    """The references in a text, less those that are only the start of some other word."""
    refuse_pack_dir(site, text, where)
    _refuse_foreign_inputs(site, text, where)
    if "$" not in text:
        return []
    spans = [s for s in _find_cached(text) if not runs_into_word(text, s[1]) or _stands(site, text, s, where)]
    warn_of_near_references(site, text, where)
    return [_without_suffix(site, span) for span in spans] if site.report.lenient else spans


def _refuse_foreign_inputs(site: Site, text: str, where: Where, is_jinja: bool = False) -> None:
    """An input as GitHub Actions or Jinja spells it would reach the model, or the shell, as typed."""
    if "inputs" not in text or site.report.lenient:
        return
    known = {*site.scope.file.inputs, *site.bound, *(site.scope.supplied or ())}
    for match in re.finditer(_FOREIGN_INPUT, text):
        name, has_jinja_braces = match["name"], "{{" in match[0]
        if name in known and not (is_jinja and has_jinja_braces):
            fix = f'write {{{{ inputs["{name}"] }}}}' if is_jinja else f"write `$INPUTS.{name}`"
            message = f"`{match[0]}` stays as written, and does not give the input `{name}`"
            site.report.refuse_new(where.inside(text, *match.span()), "misspelt_input", message, fix)


def refuse_pack_dir(site: Site, text: str, where: Where) -> None:
    """Unless the author sets a variable of that name."""
    if "PACK_DIR" not in text or "PACK_DIR=" in text or not (read := re.search(rf"{VARIABLE_READ}PACK_DIR\b", text)):
        return
    own_env = site.node.keys.get("env", ()) if site.node else ()
    if "PACK_DIR" not in (*site.scope.env, *site.scope.unit.models.config.env, *own_env):
        fix = "keep the file in `scripts/` or `commands/` beside the workflow, and name it with `script:` or `command:`"
        refuse("$PACK_DIR", fix, where.inside(text, *read.span()), site.report, loads_in_archon=True)


def _without_suffix(site: Site, span: Span) -> Span:
    """Archon 0.9 reads one field, so its files spell a file name as `$a.output.name.yaml`."""
    start, end, ref = span
    if isinstance(ref, OutputRef) and len(ref.fields) > 1 and (owner := site.owner_of(ref.node)):
        _, producer = owner.scope.result_of(owner.scope.graph.nodes[ref.node])
        if is_scalar_field(producer.keys.get("output_format"), ref.fields[0]):
            return start, end - len(".".join(ref.fields[1:])) - 1, ref._replace(fields=ref.fields[:1])
    return span


def _stands(site: Site, text: str, span: Span, where: Where) -> bool:
    """`$STATE_DIRECTORY` is a word of its own, except to Archon. `$a.outputs` is a slip if `a` is a node."""
    start, end, ref = span
    if site.owner_of(ref.node) is None if isinstance(ref, OutputRef) else not site.report.lenient:
        return False
    message = f"only `{text[start:end]}` is a reference here; the letters after it stay as text"
    site.report.warning(where.inside(text, start, end), "partial_reference", message, "check its spelling")
    return True


def lower_template(
    site: Site, text: str, where: Where, use: Use = "text", role: Literal["prompt", "message", "value"] = "value"
) -> Template:
    parts: list[str | Ref] = []
    resolved: dict[str, Ref | None] = {}
    done = 0
    spans = references_in(site, text, where)
    for start, end, ref in spans:
        written = text[start:end]
        if written not in resolved:
            place = where.inside(text, start, end)
            if isinstance(ref, VariableRef) and role == "message" and site.report.lenient:
                message = f"`{written}` stays as written in this text, in the archon dialect"
                site.report.warning(place, "unreplaced", message, "print it from a bash node, and read that output")
                resolved[written] = None
            else:
                resolved[written] = resolve(site, ref, place, _use_at(site, text, start, ref, use))
                if role == "prompt":
                    warn_if_skippable(site, ref, place)
        if (found := resolved[written]) is not None:
            parts += [text[done:start], found] if start > done else [found]
            done = end
    if "${" in text and (braced := re.search(_BRACED, text)):
        message = f"`{braced[0]}` stays as written: a reference has no braces"
        site.report.warning(where.inside(text, *braced.span()), "unreplaced", message, f"write `${braced[1]}`")
    return Template((*parts, text[done:]) if done < len(text) else tuple(parts))


def _use_at(site: Site, text: str, offset: int, ref: Ref, use: Use) -> Use:
    """Archon lets a prompt show references to nodes that do not exist, as examples in Markdown code."""
    if use != "text" or not site.report.lenient or not isinstance(ref, OutputRef) or site.owner_of(ref.node):
        return use
    return "unchecked" if any(start <= offset < end for start, end in _code_spans(text)) else use


@lru_cache(maxsize=1)
def _code_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(_CODE_SPAN, text)]


def lower_text(site: Site, text: str, where: Where, role: Literal["prompt", "message"], use: Use = "text") -> Text:
    """A prompt or a message, in the template style of its node."""
    styles = (each.node.keys.get("template") for each in site.outwards() if each.node)
    if next(filter(None, styles), site.scope.file.keys.get("template")) == "jinja":
        return _lower_jinja(site, text, where)
    return lower_template(site, text, where, use, role)


def lower_env(site: Site, written: Mapping[str, Json], where: Where) -> Mapping[str, Template]:
    texts = {name: canonical(value) for name, value in written.items()}
    for name, text in texts.items():
        check_variable(site, name, text, where)
    return {name: lower_template(site, text, where.at(name)) for name, text in texts.items()} or NOTHING


def _lower_jinja(site: Site, text: str, where: Where) -> JinjaTemplate:
    from wf.language import jinja

    lines = [match.span(1) for match in re.finditer(r"(?m)^[ \t]*(.*)", text)]

    def on_line(line: int) -> Where:
        return where.inside(text, *lines[min(line, len(lines)) - 1])

    try:
        reads = jinja.find_reads(text)
    except jinja.TemplateSyntaxError as error:
        fix = "correct it, or keep braces as text between {% raw %} and {% endraw %}"
        site.report.error(on_line(error.line), "template_syntax", f"invalid Jinja: {error}", fix)
        return JinjaTemplate(text, NOTHING)
    for name, line in reads.unknown_names.items():
        fix = site.report.suggest(name, jinja.NAMES, f"a template can read {', '.join(jinja.NAMES)}")
        site.report.error(on_line(line), "unknown_name", f"the template reads `{name}`, which is not defined", fix)
    for name, line in reads.inputs.items():
        if name not in site.scope.file.inputs:  # a template may test whether an optional input was given
            check_input(site, name, on_line(line))
    _refuse_foreign_inputs(site, text, where, is_jinja=True)
    for start, end, ref in find_references(text):
        if spelling := _in_jinja(site, ref):
            message = f"`{text[start:end]}` stays as written under `template: jinja`"
            site.report.warning(where.inside(text, start, end), "unreplaced", message, f"write {{{{ {spelling} }}}}")
    named = {**dict.fromkeys(_readable_nodes(site) if reads.computes_node_ids else (), 1), **reads.nodes}
    refs = {name: resolve(site, ExecutionRef(name, "status"), on_line(line)) for name, line in named.items()}
    nodes = {name: ref for name, ref in refs.items() if isinstance(ref, ExecutionRef)}
    return JinjaTemplate(text, nodes, None if reads.computes_input_names else tuple(reads.inputs))


def _in_jinja(site: Site, ref: Ref) -> str | None:
    """How a template would read what a reference names, if it can."""
    if isinstance(ref, OutputRef):
        return f'nodes["{ref.node}"].output' if site.owner_of(ref.node) else None
    if isinstance(ref, InputRef):
        return f'inputs["{ref.name}"]'
    return _JINJA_NAMES.get(ref.name) if isinstance(ref, VariableRef) else None


def _readable_nodes(site: Site) -> list[str]:
    found: list[str] = []
    for scope, node, _ in site.outwards():
        if node is None:
            found += scope.graph.nodes
        elif node.id in scope.graph.nodes:
            found += upstream_of(scope.edges(), node.id)
    return found
