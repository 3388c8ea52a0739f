"""One attempt's sandbox, from before its first process until what it should not have changed is put back."""

import errno
import fcntl
import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO, Literal

from wf.errors import WfError
from wf.host.sandbox import REPORT_SOCKET, hints, reports
from wf.host.sandbox.choice import choose
from wf.host.sandbox.commands import Command, Resident
from wf.host.sandbox.mechanism import Mechanism
from wf.host.sandbox.places import without_secrets
from wf.host.sandbox.policy import Access, Policy, within
from wf.host.sandbox.proxy import Proxy
from wf.host.sandbox.sockets import Servers
from wf.host.sandbox.undo import Undone, Watch, in_brief

_FLAGS = {"rb": os.O_RDONLY, "r+b": os.O_RDWR, "wb": os.O_WRONLY | os.O_CREAT | os.O_TRUNC}


class Sandbox:
    """Made by `confine`."""

    def __init__(
        self, policy: Policy, mechanism: Mechanism, folder: str, env: dict[str, str], withheld: set[str]
    ) -> None:
        self.policy = policy
        self.mechanism = mechanism
        self.folder = folder
        """For files that wf hands in. This sandbox can read them, no other can, and none can change them."""
        self.outbox = f"{folder}/outbox"
        """For files that a confined program leaves for wf. No other sandbox can read or change them."""
        self.env = env
        """The whole environment for confined processes."""
        self.warnings: list[str] = []
        """To show when the attempt starts."""
        self.undone: list[Undone] = []
        """Filled when the sandbox closes. Anything here must fail the node."""
        self.settings_put_back: list[Undone] = []
        """The same, but no failure: the program and its user both change its settings in good faith."""
        self._withheld = withheld
        self._refused_hosts: list[str] = []

    def wrap(self, argv: Sequence[str]) -> list[str]:
        """The same command, confined. Start it with `env`. Each start is a sandbox apart, under the same policy."""
        return [*self._prefix, *argv]

    def kill(self, pid: int) -> None:
        """Kills the program behind a wrapped command. Under bubblewrap, `pid` is only the process that waits for it."""
        import psutil

        with suppress(psutil.Error):
            for process in (pending := [psutil.Process(pid)]):
                if process.name() == "bwrap":
                    pending += process.children()
                else:
                    process.kill()

    def wrapper_script(self, program: str) -> str:
        """An executable that runs the program confined, for an SDK that takes only a path.

        An SDK adds wf's own environment to the one that it is given, so the script removes the secrets again.
        """
        unwanted = self._withheld | (set(os.environ) - set(without_secrets(os.environ, self.env)))
        argv = ["/usr/bin/env", *(word for name in sorted(unwanted) for word in ("-u", name)), *self.wrap([program])]
        descriptor, path = tempfile.mkstemp(prefix=f"{os.path.basename(program)}-", dir=self.folder)
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o700)
            file.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'))
        return path

    async def start(self, argv: Sequence[str], cwd: str, output: int) -> Command:
        """Starts a tool's command with no input, writing to the descriptor. All such commands share one sandbox."""
        return await self._resident.start(argv, cwd, self.env, output)

    async def open(self, path: str, mode: Literal["rb", "r+b", "wb"] = "rb") -> BinaryIO:
        """Opens a regular file from inside, so that no swap of a link gets past the policy. Raises OSError.

        `wb` makes the folders that it needs. A relative path starts at the checkout.
        """
        path = os.path.join(self.policy.checkout, path)
        if self.policy.access(path) < (Access.READ if mode == "rb" else Access.WRITE):
            raise PermissionError(hints.about_path(self.policy, path))
        descriptor = await self._resident.open(path, _FLAGS[mode])
        if not stat.S_ISREG(kind := os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EISDIR if stat.S_ISDIR(kind) else errno.EINVAL, "Not a regular file", path)
        return open(descriptor, mode)

    def explain(self, output: str) -> list[str]:
        """For a node that failed with this output: which key would allow each thing that was refused."""
        frozen, withheld = self.mechanism.frozen(self.policy), sorted(self._withheld)
        return hints.hints(self.policy, output, refused_hosts=self._refused_hosts, withheld=withheld, frozen=frozen)

    def _set_up(self, stack: AsyncExitStack, on_report: reports.Receiver | None) -> None:
        """What is set up first is closed last, so files are put back once no more commands can start."""
        policy, mechanism = self.policy, self.mechanism
        paths = mechanism.unprotected(policy) | policy.watched
        settings = {path for path in paths if within(path, policy.own)}
        self._watch(stack, policy.repository, paths - settings, self.undone)
        self._watch(stack, os.pathsep.join(sorted(policy.own)), settings, self.settings_put_back)
        if cause := mechanism.frozen(policy).get(policy.checkout):
            self.warnings.append(hints.about_frozen(policy.checkout, cause))
        servers, network = Servers(), None
        stack.push_async_callback(servers.close)
        if on_report:
            self.env[REPORT_SOCKET] = f"{self.folder}/reports"
            servers.serve_path(self.env[REPORT_SOCKET], partial(reports.answer, on_report))
        if policy.domains is not None:
            proxy = Proxy(policy, dict(self.env), servers)
            if mechanism.has_private_network:
                network = proxy.serve_private_network(f"{self.folder}/network")
            elif policy.domains or policy.model_hosts:
                proxy.serve_loopback()
            self.env |= proxy.env
            self._refused_hosts = proxy.refused
        self._prefix = mechanism.prefix(policy, self.folder, network)
        self._resident = Resident(self._prefix, self.env, self.folder)
        stack.push_async_callback(self._resident.close)

    def _watch(self, stack: AsyncExitStack, subject: str, paths: Collection[str], put_back: list[Undone]) -> None:
        def close() -> None:
            for each in watch.close():
                (put_back if each.is_put_back else self.undone).append(each)

        if paths:
            watch = Watch(self.policy.folder, subject, paths)
            stack.callback(close)
            self.warnings += [f"After an attempt that was killed: {each}" for each in in_brief(watch.left_over)]


@asynccontextmanager
async def confine(
    policy: Policy,
    env: Mapping[str, str],
    *,
    keep: Collection[str] = (),
    on_report: reports.Receiver | None = None,
    mechanism: Mechanism | None = None,
) -> AsyncIterator[Sandbox]:
    """Raises WfError, before anything runs, if the policy cannot be enforced.

    `env` is the attempt's, with its tree's mark: that is how a sweep finds what runs inside. Its secrets are withheld,
    except those named in `keep`. Closing ends no process that the attempt left, but shuts a closed network's way out.
    """
    async with AsyncExitStack() as stack:
        try:
            mechanism = mechanism or choose(policy, os.environ)
            mechanism.check(policy)
            folder = stack.enter_context(_own_folder(policy.folder))
            os.mkdir(f"{folder}/outbox")
            policy = replace(policy, rules={**policy.rules, folder: Access.READ, f"{folder}/outbox": Access.WRITE})
            inside = {**without_secrets(env, keep), **policy.caches}
            if not policy.may_write(policy.temp) or policy.temp in mechanism.frozen(policy):
                temp = inside["TMPDIR"] = _temp_below(policy.temp)
                policy = replace(policy, temp=temp, rules={**policy.rules, temp: Access.WRITE})
            inside.pop(REPORT_SOCKET, None)
            sandbox = Sandbox(policy, mechanism, folder, inside, set(env) - set(inside) - {REPORT_SOCKET})
            sandbox._set_up(stack, on_report)
        except OSError as error:
            raise WfError("sandbox_failed", f"The sandbox could not be set up: {error}") from error
        yield sandbox


@contextmanager
def _own_folder(parent: str) -> Iterator[str]:
    """Locked while in use, so that those which killed runners left can be told apart and removed."""
    with _locked(parent, fcntl.LOCK_EX):
        for name in os.listdir(parent):
            if name.startswith("live-"):
                with suppress(OSError), _locked(f"{parent}/{name}", fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(f"{parent}/{name}")
        folder = tempfile.mkdtemp(prefix="live-", dir=parent)
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


@contextmanager
def _locked(folder: str, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _temp_below(temp: str) -> str:
    """It stays, like the folder that it stands in for: a node may pass a temporary file to a later one."""
    folder = f"{temp}/wf-{os.getuid()}"
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return folder if is_ours else tempfile.mkdtemp(prefix="wf-", dir=temp)
