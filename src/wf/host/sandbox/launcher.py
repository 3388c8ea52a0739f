"""A script that restricts its own process as its orders say, and then becomes the command. If it cannot, nothing runs.

It starts before every confined program, so it imports only C modules: `ctypes`, `socket` and `signal` would double its
cost. Its arguments are the file of orders, then the command.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import marshal
import posix
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_SECCOMP, _SET_NO_NEW_PRIVS = 22, 38
_TIOCNOTTY = 0x5422
# The rights that Landlock accepts on what is not a folder: write, read, truncate, and connect.
_FILE_RIGHTS = 1 << 1 | 1 << 2 | 1 << 14 | 1 << 16
_TYPE_BITS, _FOLDER, _REGULAR = 0o170000, 0o040000, 0o100000


class _Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Long


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


def _call(name: str, *arguments: int | bytes | None) -> int:
    function = _Function((name, _Libc))  # type: ignore[arg-type]
    result: int = function(*(_Long(each) if isinstance(each, int) else each for each in arguments))
    if result & 0xFFFFFFFF == 0xFFFFFFFF:
        raise OSError(_ctypes.get_errno(), posix.strerror(_ctypes.get_errno()))
    return result


def _pack(size: int, *numbers: int) -> bytes:
    return b"".join(number.to_bytes(size, sys.byteorder) for number in numbers)


def landlock_version() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def _landlock(handled: int, scoped: int, grants: list[tuple[str, int, set[str] | None]]) -> None:
    """A grant with a set of names is for the other entries of that folder, and not for the folder itself."""
    ruleset = _call("syscall", _CREATE_RULESET, _pack(8, handled, 0, scoped), 24, 0)
    for path, rights, but in grants:
        try:
            paths = [path] if but is None else [f"{path}/{name}" for name in posix.listdir(path) if name not in but]
        except OSError:
            continue
        for each in paths:
            try:
                descriptor = posix.open(each, posix.O_PATH | posix.O_NOFOLLOW)
            except OSError:
                continue
            _grant(ruleset, descriptor, rights & handled)
            posix.close(descriptor)
    for output in (1, 2):
        # `> /dev/stderr` opens the log afresh, and that lies in a hidden folder.
        if posix.fstat(output).st_mode & _TYPE_BITS == _REGULAR:
            _grant(ruleset, output, handled)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    posix.close(ruleset)


def _grant(ruleset: int, descriptor: int, rights: int) -> None:
    try:
        if posix.fstat(descriptor).st_mode & _TYPE_BITS != _FOLDER:
            rights &= _FILE_RIGHTS
        if rights:
            _call("syscall", _ADD_RULE, ruleset, 1, _pack(8, rights) + _pack(4, descriptor), 0)
    except OSError:
        return  # What cannot be granted stays refused.


def _keep_capabilities(kept: int) -> None:
    """With no new privileges, not even root gets the others back by starting a program."""
    header, held = _pack(4, 0x20080522, 0), _pack(4, *[0] * 6)
    _call("capget", header, held)
    kept &= int.from_bytes(held[4:8], sys.byteorder)
    _call("capset", header, _pack(4, kept, kept, 0, 0, 0, 0))


def _filter_system_calls(program: bytes) -> None:
    address = _call("memchr", program, program[0], 1)
    _call("prctl", _SET_SECCOMP, 2, _pack(2, len(program) // 8, 0, 0, 0) + _pack(8, address), 0, 0)


def _hand_over_listeners(path: str, addresses: list[tuple[str, int]]) -> None:
    """A socket stays in the network where it was made, so wf can serve these from outside."""
    import _socket

    folder, _, name = path.rpartition("/")
    descriptor = posix.open(folder, posix.O_PATH)
    listeners = []
    for host, port in addresses:
        listeners.append(listener := _socket.socket(_socket.AF_INET6 if ":" in host else _socket.AF_INET))
        listener.bind((host.encode(), port))
        listener.listen(128)
    door = _socket.socket(_socket.AF_UNIX)
    door.connect(f"/proc/self/fd/{descriptor}/{name}")
    door.sendmsg([b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, _pack(4, *(each.fileno() for each in listeners)))])


def _leave_terminal() -> None:
    """A process can type into its controlling terminal. One whose input is a terminal is meant to have it."""
    try:
        if not posix.isatty(0):
            _call("ioctl", posix.open("/dev/tty", posix.O_RDONLY | posix.O_NONBLOCK), _TIOCNOTTY)
    except OSError:
        return


def _given_environment() -> dict[bytes, bytes]:
    """Python may have added a locale to its own."""
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    return {name: value for name, _, value in entries if name}


def _become(argv: list[str], env: dict[bytes, bytes]) -> None:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    folders = env.get(b"PATH", b"/usr/bin:/bin").decode(sys.getfilesystemencoding(), "surrogateescape").split(":")
    status, reason = 127, "command not found"
    for program in [argv[0]] if "/" in argv[0] else [f"{folder or '.'}/{argv[0]}" for folder in folders]:
        try:
            posix.execve(program, argv, env)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            status, reason = 126, str(error.strerror)
    print(f"{argv[0]}: {reason}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    try:
        with open(sys.argv[1], "rb") as file:
            orders = marshal.loads(file.read())
        env = _given_environment()
        _leave_terminal()
        _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if "network" in orders:
            _hand_over_listeners(*orders["network"])
        if "landlock" in orders:
            _landlock(*orders["landlock"])
        if "seccomp" in orders:
            _filter_system_calls(orders["seccomp"])
        _keep_capabilities(orders["capabilities"])
    except OSError as error:
        print(f"wf: the sandbox could not be set up: {error}", file=sys.stderr)
        sys.exit(126)
    _become(sys.argv[2:], env)


if __name__ == "__main__":
    main()
