"""One entry of `notify`: what is wrong with it, and delivering to it within a time limit.

A URL often is a credential, so no message here holds one.
"""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeAlias

from wf.errors import RefusedError, install_command
from wf.host.secrets import MASK, Masker

Notifier: TypeAlias = Mapping[str, Any]
TIME_LIMIT_SECONDS = 20
SHOWN_BYTES = 500
VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
TONES = {"completed": "success", "failed": "failure", "abandoned": "failure", "cancelled": "warning"}


class Notice(NamedTuple):
    id: str
    """The same in whichever process finds it."""
    event: str
    title: str
    body: str


class Fault(NamedTuple):
    code: str
    message: str
    fix: str


def fault_of(notifier: Notifier, env: Mapping[str, str]) -> Fault | None:
    """A URL whose variable is not set here may be meant for another machine, and passes."""
    if ("url" in notifier) == ("bash" in notifier):
        return Fault("invalid_notifier", "a notifier takes exactly one of `url` and `bash`", "give each its own entry")
    if "bash" in notifier:
        return None
    if find_spec("apprise") is None:
        return Fault("missing_extra", "a notifier's `url` needs the extra `notify`", install_command("apprise"))
    import apprise

    if _unset(notifier["url"], env) or apprise.Apprise().add(_expanded(notifier["url"], env)):
        return None
    fix = "write an Apprise URL, such as slack://TOKEN/CHANNEL or jsons://HOST/PATH"
    return Fault("invalid_notifier", f"Apprise cannot use the URL of the notifier {name_of(notifier)}", fix)


def require_sound(notifiers: Sequence[Notifier], env: Mapping[str, str], is_sent_here: bool = True) -> None:
    """Raises RefusedError. Once a run has started, no notifier stands in its way."""
    for fault in filter(None, (fault_of(notifier, env) for notifier in notifiers)):
        if is_sent_here or fault.code != "missing_extra":
            raise RefusedError(fault.code, f"In `notify`, {fault.message}.\n  fix: {fault.fix}")


def name_of(notifier: Notifier) -> str:
    url = notifier.get("url")
    if url is None:
        return "bash"
    start = VARIABLE.match(url) or re.match(r"\w+://", url)
    return start[0] if start else "url"


class Courier(NamedTuple):
    """Where and with what notifiers are run."""

    cwd: str
    env: Mapping[str, str]
    masker: Masker

    def deliver(self, notifier: Notifier, notice: Notice, run: Mapping[str, Any] | None) -> str | None:
        """Returns what went wrong, if anything did."""
        try:
            if fault := fault_of(notifier, self.env):
                return f"{fault.message}; fix: {fault.fix}"
            problem = (
                self._post(notifier["url"], notice) if "url" in notifier else self._run(notifier["bash"], notice, run)
            )
        except (OSError, ValueError) as error:
            problem = f"it could not start: {error}"
        return problem and self.masker.mask(problem)

    def _post(self, url: str, notice: Notice) -> str | None:
        import apprise

        if unset := _unset(url, self.env):
            return f"${unset[0]} is not set"
        # Apprise's own time limit leaves a thread behind, for which the process would wait at its exit.
        service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
        service.add(_expanded(url, self.env))
        warnings, taken = ["the service did not take it"], threading.Event()

        def post() -> None:
            if service.notify(
                self.masker.mask(notice.body),
                self.masker.mask(notice.title),
                TONES.get(notice.event, "info"),
                body_format="text",
                log_callback=lambda entry, _: warnings.append(entry.message),
            ):
                taken.set()

        posting = threading.Thread(target=post, daemon=True)
        posting.start()
        posting.join(TIME_LIMIT_SECONDS)
        if taken.is_set():
            return None
        return _timed_out() if posting.is_alive() else re.sub(r"\w+://\S+", MASK, warnings[-1])

    def _run(self, script: str, notice: Notice, run: Mapping[str, Any] | None) -> str | None:
        payload = json.dumps({"event": notice.event, "run": self.masker.mask_value(run)}, ensure_ascii=False)
        env = {**self.env, "PWD": self.cwd, "WF_MESSAGE": self.masker.mask(f"{notice.title}\n{notice.body}")}
        env["WF_MESSAGE"] = env["WF_MESSAGE"].replace("\0", "").encode(errors="replace").decode()
        # Files, since a pipe would wait for a command that reads nothing, or for what it leaves in the background.
        with TemporaryFile() as stdin, TemporaryFile() as output:
            stdin.write(payload.encode(errors="replace"))
            stdin.seek(0)
            process = subprocess.Popen(
                ["bash", "-e", "-c", script],
                cwd=self.cwd,
                env=env,
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                exit_code = process.wait(TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return _timed_out()
            output.seek(max(output.seek(0, os.SEEK_END) - SHOWN_BYTES - self.masker.longest, 0))
            tail = self.masker.mask(output.read().decode(errors="replace"))[-SHOWN_BYTES:]
        return f"it exited with code {exit_code}\n{tail}".rstrip() if exit_code else None


def _timed_out() -> str:
    return f"it timed out after {TIME_LIMIT_SECONDS} s"


def _unset(url: str, env: Mapping[str, str]) -> list[str]:
    return [plain or braced for plain, braced in VARIABLE.findall(url) if not env.get(plain or braced)]


def _expanded(url: str, env: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda found: env[found[1] or found[2]].strip(), url)
