"""The programs that run a node's source: bash, uv and bun."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

INSTALL_HINTS = {
    "bash": "install bash with your system's package manager",
    "bun": "npm install --global bun",
    "uv": "pip install uv",
    "tmux": "install tmux with your system's package manager",
    "git": "install git with your system's package manager",
}


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    from shutil import which

    found = which(name, path=env.get("PATH"))
    if found is None and name == "uv":
        # The copy that was installed along with wf, whose folder need not be on PATH.
        try:
            from uv import find_uv_bin

            return find_uv_bin()
        except (ImportError, FileNotFoundError):
            return None
    return found


def program_argv(
    language: str, deps: Sequence[str], env: Mapping[str, str], *, source: str = "", file: str | None = None
) -> list[str]:
    """The command that runs `file`, or else `source`."""
    if language == "bash":
        return ["bash", file] if file else ["bash", "-c", source]
    if language == "typescript":
        return ["bun", "--no-env-file", *(("run", file) if file else ("-e", source))]
    uv = [find_program("uv", env) or "uv", "run", *(f"--with={dep}" for dep in deps)]
    return [*uv, file] if file else [*uv, "python", "-c", source]
