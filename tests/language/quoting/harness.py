"""Rewrites and runs snippets in which `§` stands for the reference `$v.output`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st

from tests.support.programs import require
from wf.language.plan import OutputRef
from wf.language.quoting.program import Filled, program
from wf.language.quoting.rewrite import rewrite

HOSTILE = 'it\'s "q" $(touch pwned) `touch pwned` a[$(touch pwned)] ${HOME} {x} \\n * & \\& é\r\nEOF\n\tWF_END\n\n'
PIECES = [*"'\"`\\$*?[]{}()&|;#!~%<> \t\n\r\x01\x7f\ufeffé😀", "$(touch pwned)", "\nEOF\n", "-n", "@wf-slot-0@", "$&"]
values = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=1), max_size=12).map("".join)


def seeded(examples):
    """Each example starts a process, so shrinking a failure would take minutes."""
    return settings(max_examples=examples, phases=[Phase.explicit, Phase.generate])


def rewritten(language, snippet):
    written = snippet.replace("§", "$v.output")
    spans = [(*found.span(), OutputRef("v")) for found in re.finditer(r"\$v\.output", written)]
    return rewrite(language, written, spans)


def command(language):
    if language == "python":
        return [sys.executable, "-c"]
    if language == "typescript":
        return [require("bun"), "--no-env-file", "-e"]
    return [os.environ.get("WF_TEST_BASH") or require("bash"), "-c"]


def run(language, snippet, value, kind="text", **env):
    """The finished process, with its streams as bytes. A value of None leaves the slot's file missing."""
    code = rewritten(language, snippet)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, 'it\'s a "café" $x\\')
        if value is not None:
            file.write_bytes(value.encode())
        source = program(code, [Filled(str(file), kind)] * len(code.slots))
        done = subprocess.run(
            [*command(language), source],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": folder, "LC_ALL": "C.UTF-8", **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        assert not Path(folder, "pwned").exists()
    return done


def output(language, snippet, value, kind="text", **env):
    done = run(language, snippet, value, kind, **env)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()
