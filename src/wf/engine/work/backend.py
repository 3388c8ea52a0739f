"""One provider and model of a node, and a single call to it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output, Session, Turn, as_json, json_output
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.work.environment import agent_environment
from wf.engine.work.supervision import ProviderEvents, Supervision
from wf.errors import WfError
from wf.language.models import resolve_model
from wf.language.plan import Action, AgentSettings, JinjaTemplate, McpConfig, ModelChoice, Node, Template
from wf.providers import catalog
from wf.providers.mcp_config import read_mcp_servers
from wf.providers.protocol import AgentRequest, Meter, Provider
from wf.providers.structured import call_structured
from wf.records.measurements import finished_spend, starting_reason, starting_spend, unavailable

if TYPE_CHECKING:
    from wf.records.models import Binding


class Opening(NamedTuple):
    """How a call begins."""

    prompt: str
    session: str | None
    was_cut_short: bool = False


class Backend:
    def __init__(self, attempt: Attempt[Action], settings: AgentSettings, choice: ModelChoice) -> None:
        self._attempt, self._settings, plan = attempt, settings, attempt.run.plan
        self.model = resolve_model(choice, plan, catalog.capabilities, lambda name: as_json(attempt.reader.input(name)))
        self._assistant = plan.config.assistants.get(self.model.provider, {})
        can = catalog.capabilities(self.model.provider, self._assistant)
        assert can is not None, "resolve_model refuses an unknown provider"
        self.can = can

    def bind(self) -> None:
        """Have the attempt's rows name it from now on."""
        attempt, model, can = self._attempt, self.model, self.can
        requested = {"requested": model.model} if model.model else {}
        binding = {
            "provider": model.provider,
            "model": {**requested, "resolved": unavailable(starting_reason(can.reports_model))},
            "tier": model.tier,
            "effort": model.effort,
            "sessionOrigin": attempt.binding.get("sessionOrigin"),
        }
        attempt.binding = cast("Binding", {key: value for key, value in binding.items() if value is not None})
        flags = (can.reports_tokens, can.reports_cost, can.reports_stop_reason, can.reports_turns)
        attempt.starting_spend = starting_spend(*flags)

    async def call(self, opening: Opening, reader: Reader, supervision: Supervision, idle: asyncio.Timeout) -> Turn:
        attempt, meter = self._attempt, supervision.meter
        request, mcp = self._request(opening, reader)._replace(supervisor=supervision), self._mcp_file()
        attempt.journal.commit()
        provider = await asyncio.to_thread(catalog.load, request.provider, self._assistant)
        attempt.run.services.observer.metering(attempt.run.id, attempt.path, meter)
        if (settings := attempt.sandbox(attempt.node.sandbox)) is None:
            servers = read_mcp_servers(mcp.path, request.env) if mcp else {}
            return await self._ask(provider, request._replace(mcp_servers=servers), supervision, idle)
        from wf.engine.work.confined_agents import confined_agent

        async with confined_agent(attempt, settings, provider, request, self.can, mcp) as (provider, request):
            return await self._ask(provider, request, supervision, idle)

    async def _ask(
        self, provider: Provider, request: AgentRequest, supervision: Supervision, idle: asyncio.Timeout
    ) -> Turn:
        schema, meter = self._attempt.node.schema, supervision.meter
        events = ProviderEvents(self._attempt, supervision.hear)
        try:
            async with idle:
                supervision.put_off_idle_timeout()
                if schema is None:
                    reply = await provider.call(request, meter, events.emit)
                    output = Output(reply.text)
                else:
                    reply, value = await call_structured(provider, self.can, request, meter, events.emit)
                    output = json_output(value, schema.paths)
        except TimeoutError:
            silence = self._settings.idle_timeout_ms / 1000
            raise NodeError("timeout", f"The agent was silent for {silence:g} s (idle_timeout).") from None
        finally:
            events.close()
        return Turn(output, Session(request.provider, reply.session) if reply.session else None)

    def spend_of(self, meter: Meter) -> Mapping[str, Any]:
        """Also notes in the binding which model answered."""
        attempt = self._attempt
        if meter.model:
            attempt.binding["model"] = {
                **attempt.binding["model"],
                "resolved": {"source": "provider", "value": meter.model},
            }
        return finished_spend(
            attempt.starting_spend,
            tokens=meter.tokens,
            tokens_unknown=meter.tokens_unknown,
            cost_usd=meter.cost_usd,
            cost_partial=meter.cost_partial,
            stop_reason=meter.stop_reason,
            turns=meter.turns,
        )

    def _request(self, opening: Opening, reader: Reader) -> AgentRequest:
        attempt, run, settings = self._attempt, self._attempt.run, self._settings
        return AgentRequest(
            provider=self.model.provider,
            prompt=opening.prompt,
            cwd=run.cwd,
            env=agent_environment(attempt, reader),
            session_dir=run.sessions_folder,
            model=self.model.model,
            effort=self.model.effort,
            system_prompt=settings.system_prompt and reader.prompt(settings.system_prompt, attempt.node),
            system_context=attempt.node.description if run.plan.dialect == "wf" else None,
            allowed_tools=settings.allowed_tools,
            denied_tools=settings.denied_tools,
            max_turns=settings.max_turns,
            schema=attempt.node.schema and attempt.node.schema.document,
            session=opening.session,
            was_cut_short=opening.was_cut_short,
            options=_rendered(settings.options, reader, attempt.node),
            settings=self._assistant,
        )

    def _mcp_file(self) -> McpConfig | None:
        """With the path at which it is now."""
        mcp, run = self._settings.mcp, self._attempt.run
        if mcp is None:
            return None
        reason: Literal["provider_unsupported", "config_missing"] = "provider_unsupported"
        if "mcp" in self.can.options:
            candidates = [os.path.join(folder, mcp.path) for folder in (run.cwd, run.launch.project)]
            found = next(filter(os.path.exists, candidates), None)
            if found or not mcp.optional:
                return mcp._replace(path=found or candidates[0])
            reason = "config_missing"
        elif not mcp.optional:
            raise WfError(
                "mcp_unsupported", f"The provider {self.model.provider} cannot use the MCP servers of {mcp.path}."
            )
        self._attempt.diagnostics["mcpUnavailable"] = {"path": mcp.path, "reason": reason}
        return None


def _rendered(option: Any, reader: Reader, node: Node) -> Any:
    if isinstance(option, Template | JinjaTemplate):
        return reader.prompt(option, node)
    if isinstance(option, Mapping):
        return {key: _rendered(value, reader, node) for key, value in option.items()}
    return [_rendered(each, reader, node) for each in option] if isinstance(option, list | tuple) else option
