"""Reads the inputs that a workflow declares, and checks those that a run is given against them."""

from collections.abc import Iterable, Mapping

from wf.errors import WorkflowError
from wf.language.diagnostics import Reporter, closest, listed
from wf.language.documents import Where
from wf.language.parsing.references import is_name
from wf.language.plan import Constant, InputSpec, Json, Plan
from wf.language.values import canonical, parse_json
from wf.records.wording import excerpt

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def input_variable(name: str) -> str:
    return "INPUTS_" + name.upper().replace("-", "_")


def colliding_names(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of input names that would share one environment variable."""
    first: dict[str, str] = {}
    return [(earlier, name) for name in names if (earlier := first.setdefault(input_variable(name), name)) != name]


def check_inputs(plan: Plan, given: Mapping[str, Json], from_text: bool) -> dict[str, Json]:
    """The inputs with defaults filled in. With `from_text`, strings are converted to their declared types.

    Raises WorkflowError, naming every problem.
    """
    problems = [problem for name in given if (problem := _name_problem(name, plan))]
    problems += [f"inputs `{a}` and `{b}` would both be {input_variable(a)}" for a, b in colliding_names(given)]
    values = dict(given)
    for name, spec in plan.inputs.items():
        if name in given:
            if from_text and isinstance(given[name], str):
                values[name] = convert_text(spec, given[name])
            if problem := value_problem(spec, values[name]):
                problems.append(f"input `{name}` {problem}")
        elif spec.default is not None:
            values[name] = spec.default.value
        elif spec.required:
            about = f" ({spec.description.strip()})" if spec.description else ""
            problems.append(f"input `{name}` is required{about}: give it a value (`wf run --input {name}=VALUE`)")
    if problems:
        raise WorkflowError("\n".join(f"{plan.name}: {problem}" for problem in problems), "invalid_inputs")
    return values


def _name_problem(name: str, plan: Plan) -> str | None:
    if plan.inputs and name not in plan.inputs:
        meant = closest(name, plan.inputs)
        hint = f"did you mean `{meant}`?" if meant else f"it takes {listed(plan.inputs, 'and')}"
        return f"there is no input `{name}`; {hint}"
    return None if is_name(name) else f"`{name}` cannot be an input's name: use letters, digits, `_` and `-`"


def convert_text(spec: InputSpec, text: str) -> Json:
    """The text itself if the input takes it, else what it spells as JSON, if anything."""
    if value_problem(spec, text) is None:
        return text
    try:
        value = parse_json(text.removeprefix("\ufeff"))
    except ValueError:
        return text
    if _types(spec) == ("string",):
        return text
    return int(value) if isinstance(value, float) and value.is_integer() and "integer" in _types(spec) else value


def value_problem(spec: InputSpec, value: Json) -> str | None:
    """How a value misses an input's `type` or `enum`, worded to follow the input's name."""
    if (types := _types(spec)) and not _types_of(value).intersection(types):
        return f"must be of type {' or '.join(types)}, but is {_show(value)}"
    if spec.enum is not None and not any(_same(value, allowed) for allowed in spec.enum):
        return f"must be {listed(map(canonical, spec.enum))}, but is {_show(value)}"
    return None


def _types(spec: InputSpec) -> tuple[str, ...]:
    return (spec.type,) if isinstance(spec.type, str) else spec.type or ()


def _types_of(value: Json) -> set[str | None]:
    name = "null" if value is None else _TYPE_NAMES.get(type(value))
    is_whole = name == "integer" or (name == "number" and value.is_integer())
    return {"integer", "number"} if is_whole else {name}


def _same(left: Json, right: Json) -> bool:
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def _show(value: Json) -> str:
    return f"the text {excerpt(value, 80)!r}" if isinstance(value, str) else excerpt(canonical(value), 80)


def read_inputs(written: Mapping[str, Json], where: Where, report: Reporter) -> dict[str, InputSpec]:
    report_collisions(written, where, report)
    return {name: _read_input(name, keys or {}, where.at(name), report) for name, keys in written.items()}


def report_collisions(names: Iterable[str], where: Where, report: Reporter) -> None:
    for earlier, name in colliding_names(names):
        message = f"`{earlier}` and `{name}` would both be the variable {input_variable(name)}"
        report.error(where.key(name), "input_collision", message, "rename one of them")


def _read_input(name: str, keys: Mapping[str, Json], where: Where, report: Reporter) -> InputSpec:
    types = keys.get("type")
    spec = InputSpec(
        required=keys.get("required", False) and "default" not in keys,
        default=Constant(keys["default"]) if "default" in keys else None,
        description=keys.get("description"),
        type=tuple(types) if isinstance(types, list) else types,
        enum=tuple(keys["enum"]) if "enum" in keys else None,
    )
    if spec.default is not None:
        if keys.get("required"):
            message = f"input `{name}` is required, but has a default"
            report.warning(where.key("required"), "conflicting_keys", message, "remove one; the default applies")
        if problem := value_problem(spec, spec.default.value):
            message = f"the default of input `{name}` {problem}"
            report.error(where.at("default"), "invalid_value", message, "change the default, or what the input takes")
    for index, choice in enumerate(spec.enum or ()):
        if problem := value_problem(spec._replace(enum=None), choice):
            message = f"a choice of input `{name}` {problem}"
            report.error(where.at("enum", index), "invalid_value", message, "change the choice, or the `type`")
    return spec
