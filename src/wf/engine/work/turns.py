"""One call to a provider on a node's behalf: agent nodes make one per attempt, loops one per iteration."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from wf.engine.base.failures import FailureKind, NodeError
from wf.engine.base.outputs import Output, Turn, as_json, json_output
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.work.environment import node_environment
from wf.engine.work.provider_events import ProviderEvents
from wf.errors import WfError
from wf.language.models import resolve_model
from wf.language.plan import Action, AgentSettings, JinjaTemplate, Json, Retry, Template
from wf.providers import catalog
from wf.providers.mcp_config import read_mcp_servers
from wf.providers.protocol import AgentRequest, Meter, OutputContractError, ProviderError
from wf.providers.structured import call_structured
from wf.records.measurements import NO_SPEND, finished_spend, reported, starting_reason, starting_spend, unavailable

DEFAULT_RETRY = Retry(2)
FAILURE_KINDS: Mapping[str, FailureKind] = {
    "rate_limited": "rate_limited",
    "overloaded": "overloaded",
    "transient": "transient",
    "unknown": "unknown",
}
"""By the provider's failure class. The others are fatal."""


class Caller:
    """A node's provider and model. Making one fills in the binding that the start row carries."""

    def __init__(self, attempt: Attempt[Action], settings: AgentSettings) -> None:
        plan = attempt.run.plan
        self._attempt, self._settings = attempt, settings
        choice = attempt.run.rebound_models.get(attempt.location.site, settings.model)
        self.model = model = resolve_model(
            choice, plan, catalog.capabilities, lambda name: as_json(attempt.reader.input(name))
        )
        self._assistant = plan.config.assistants.get(model.provider, {})
        can = catalog.capabilities(model.provider, self._assistant)
        assert can is not None, "resolve_model refuses an unknown provider"
        self.can = can
        self.spend: Mapping[str, Any] = NO_SPEND
        """Of the last call, however it ended."""
        requested = {"requested": model.model} if model.model else {}
        binding = {
            "provider": model.provider,
            "model": {**requested, "resolved": unavailable(starting_reason(can.reports_model))},
            "tier": model.tier,
            "effort": model.effort,
        }
        attempt.binding = {key: value for key, value in binding.items() if value is not None}
        flags = (can.reports_tokens, can.reports_cost, can.reports_stop_reason, can.reports_turns)
        attempt.starting_spend = starting_spend(*flags)

    async def call(self, prompt: str, reader: Reader, session: str | None) -> Turn:
        """Raises `SessionLostError`, before anything is spent, if `session` cannot be continued."""
        attempt, self.spend = self._attempt, NO_SPEND
        turn = await attempt.world.agent(attempt, prompt, partial(self._call, prompt, reader, session))
        if turn.session:
            attempt.session_id = turn.session
            attempt.binding["sessionPreview"] = turn.session[:8]
        return turn

    async def _call(self, prompt: str, reader: Reader, session: str | None) -> Turn:
        attempt, run = self._attempt, self._attempt.run
        request = self._request(prompt, reader, session)
        meter = Meter()
        run.journal.commit()
        run.services.observer.metering(run.id, attempt.path, meter)
        try:
            turn = await self._call_in_time(request, meter)
        except ProviderError as error:
            raise _provider_failure(self.model.provider, error) from error
        except OutputContractError as error:
            raise NodeError("output_contract", f"The agent gave no usable answer: {error}") from error
        finally:
            self._record_spend(meter)
        run.budgets.require_priced(self.spend)
        if not turn.output.text.strip():
            raise NodeError("transient", "The agent gave no output.")
        return turn

    async def _call_in_time(self, request: AgentRequest, meter: Meter) -> Turn:
        attempt, schema = self._attempt, self._attempt.node.schema
        provider = await asyncio.to_thread(catalog.load, request.provider, self._assistant)
        silence = self._settings.idle_timeout_ms / 1000
        whole = asyncio.timeout(attempt.deadline and attempt.deadline - time.time())
        idle = asyncio.timeout(silence)
        events = ProviderEvents(attempt, partial(_put_off, idle, silence))
        try:
            async with whole, idle:
                if schema is None:
                    reply = await provider.call(request, meter, events.emit)
                    return Turn(Output(reply.text), reply.session)
                reply, value = await call_structured(provider, self.can, request, meter, events.emit)
                return Turn(json_output(value, schema.paths), reply.session)
        except TimeoutError:
            if whole.expired():
                raise NodeError("timeout", f"Timed out after {(attempt.node.timeout_ms or 0) / 1000:g} s.") from None
            raise NodeError("timeout", f"The agent was silent for {silence:g} s (idle_timeout).") from None
        finally:
            events.close()

    def _request(self, prompt: str, reader: Reader, session: str | None) -> AgentRequest:
        attempt, run, settings = self._attempt, self._attempt.run, self._settings
        env = node_environment(attempt, reader)
        return AgentRequest(
            provider=self.model.provider,
            prompt=prompt,
            cwd=run.cwd,
            env=env,
            session_dir=run.sessions_folder,
            model=self.model.model,
            effort=self.model.effort,
            system_prompt=settings.system_prompt and reader.text(settings.system_prompt),
            system_context=attempt.node.description if run.plan.dialect == "wf" else None,
            allowed_tools=settings.allowed_tools,
            denied_tools=settings.denied_tools,
            max_turns=settings.max_turns,
            schema=attempt.node.schema and attempt.node.schema.document,
            session=session,
            mcp_servers=self._mcp_servers(env),
            options=_rendered(settings.options, reader),
            settings=self._assistant,
        )

    def _mcp_servers(self, env: Mapping[str, str]) -> Mapping[str, Json]:
        mcp, run = self._settings.mcp, self._attempt.run
        if mcp is None:
            return {}
        reason = "provider_unsupported"
        if "mcp" in self.can.options:
            candidates = [os.path.join(folder, mcp.path) for folder in (run.cwd, run.launch.project)]
            found = next(filter(os.path.exists, candidates), None)
            if found or not mcp.optional:
                return read_mcp_servers(found or candidates[0], env)
            reason = "config_missing"
        elif not mcp.optional:
            raise WfError(
                "mcp_unsupported", f"The provider {self.model.provider} cannot use the MCP servers of {mcp.path}."
            )
        self._attempt.diagnostics["mcpUnavailable"] = {"path": mcp.path, "reason": reason}
        return {}

    def _record_spend(self, meter: Meter) -> None:
        if not meter.called:
            return
        attempt = self._attempt
        self.spend = finished_spend(
            attempt.starting_spend,
            tokens=meter.tokens,
            tokens_unknown=meter.tokens_unknown,
            cost_usd=meter.cost_usd,
            cost_partial=meter.cost_partial,
            stop_reason=meter.stop_reason,
            turns=meter.turns,
        )
        if meter.model:
            attempt.binding["model"] = {**attempt.binding["model"], "resolved": reported(meter.model)}
        attempt.run.budgets.charge_call(meter.tokens, self.spend)


def _put_off(timeout: asyncio.Timeout, seconds: float) -> None:
    if not timeout.expired():
        timeout.reschedule(asyncio.get_running_loop().time() + seconds)


def _rendered(option: Any, reader: Reader) -> Any:
    if isinstance(option, Template | JinjaTemplate):
        return reader.text(option)
    if isinstance(option, Mapping):
        return {key: _rendered(value, reader) for key, value in option.items()}
    return [_rendered(each, reader) for each in option] if isinstance(option, list | tuple) else option


def _provider_failure(provider: str, error: ProviderError) -> NodeError:
    details = {"retryAfterMs": error.retry_after_ms, "resetAt": error.reset_at}
    failure: dict[str, Any] = {"class": error.failure_class, "evidence": error.evidence}
    failure |= {key: value for key, value in details.items() if value is not None}
    message = f"The provider {provider} failed ({error.failure_class}): {error.evidence}"
    return NodeError(FAILURE_KINDS.get(error.failure_class, "fatal"), message, failure)
