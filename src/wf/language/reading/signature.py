"""Reads the inputs that a workflow declares."""

from collections.abc import Iterable, Mapping

from wf.language.diagnostics import Reporter
from wf.language.documents import Where
from wf.language.inputs import colliding_names, input_variable, value_problem
from wf.language.plan import Constant, InputSpec, Json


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
