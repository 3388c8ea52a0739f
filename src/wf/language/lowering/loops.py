"""Lowers `loop` nodes, and the keys that end a `loop` or a `loop_group`."""

from __future__ import annotations

from wf.language.durations import parse_duration
from wf.language.lowering.agents import lower_prompt, lower_settings
from wf.language.lowering.code import lower_code
from wf.language.lowering.likely_mistakes import check_pipes
from wf.language.lowering.sandbox import step_sandbox
from wf.language.lowering.schemas import check_deciding_field
from wf.language.lowering.scopes import Site
from wf.language.lowering.texts import lower_text
from wf.language.plan import Graph, Loop, LoopControl


def lower_loop(site: Site) -> Loop:
    keys = site.draft.keys
    prompt, command = lower_prompt(site, keys["loop"], site.at("loop"))
    if field := keys["loop"].get("until_field"):
        check_deciding_field(
            keys.get("output_format"), field, "until_field", site.at("loop", "until_field"), site.report
        )
    return Loop(prompt, command, lower_settings(site, keys)[0], lower_control(site, site))


def lower_control(site: Site, after_iteration: Site) -> LoopControl:
    """`after_iteration` is where `until_bash` and `gate_message` are read."""
    node = site.draft
    section = node.kind or ""
    keys, where = node.keys[section], site.at(section)
    check, message = keys.get("until_bash"), keys.get("gate_message") if keys.get("interactive") else None
    if check:
        check_pipes(site, check, where.at("until_bash"), ends_a_loop=True)
    return LoopControl(
        max_iterations=keys.get("max_iterations", 1),
        until=keys.get("until", "").strip() or None,
        until_bash=lower_code(after_iteration, "bash", check, where.at("until_bash")) if check else None,
        until_field=keys.get("until_field"),
        check_timeout_ms=parse_duration(node.keys["timeout"]) if check and "timeout" in node.keys else None,
        fresh_context=keys.get("fresh_context", False),
        gate_message=lower_text(after_iteration, message, where.at("gate_message"), "message") if message else None,
        signal_completes=bool(message) and keys.get("signal_completes", False),
        sandbox=step_sandbox(site) if check else None,
    )


def check_signal(site: Site, body: Graph, control: LoopControl) -> None:
    """A signal is looked for in text, so a body that only ever gives JSON could never end the group."""
    if control.until is None or control.until_bash is not None or len(body.sinks) != 1:
        return
    sink = body.nodes[body.sinks[0]]
    if sink.schema is not None and sink.schema.document.get("type", "string") != "string":
        message = f"`until` looks for a signal in text, but `{sink.id}` gives structured output"
        fix = f"write `until_bash: test ${sink.id}.output.<field> = true`"
        site.report.strict(site.at("loop_group", "until"), "unreachable_signal", message, fix)
