"""Text that looks as if it read, set or tested a value, and does not."""

from __future__ import annotations

import re
from collections.abc import Sequence

from wf.language.diagnostics import closest
from wf.language.documents import Where
from wf.language.lowering.scopes import Site
from wf.language.parsing.references import NAME, VARIABLES, Span, whole_reference
from wf.language.plan import Json, VariableRef

_DOTTED = re.compile(rf"\$({NAME})\.(?!output)(execution\.\w+|[\w-]+)(\.[A-Za-z_])?", re.ASCII)
_FACTS = ("output", "execution.status", "execution.exitCode", "execution.error")


def warn_of_near_references(site: Site, text: str, where: Where) -> None:
    for match in _DOTTED.finditer(text):
        head, word, field = match.groups()
        written = text[match.start() : match.end(2)]
        if head == "INPUTS":
            spec = site.scope.file.inputs.get(word)
            if field and spec and spec.type == "object" and word not in site.bound:
                message = f"`{written}` is the whole object here, and what follows it stays as text"
                fix = "read its fields with `template: jinja`, or in a script"
                site.report.warning(where.inside(text, *match.span()), "partial_reference", message, fix)
        elif site.owner_of(head) and not whole_reference(written) and (meant := closest(word, _FACTS, cutoff=0.8)):
            place = where.inside(text, match.start(), match.end(2))
            site.report.warning(place, "unreplaced", f"`{written}` is not a reference", f"write `${head}.{meant}`")


def warn_of_references_inside(site: Site, value: Json, where: Where) -> None:
    for step, member in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(member, dict | list):
            warn_of_references_inside(site, member, where.at(step))
        elif isinstance(member, str) and whole_reference(member):
            message = f"`{member}` stays as written inside a list or a mapping"
            site.report.warning(where.at(step), "unreplaced", message, "give it a key of its own under `with`")


def check_variable(site: Site, name: str, text: str, env: Where) -> None:
    if name in VARIABLES:
        message = f"wf sets {name} itself, so this value is never seen"
        site.report.strict(env.key(name), "reserved_variable", message, "give the variable another name")
    elif re.search(rf"\$\{{?{re.escape(name)}\b(?!\.)", text):
        message = f"`env` does not expand `${name}`, so the variable loses the value that it had"
        site.report.warning(env.at(name), "unreplaced", message, f"write `export {name}=...` in the command")


def check_pipes(site: Site, bash: str, where: Where, ends_a_loop: bool = False) -> None:
    """`make test | tee log` passes whatever the tests do. wf sets no `pipefail`, which would flip `if a | grep -q`."""
    if site.scope.file.dialect != "wf" or "|" not in bash or not re.search(r"\b(tee|tail)\b", bash):
        return
    from wf.language.quoting.bash_pipes import pipes_that_hide_a_status

    for start, end in pipes_that_hide_a_status(bash):
        place, fix = where.inside(bash, start, end), "put `set -o pipefail;` before it"
        message = f"this pipe has the status of `{bash[start:end]}`, so a failure before it"
        if ends_a_loop:
            site.report.refuse_new(place, "hidden_status", f"{message} would end the loop as a success", fix)
        else:
            fix += ", or `|| true` after it if the status does not matter"
            site.report.warning(place, "hidden_status", f"{message} goes unnoticed", fix)


def refuse_assigned_references(site: Site, bash: str, spans: Sequence[Span], where: Where) -> None:
    """After `DOCS_DIR=$(mktemp -d)`, `rm -r "$DOCS_DIR"` would still delete the project's documents."""
    last_reads = {ref.name: start for start, _, ref in spans if isinstance(ref, VariableRef)}
    if not any(f"{name}=" in bash for name in last_reads):
        return
    from wf.language.quoting.bash_outline import assignments

    for name, value, start, end in assignments(bash):
        # An assignment of the variable itself, as in `X="${X:-main}"`, changes nothing that matters.
        if end <= last_reads.get(name, 0) and not re.fullmatch(rf'"?\$({name}|\{{{name}(:?[-?][^}}]*)?\}})"?', value):
            message = f"`${name}` is a reference to wf's own value, so it does not see this assignment"
            place = where.inside(bash, start, start + len(name))
            site.report.strict(place, "reserved_variable", message, "give the variable another name")
            del last_reads[name]
