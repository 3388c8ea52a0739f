import subprocess
import sys

import pytest

from tests.language.quoting.harness import rewritten
from wf.language.quoting.program import program


def parsers_imported_by(statements):
    script = (
        "import sys\n"
        "from wf.language.plan import Code, InputRef, Slot\n"
        "from wf.language.quoting.program import Filled, program\n"
        "from wf.language.quoting.rewrite import rewrite\n"
        f"{statements}\n"
        "print(*sorted(name for name in sys.modules if name.startswith('tree_sitter') and '.' not in name))"
    )
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()


def test_code_without_references_needs_no_parser():
    statements = "for name in ('bash', 'python', 'typescript'): program(rewrite(name, 'a(\"$HOME\")', []), [])"
    assert parsers_imported_by(statements) == []


def test_running_rewritten_code_needs_no_parser():
    statements = "program(Code('bash', '', '', (Slot(InputRef('a')),)), [Filled('file', 'text')])"
    assert parsers_imported_by(statements) == []


@pytest.mark.parametrize("language", ["bash", "python", "typescript"])
def test_a_reference_loads_only_the_grammar_of_its_language(language):
    statements = f"rewrite({language!r}, '$INPUTS.a', [(0, 9, InputRef('a'))])"
    assert parsers_imported_by(statements) == ["tree_sitter", f"tree_sitter_{language}"]


def test_every_slot_needs_a_value():
    with pytest.raises(ValueError, match="1 slots, but 0 values"):
        program(rewritten("bash", "echo §"), [])
