"""An agent program that exchanges one JSON object a line over its standard streams."""

import asyncio
import errno
import json
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from wf.host.processes.origin import brand
from wf.language.values import join_surrogates
from wf.providers.protocol import AgentRequest, ProviderError

if TYPE_CHECKING:
    from wf.host.sandbox.session import Sandbox

MAX_MESSAGE_BYTES = 64 * 2**20
EXIT_SECONDS = 2
_STDERR_KEPT = 2000
_LAST_OUTPUT_SECONDS = 0.2


class AgentProcess(asyncio.SubprocessProtocol):
    """Also serves as a transport for the ACP library, whose own reader has no bound on a line."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._messages: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._exited = asyncio.Event()
        self._line = bytearray()
        self._stderr = b""
        self._overflowed = False

    async def send(self, message: dict[str, Any]) -> None:
        if not self._stdin.is_closing():
            # Codex drops, without a word, a message that holds half a character.
            self._stdin.write(join_surrogates(json.dumps(message, ensure_ascii=False)).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        """None once there will be no more."""
        return await self._messages.get()

    async def close(self) -> None:
        self._stdin.close()

    async def wait(self, seconds: float = EXIT_SECONDS) -> None:
        """Gives a program whose input is closed a moment to save its session and leave."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), seconds)

    async def death(self) -> ProviderError:
        """Why the output ended early."""
        if self._overflowed:
            return ProviderError("unknown", f"{self._name} sent a message over {MAX_MESSAGE_BYTES // 2**20} MiB")
        await self.wait()
        code = self._transport.get_returncode()
        if code is None:
            how = "closed its output"
        else:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        said = self._stderr.decode(errors="replace").strip()
        return ProviderError("transient", f"{self._name} {how} before it finished" + (f": {said}" if said else ""))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-_STDERR_KEPT:]
        elif not self._overflowed:
            *line_ends, rest = data.split(b"\n")
            for end in line_ends:
                self._deliver(self._line + end)
                self._line.clear()
            self._line += rest
            if len(self._line) > MAX_MESSAGE_BYTES:
                self._overflowed = True
                self._messages.put_nowait(None)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._messages.put_nowait(None)

    def process_exited(self) -> None:
        self._exited.set()
        # A child may hold the pipe open long after the agent has gone.
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_SECONDS, self._messages.put_nowait, None)

    def _deliver(self, line: bytearray) -> None:
        # Agents and their plugins print banners among the messages.
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict):
                self._messages.put_nowait(message)


@asynccontextmanager
async def spawn(
    name: str,
    command: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    sandbox: "Sandbox | None",
    exit_seconds: float = EXIT_SECONDS,
) -> AsyncIterator[AgentProcess]:
    """The program is asked to leave when the block ends normally, and is killed at once otherwise."""
    loop = asyncio.get_running_loop()
    try:
        if sandbox:
            command = sandbox.wrap([_found(command[0], cwd, env), *command[1:]])
        transport, process = await loop.subprocess_exec(lambda: AgentProcess(name), *command, cwd=cwd, env=env)
    except (OSError, ValueError) as error:
        raise ProviderError("misconfigured", f"{name} cannot be started: {error}") from error
    brand(transport.get_pid(), env)
    try:
        yield process
        await process.close()
        await process.wait(exit_seconds)
    finally:
        if transport.get_returncode() is None:
            if sandbox:
                sandbox.kill(transport.get_pid())
            with suppress(ProcessLookupError):
                transport.kill()
            await process.wait()
        transport.close()


def _found(program: str, cwd: str, env: Mapping[str, str]) -> str:
    """In a sandbox, a missing program would look like one that died."""
    if found := shutil.which(os.path.join(cwd, program) if "/" in program else program, path=env.get("PATH")):
        return found
    raise FileNotFoundError(errno.ENOENT, "No such program", program)


@contextmanager
def scratch_folder(request: AgentRequest) -> Iterator[Path]:
    """For the files that wf hands to the call's program. A confined one can read them, and no agent can change them."""
    os.makedirs(request.session_dir, exist_ok=True)
    with TemporaryDirectory(dir=request.sandbox.folder if request.sandbox else request.session_dir) as folder:
        yield Path(folder)
