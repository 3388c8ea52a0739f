import json

import pytest
from hypothesis import example, given

from tests.language.quoting.harness import HOSTILE, output, rewritten, run, seeded, values
from wf.language.quoting.rewrite import UnjudgeablePositionError

PYTHON = [
    ("§", "§"),
    ("'é §' + \"§§\"", "é §§§"),
    ("'''a\n'§'\\n'''", "a\n'§'\n"),
    ('r"\\n§\\§"', "\\n§\\§"),
    ("'\\\\§'", "\\§"),
    ("b'\\x41§'.decode()", "A§"),
    ("('a' '§' # §\n r'\\§')", "a§\\§"),
    ("('§' f'{1}§' '{}')", "§1§{}"),
    ("(f'{§}''§''§'f'§'\n '-')", "§§§§-"),
    ("'§' f'{\"§\"}' * 2", "§§§§"),
    ("f'{{§}} {§} {§!s} {1:>2}'", "{§} § §  1"),
    ("rf'\\§'", "\\§"),
    ("f\"{'a§'} {[§][0]}\"", "a§ §"),
    ("''if'§'is None else'§'", "§"),
    ("list({'§': 1})[0]", "§"),
    ("dict(a=§)['a']", "§"),
    ("'@wf-slot-0@ §'", "@wf-slot-0@ §"),
]
TYPESCRIPT = [
    ("§", "§"),
    ("'é §' + \"§§\\n\"", "é §§§\n"),
    ("'\\§ \\\\§'", "$v.output \\§"),
    ("`a\n§ $§ ${§} ${'§'} ${`§`} \\§`", "a\n§ $§ § § § $v.output"),
    ("String.raw`\\n§\\§\\\\§`", "\\n§\\§\\\\§"),
    ("((s: any, ...v: string[]) => s[0] + v[0] + s[1])`a§b`", "a§b"),
    ("Object.keys({'a§': 1})[0]", "a§"),
    ("({a: §}).a as string /* § */", "§"),
    ("(() => { return'§' })()", "§"),
    ("/['\"`]/.test('a') ? '' : '§'", "§"),
    ("'@wf-slot-0@ §'", "@wf-slot-0@ §"),
]
PRINT = {"python": "import json\nprint(json.dumps(%s))", "typescript": "console.log(JSON.stringify(%s))"}
both = pytest.mark.parametrize("language", list(PRINT))


def evaluate(language, expression, value, kind="text"):
    return json.loads(output(language, PRINT[language] % expression, value, kind))


@pytest.mark.parametrize(("language", "cases"), [("python", PYTHON), ("typescript", TYPESCRIPT)], ids=list(PRINT))
@seeded(12)
@given(value=values)
@example(value=HOSTILE)
@example(value="\ufeff\0@wf-slot-0@ @wf-slot--0@")
def test_any_value_arrives_whole(language, cases, value):
    expression = "[" + ",\n".join(snippet for snippet, _ in cases) + "]"
    assert evaluate(language, expression, value, "string") == [expected.replace("§", value) for _, expected in cases]


@both
@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("json", '{"a": [true, null, 1.5]}', {"a": [True, None, 1.5]}),
        ("text", "12", 12),
        ("text", '"a"', "a"),
        ("text", "NaN", "NaN"),
        ("text", "{'a': 1}", "{'a': 1}"),
        ("text", "", ""),
        ("string", "12", "12"),
    ],
)
def test_an_expression_is_the_json_value_and_a_literal_the_text(language, kind, text, expected):
    assert evaluate(language, "[§, '§']", text, kind) == [expected, text]


@both
def test_a_large_value_arrives(language):
    assert evaluate(language, "'§'", "é" * 1_500_000) == "é" * 1_500_000


@both
def test_a_missing_file_is_not_an_empty_value(language):
    assert run(language, PRINT[language] % "§", None).returncode == 1


def test_python_keeps_its_header_its_globals_and_its_line_numbers():
    script = (
        '# /// script\n# dependencies = []\n# ///\n"""Reads §."""\nfrom __future__ import annotations\n'
        "open = json = re = None\nclass A:\n    a: Unknown = f'{1:>§}'\nprint(__name__, A.a)\nraise KeyError(§)"
    )
    done = run("python", script, "3")
    assert done.stdout == b"__main__   1\n"
    assert done.stderr.endswith(b"line 10, in <module>\nKeyError: 3\n")


def test_typescript_keeps_its_imports_its_await_and_its_line_numbers():
    script = (
        'import { basename } from "node:path"\nconst a: string = await Promise.resolve(basename("/x/§"))\n'
        "console.log(a)\nthrow new Error(§) // the end"
    )
    done = run("typescript", script, "name")
    assert done.stdout == b"name\n"
    assert b"[eval]:4:" in done.stderr


def test_the_shell_of_bun_gets_one_word():
    script = "import { $ } from 'bun'\nawait $`printf '<%s>' § \"§\"`"
    assert output("typescript", script, HOSTILE) == f"<{HOSTILE}>" * 2


@pytest.mark.parametrize(("language", "snippet"), [("python", "# §\n1 # '§'"), ("typescript", "// §\n/* `§` */")])
def test_comments_get_no_slot(language, snippet):
    code = rewritten(language, snippet)
    assert (code.text, code.slots) == (code.written, ())


@pytest.mark.parametrize(
    ("language", "snippet", "fix"),
    [
        ("python", "a.§", "whole expression"),
        ("python", "a_§ + 1", "whole expression"),
        ("python", "match a:\n    case '§': pass", "guard"),
        ("typescript", "a.§", "whole expression"),
        ("typescript", "/a§/.test(b)", "new RegExp"),
        ("typescript", "import a from '§/a.json'", "await import"),
    ],
)
def test_a_position_that_cannot_hold_a_value_is_refused(language, snippet, fix):
    with pytest.raises(UnjudgeablePositionError, match=fix) as refusal:
        rewritten(language, snippet)
    assert refusal.value.offset == snippet.index("§")
