"""How the scripts read their bindings, give their results and call git.

Each script opens with inline metadata. Without it, uv would install the user's project before running the script.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def variable(name):
    """A large value arrives in a file."""
    if name in os.environ:
        return os.environ[name]
    return Path(os.environ[f"{name}_FILE"]).read_text(encoding="utf-8")


def text(name):
    return variable(f"INPUTS_{name.upper()}")


def data(name):
    return json.loads(text(name) or "null")


def emit(value):
    print(json.dumps(value))


def try_git(*args):
    """Not in text mode, which would turn a carriage return inside a patch into the start of a line."""
    done = subprocess.run(["git", *args], capture_output=True)
    done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    return done


def git(*args):
    done = try_git(*args)
    if done.returncode:
        sys.exit(f"git {args[0]} failed: {done.stderr.strip()}")
    return done.stdout.rstrip("\n")


def git_paths(*args):
    """The output of a command that was given `-z`, decoded so that each name still leads to its file."""
    done = subprocess.run(["git", "--literal-pathspecs", *args], capture_output=True)
    if done.returncode:
        sys.exit(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return [os.fsdecode(path) for path in done.stdout.split(b"\0") if path]


def current_branch():
    return try_git("symbolic-ref", "--quiet", "--short", "HEAD").stdout.strip()
