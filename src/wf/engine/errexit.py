"""Makes bash stop at a command that fails, and learns which line that was."""

import os
import shlex

from wf.host.secrets import Masker
from wf.records.wording import excerpt

# What goes before a script shares its first line, so that line numbers stay the author's.
ERREXIT = "set -e; "
# Nothing is noted after `set +e`, or in a sourced file. Old versions of bash count from 0, hence the subtraction.
_NOTE_THE_LINE = (
    """trap '{ [[ $- != *e* || ${BASH_SOURCE:-$0} != "$0" ]] """
    """|| echo $((LINENO - '$LINENO' + 1)) >|"$_wf_note" || :; } 2>/dev/null' ERR; """
)
_SHOWN_OF_A_LINE = 200


def noting_the_line(script: str, note: str) -> str:
    """The start for a script that has bash write to the file `note` where `-e` stopped it.

    A single line gets none: its number says nothing, and without a trap bash saves a fork.
    """
    return f"_wf_note={shlex.quote(note)}; {_NOTE_THE_LINE}" if "\n" in script.strip() else ""


def failing_line(script: str, note: str, masker: Masker) -> str:
    """Such as ` at line 2 (make test)`, or nothing if bash left no note. The note is used up."""
    try:
        with open(note) as file:
            os.unlink(note)
            number = int(file.read())
        line = masker.mask(script.split("\n")[number - 1].strip())
    except (OSError, ValueError, IndexError):
        return ""
    return f" at line {number} ({excerpt(line, _SHOWN_OF_A_LINE)})"
