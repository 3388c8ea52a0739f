"""Lowers `bash` and `script` nodes. A reference in inline code becomes a slot, so no value enters source text."""

from __future__ import annotations

import re
from typing import Literal, TypeAlias

from wf.language.documents import Document, UnreadableError, Where
from wf.language.inputs import input_variable
from wf.language.loading import report_unreadable
from wf.language.lowering.archon_module import check_imported_files, check_imports
from wf.language.lowering.likely_mistakes import check_pipes, refuse_assigned_references
from wf.language.lowering.references import resolve
from wf.language.lowering.scopes import Site
from wf.language.lowering.texts import VARIABLE_READ, references_in, refuse_pack_dir
from wf.language.parsing.references import PASTED_VARIABLES, Span
from wf.language.plan import Code, Exec, Json, ScriptFile, VariableRef
from wf.language.quoting.rewrite import UnjudgeablePositionError, rewrite
from wf.language.reading.files import lookup_problem
from wf.language.source import frozen_path
from wf.language.values import canonical

Language: TypeAlias = Literal["bash", "python", "typescript"]

_NOT_IN_A_NAME = frozenset("\n `;(){}&|<>$\"'")
_INPUT_READ = rf"{VARIABLE_READ}(INPUTS_[A-Z0-9_]+)\b"
_TEST_EXPRESSION = r"-\w+ |\S+ (==?|!=) |[$\d]\S* -(eq|ne|[lg][te]) |\$[\w.-]+$"
# The program's text ends at the first double quote that is not escaped.
_INLINE_PROGRAM = r"""\b(python3?|node|bun|ruby|perl|bash|sh) +-[ce] +"((?:[^"\\]|\\[\s\S])*+)"""


def lower_exec(site: Site) -> Exec:
    keys = site.draft.keys
    if "bash" not in keys:
        action = _lower_script(site)
    elif isinstance(written := keys["bash"], list):
        _refuse_test_expression(site, written)
        commands = (_lower_command(site, each, site.at("bash", n)) for n, each in enumerate(written))
        action = Exec("sh", tuple(commands), is_list=True)
    else:
        action = Exec("sh", (_lower_command(site, written, site.at("bash")),))
    if "cleanup" in keys:
        action = action._replace(cleanup=lower_code(site, "bash", keys["cleanup"], site.at("cleanup")))
    if "on_timeout" in keys or "host" in keys:
        return action._replace(skip_on_timeout="on_timeout" in keys, in_tmux="host" in keys)
    return action


def _lower_command(site: Site, written: Json, where: Where) -> Code:
    text = canonical(written)
    check_pipes(site, text, where)
    return lower_code(site, "bash", text, where)


def _refuse_test_expression(site: Site, commands: list[Json]) -> None:
    """Run without its brackets, `[ $a.output = no ]` would run the value, and pass whenever that is `true`."""
    if len(commands) == 1 and re.match(_TEST_EXPRESSION, expression := canonical(commands[0])):
        _, column, line = site.at("bash").locate()
        if line[column - 1 :].startswith("[ "):
            message = "YAML reads `[ ... ]` as a list, so bash would not see the brackets"
            site.report.error(site.at("bash"), "invalid_value", message, f"write `bash: '[ {expression} ]'`")


def _lower_script(site: Site) -> Exec:
    keys, where = site.draft.keys, site.at("script")
    runtime: Literal["bun", "uv"] = keys.get("runtime", "uv")
    command: Code | ScriptFile | None = None
    if _NOT_IN_A_NAME.isdisjoint(keys["script"]):
        if command := _named_script(site, keys["script"], where):
            runtime = "uv" if command.path.lower().endswith(".py") else "bun"
    elif "runtime" in keys:
        command = lower_code(site, "python" if runtime == "uv" else "typescript", keys["script"], where)
    else:
        fix = "add `runtime: uv` for Python, or `runtime: bun` for TypeScript"
        site.report.error(site.draft.where.key("script"), "missing_key", "an inline script needs `runtime`", fix)
    if runtime == "bun" and keys.get("deps"):
        message = "`deps` has no effect under bun, which installs what the script imports"
        site.report.warning(site.draft.where.key("deps"), "ignored_key", message, "remove it")
    return Exec(runtime, (command,) if command else (), deps=tuple(keys.get("deps", ())) if runtime == "uv" else ())


def _named_script(site: Site, name: str, where: Where) -> ScriptFile | None:
    unit, origin = site.scope.unit, site.scope.file.path
    found = unit.library.find("script", name, origin)
    if len(found) != 1:
        code, message, fix = lookup_problem(unit.library, "script", name, found, origin, site.report)
        if not found and ("/" in name or "." in name):
            fix = "name a file in `scripts/` without its folder or extension, or run the path with `bash:`"
        site.report.error(where, code, message, fix)
        return None
    path = found[0]
    try:
        if path not in unit.scripts:
            unit.scripts[path] = unit.library.read_script(path).decode(errors="replace")
            if not path.lower().endswith(".py"):
                check_imported_files(site, path)
    except UnreadableError as error:
        report_unreadable(site.report, path, error)
        return None
    source = Where(Document(path, unit.scripts[path]))
    _check_input_variables(site, unit.scripts[path], source, is_shared=True)
    refuse_pack_dir(site, unit.scripts[path], source)
    return ScriptFile(name, frozen_path(path))


def lower_code(site: Site, language: Language, text: str, where: Where) -> Code:
    if "\0" in text:
        site.report.error(where, "invalid_value", "code cannot hold a NUL character", "write `\\0` in single quotes")
    _check_input_variables(site, text, where)
    if language == "typescript":
        check_imports(site, text, where)
    spans = [span for span in references_in(site, text, where) if _is_replaced(site, language, text, span, where)]
    if not spans:
        return Code(language, text, text)
    known, key = site.scope.unit.code, (language, text, tuple(start for start, _, _ in spans))

    def reference_at(offset: int) -> Where:
        return where.inside(text, offset, next((end for start, end, _ in spans if start == offset), offset + 1))

    def refuse_unportable(offset: int, message: str) -> None:
        fix = "use a plain assignment, as in `name[1]=...` or `name=(...)`"
        site.report.refuse_new(reference_at(offset), "unsafe_position", message, fix)

    try:
        if key not in known:
            known[key] = rewrite(language, text, spans, refuse_unportable)
    except UnjudgeablePositionError as error:
        fix = "assign the reference to a variable first, or pass it under `with`"
        site.report.error(reference_at(error.offset), "unsafe_position", error.message, fix)
        return Code(language, text, text)
    # Only the references that got a slot count: those in comments did not.
    code = known[key]
    first_uses = {(type(ref), ref): (start, end) for start, end, ref in reversed(spans)}
    slots = []
    for slot in code.slots:
        start, end = first_uses[type(slot.ref), slot.ref]
        ref = resolve(site, slot.ref, where.inside(text, start, end), "unchecked")
        slots.append(slot._replace(ref=ref, written=text[start:end]))
    if language == "bash":
        _warn_of_inline_programs(site, text, spans, where)
        refuse_assigned_references(site, text, spans, where)
    return code._replace(slots=tuple(slots))


def _is_replaced(site: Site, language: Language, text: str, span: Span, where: Where) -> bool:
    start, end, ref = span
    if not isinstance(ref, VariableRef) or ref.name in PASTED_VARIABLES:
        return True
    if language != "bash" and not _is_commented(text, start):
        read = f'os.environ["{ref.name}"]' if language == "python" else f"process.env.{ref.name}"
        message = f"`${ref.name}` stays as written in a script"
        site.report.warning(where.inside(text, start, end), "unreplaced", message, f"read {read}")
    return False


def _is_commented(text: str, offset: int) -> bool:
    return text[text.rfind("\n", 0, offset) + 1 : offset].lstrip().startswith(("#", "//"))


def _warn_of_inline_programs(site: Site, text: str, spans: list[Span], where: Where) -> None:
    if " -c " not in text and " -e " not in text:
        return
    values = iter([span for span in spans if not isinstance(span[2], VariableRef)])
    span = next(values, None)
    for program in re.finditer(_INLINE_PROGRAM, text):
        while span and span[0] < program.start(2):
            span = next(values, None)
        if span and span[0] < program.end(2) and not _is_commented(text, span[0]):
            message = f"this value becomes part of a program for `{program[1]}`, with no quotes of its own"
            fix = "pass it as an argument after the program's text, or use a `script` node"
            site.report.warning(where.inside(text, span[0], span[1]), "value_as_code", message, fix)


def _check_input_variables(site: Site, text: str, where: Where, is_shared: bool = False) -> None:
    """A shared script or an included file may get the variable from another caller, so those only warn."""
    scope = site.scope
    if "INPUTS_" not in text or not scope.file.inputs:
        return
    given = {input_variable(name) for name in (*scope.file.inputs, *site.bound, *(scope.supplied or ()))}
    given.update(scope.env, scope.unit.models.config.env, site.node.keys.get("env", ()) if site.node else ())
    for match in re.finditer(_INPUT_READ, text):
        name = match[1]
        if given.isdisjoint((name, name.removesuffix("_FILE"))) and not _is_commented(text, match.start()):
            given.add(name)
            if f"{name}=" not in text:
                say = site.report.warning if is_shared or scope.supplied is not None else site.report.strict
                fix = site.report.suggest(
                    name, sorted(given - {name}), "declare it under `inputs`, or bind it in `with`"
                )
                say(where.inside(text, *match.span(1)), "unknown_input", f"no input sets the variable {name}", fix)
