"""A script that stays inside a sandbox, and runs commands and opens files there for wf's own tools.

So a command costs a fork and not a new sandbox, and all of an attempt's commands share one: a later one can reach and
stop a server that an earlier one left. It leaves when wf closes its input, a socket on which each request arrives as a
new connection. Like `launcher`, it imports little.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import select
import sys

_RESET = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGTSTP", "SIGTTIN", "SIGTTOU", "SIGPIPE", "SIGXFSZ")


def _read(connection: _socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := connection.recv(size - len(data))):
            raise EOFError
        data += chunk
    return data


def _open(connection: _socket.socket, path: str, flags: int) -> None:
    if flags & posix.O_CREAT:
        for end in (index for index, character in enumerate(path) if index and character == "/"):
            if not posix.access(path[:end], posix.F_OK):
                posix.mkdir(path[:end])
    descriptor = posix.open(path, flags | posix.O_NONBLOCK | posix.O_NOCTTY, 0o666)
    connection.sendmsg([b"0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor.to_bytes(4, sys.byteorder))])


def _run(connection: _socket.socket, output: int, argv: list[str], cwd: str, env: dict[str, str]) -> None:
    """Anything more on the connection, or its end, kills the command."""
    posix.chdir(cwd)
    posix.putenv("PATH", env.get("PATH", "/usr/bin:/bin"))
    woken, wake = posix.pipe()
    _signal.signal(_signal.SIGCHLD, lambda *_: posix.write(wake, b"."))
    posix.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake)
    actions = [(posix.POSIX_SPAWN_DUP2, output, 1), (posix.POSIX_SPAWN_DUP2, output, 2)]
    posix.setsid()  # Not through `posix_spawnp`, which cannot do it in portable builds of Python, such as conda's.
    pid = posix.posix_spawnp(
        argv[0],
        argv,
        env,
        file_actions=[*actions, (posix.POSIX_SPAWN_OPEN, 0, "/dev/null", posix.O_RDWR, 0)],
        setpgroup=0,
        setsigdef=[getattr(_signal, name) for name in _RESET],
    )
    while not (ended := posix.waitpid(pid, posix.WNOHANG))[0]:
        if connection.fileno() in select.select([connection.fileno(), woken], [], [])[0]:
            _kill_tree(pid)
            ended = posix.waitpid(pid, 0)
            break
        posix.read(woken, 64)
    code = posix.waitstatus_to_exitcode(ended[1])
    connection.send(b"%d" % (code if code >= 0 else 128 - code))


def _kill_tree(pid: int) -> None:
    # Descendants that left the process group can only be found while their parent lives.
    family = [pid]
    for member in family:
        try:
            for thread in posix.listdir(f"/proc/{member}/task"):
                with open(f"/proc/{member}/task/{thread}/children", "rb") as children:
                    family += map(int, children.read().split())
        except OSError:
            continue
    for target in (-pid, *family):
        try:
            posix.kill(target, _signal.SIGKILL)
        except OSError:
            continue


def _serve(descriptors: list[int]) -> None:
    """The answer is a status, or a negated errno."""
    # A command that signals everything must still have its status told. This process ends when the command does.
    _signal.signal(_signal.SIGTERM, _signal.SIG_IGN)
    for descriptor in descriptors:
        posix.set_inheritable(descriptor, False)
    connection = _socket.socket(fileno=descriptors[0])
    verb, *arguments = marshal.loads(_read(connection, int.from_bytes(_read(connection, 4))))
    try:
        if verb == "run":
            _run(connection, descriptors[1], *arguments)
        else:
            _open(connection, *arguments)
    except (OSError, ValueError) as error:
        connection.send(b"-%d" % (getattr(error, "errno", None) or 22))


def main() -> None:
    requests = _socket.socket(fileno=0)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    while attached := requests.recvmsg(1, _socket.CMSG_SPACE(8))[1]:
        descriptors = memoryview(attached[0][2]).cast("i").tolist()
        if posix.fork() == 0:
            try:
                requests.close()
                posix.open("/dev/null", posix.O_RDONLY)  # Takes the place of the input.
                _serve(descriptors)
            except Exception as error:
                if not isinstance(error, EOFError | ConnectionError):  # Those only mean that wf stopped waiting.
                    posix.write(2, repr(error).encode())
            finally:
                posix._exit(0)
        for descriptor in descriptors:
            posix.close(descriptor)


if __name__ == "__main__":
    main()
