"""Pi speaks ACP through `pi-acp`, which passes on neither options, usage nor failures.

Options go in a script that stands in for `pi`. An extension notes where Pi's session file is and how a request failed.
"""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from wf.language.capabilities import EFFORTS
from wf.language.plan import Json
from wf.providers.acp.agent import Agent, json_lines
from wf.providers.acp.turn import CUT_OFF, Turn
from wf.providers.baselines import total
from wf.providers.protocol import Meter, OutputContractError, ProviderError, SessionLostError
from wf.providers.statuses import class_of_status, retry_after_ms

_TOOLS = {"Glob": ("find",)}
_COMMAND_VARIABLE = "PI_ACP_PI_COMMAND"
_EXTENSION = Path(__file__).with_name("pi_extension.mjs")
# pi-acp would wait for ever on a Pi that died, so the script takes it along.
_SCRIPT = '#!/bin/sh\n{command} "$@" || {{ status=$?; kill -KILL $PPID; exit $status; }}\n'


class Pi(Agent):
    saves_as_it_goes = True

    def prepare(self) -> None:
        self._notes = self.file_for_wf("notes.jsonl")
        program = self.env.get(_COMMAND_VARIABLE, "pi")
        words = [program, *self._fork_flags(), *self._extension_flags(), *self._tool_flags(), *self._prompt_flags()]
        script = self.scratch / "pi"
        script.write_text(_SCRIPT.format(command=shlex.join(words)), encoding="utf-8")
        script.chmod(0o700)
        self.env |= {_COMMAND_VARIABLE: str(script), "WF_PI_NOTES": str(self._notes)}
        self.choices["thought_level"] = _thought_level(self.request.options.get("thinking"), self.request.effort)

    def opened(self, extras: Mapping[str, Json]) -> None:
        self.banner = extras.get("piAcp", {}).get("startupInfo")

    def keep(self, session: str) -> None:
        notes = self._read_notes()
        if not (link := self._link(session)).is_symlink():
            link.symlink_to(notes[0]["file"])

    def review(self, turn: Turn) -> None:
        notes = self._read_notes()
        entries = json_lines(Path(notes[0]["file"]), notes[0]["start"]) if notes else ()
        messages = [entry.get("message") or entry for entry in entries]
        if paid := [message for message in messages if message.get("usage")]:
            # Whatever came over the protocol is in the record too.
            turn.meter.tokens = turn.meter.cost_usd = None
            for message in paid:
                _count(turn.meter, message)
        last = next((message for message in reversed(messages) if message.get("role") == "assistant"), None)
        if not turn.answered or turn.failure is not None:
            return
        if last is None:
            turn.failure = ProviderError("unknown", f"Pi recorded no reply. It said: {turn.text[-500:]}")
            return
        turn.text = "".join(part["text"] for part in last["content"] if part["type"] == "text")
        turn.meter.stop_reason = reason = last["stopReason"]
        with suppress(OSError):  # The work is done: without the link, the next call finds the session gone.
            self.keep(turn.session)
        if reason == "length":
            turn.failure = OutputContractError(CUT_OFF["max_tokens"])
        elif reason in ("error", "aborted"):
            turn.failure = _failure(notes[-1].get("failure", {}), f"pi: {last.get('errorMessage') or reason}")

    def _read_notes(self) -> list[Json]:
        """The agent can write them, so they may not lead wf to a file that is hidden from it."""
        notes, sandbox = list(json_lines(self._notes)), self.request.sandbox
        return [] if notes and sandbox and not sandbox.policy.may_read(notes[0]["file"]) else notes

    def _link(self, session: str) -> Path:
        return Path(self.request.session_dir, f"pi-{quote(session, safe='')}.jsonl").absolute()

    def _fork_flags(self) -> list[str]:
        """pi-acp cannot fork, but Pi can start its new session as a copy."""
        original, self.session = self.session, None
        if original is None:
            return []
        if not self._link(original).is_file():
            raise SessionLostError("Pi no longer has the session")
        return ["--fork", str(self._link(original).resolve())]

    def _extension_flags(self) -> list[str]:
        given = {**self.request.settings, **self.request.options.get("pi", {})}
        flags = ["--extension", str(_EXTENSION)]
        if given.get("enableExtensions") is False:
            return [*flags, "--no-extensions"]
        chosen = {name: value for name, value in given.get("extensionFlags", {}).items() if value is not False}
        return flags + [f"--{name}" if value is True else f"--{name}={value}" for name, value in chosen.items()]

    def _tool_flags(self) -> list[str]:
        allowed, denied = self.tool_lists(_TOOLS)
        flags = ["--exclude-tools", ",".join(denied)] if denied else []
        if allowed is not None:
            flags += ["--tools", ",".join(allowed)] if allowed else ["--no-tools"]
            # Pi keeps its MCP tools unless the list names one.
            flags += [] if any(name.startswith("mcp__") for name in allowed) else ["--no-mcp"]
        return flags

    def _prompt_flags(self) -> list[str]:
        self.preamble = ()
        texts = {"system-prompt": self.request.system_prompt, "append-system-prompt": self.request.system_context}
        flags = []
        for name, text in texts.items():
            if text:
                (self.scratch / name).write_text(text, encoding="utf-8")
                flags += [f"--{name}", str(self.scratch / name)]
        return flags


def _thought_level(thinking: Json, effort: str | None) -> str | None:
    """Pi has one scale for both, and no budget of tokens. A level under `thinking` beats the effort."""
    kind: str | None = thinking.get("type") if isinstance(thinking, Mapping) else thinking
    if kind in ("off", "disabled"):
        return "off"
    if kind in ("enabled", "adaptive"):
        return effort or "medium"
    return kind if kind in EFFORTS else effort


def _failure(noted: Json, evidence: str) -> ProviderError:
    if noted.get("status", 0) >= 400:
        return ProviderError(class_of_status(noted["status"]), evidence, retry_after_ms(noted["headers"]))
    return ProviderError("transient" if noted.get("retryable") else "unknown", evidence)


def _count(meter: Meter, message: Json) -> None:
    usage = message["usage"]
    cache = {"cacheRead": usage["cacheRead"], "cacheWrite": usage["cacheWrite"]}
    tokens = {"input": usage["input"] + sum(cache.values()), "output": usage["output"]} | cache
    meter.tokens = total(meter.tokens or {}, tokens)
    meter.cost_usd = round((meter.cost_usd or 0) + usage["cost"]["total"], 12)
    if tokens["input"]:
        meter.model = message.get("responseModel") or message.get("model") or meter.model
    if message.get("stopReason") in ("error", "aborted") and (message["content"] or tokens["input"]):
        meter.tokens_unknown = True
