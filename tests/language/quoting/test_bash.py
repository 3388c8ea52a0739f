import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.language.quoting.bash_cases import ARITHMETIC, NOISE, PRELUDE, TEXT
from tests.language.quoting.harness import HOSTILE, output, rewritten, run, seeded, values
from wf.language.plan import InputRef, Slot, VariableRef
from wf.language.quoting.program import is_shell_number
from wf.language.quoting.rewrite import UnjudgeablePositionError, rewrite


@pytest.mark.parametrize(("snippet", "expected"), TEXT)
def test_a_value_arrives_whole(snippet, expected):
    code = rewritten("bash", snippet)
    assert [slot.numeric for slot in code.slots] == [False]
    assert code.text.count("\n") == snippet.count("\n")
    assert output("bash", PRELUDE + snippet, HOSTILE) == expected.replace("§", HOSTILE)


@seeded(15)
@given(values, st.permutations(TEXT + [(noise, "") for noise in NOISE]), st.sampled_from(["C", "C.UTF-8"]))
@example("", TEXT, "C")
@example("*", TEXT, "C")
@example("($(touch pwned))", TEXT, "C")
@example("a[$(touch pwned)]", TEXT, "C")
def test_any_value_arrives_whatever_surrounds_it(value, cases, locale):
    script = PRELUDE + "".join(f"{snippet}\nprintf '\\0'\n" for snippet, _ in cases)
    printed = output("bash", script, value, LC_ALL=locale).split("\0")
    assert printed[:-1] == [expected.replace("§", value) for _, expected in cases]


@pytest.mark.parametrize("snippet", ARITHMETIC)
def test_arithmetic_takes_a_number(snippet):
    assert [slot.numeric for slot in rewritten("bash", snippet).slots] == [True]
    assert output("bash", PRELUDE + snippet, "7") == "<7>"


@seeded(10)
@given(st.integers(-(2**63) + 1, 2**63 - 1), st.sampled_from(["{}", "{:+}", "{:>24}"]))
def test_any_shell_number_keeps_its_value(number, spelling):
    value = spelling.format(number)
    script = "((a = §)); let b=§; declare -i c=§; [[ § -eq $a ]] && echo $((§)) $((0 -§)) $((1-(§)-1)) $a $b $c"
    assert is_shell_number(value)
    assert output("bash", script, value).split() == [str(sign * number) for sign in (1, -1, -1, 1, 1, 1)]


@seeded(150)
@given(st.lists(st.sampled_from(NOISE + [snippet.replace("§", "a") for snippet, _ in TEXT]), max_size=6), st.data())
def test_other_code_changes_no_verdict(others, data):
    snippet = data.draw(st.sampled_from(ARITHMETIC + [snippet for snippet, _ in TEXT]))
    others.insert(data.draw(st.integers(0, len(others))), snippet)
    script = "\n".join(others)
    code = rewritten("bash", script)
    assert [slot.numeric for slot in code.slots] == [snippet in ARITHMETIC]
    assert rewritten("bash", snippet).text in code.text or "WF_END" in script


@pytest.mark.parametrize(
    ("snippet", "fix"),
    [
        ("[[ -v § ]]", "fixed name"),
        ('[ -v "§" ]', "fixed name"),
        ("printf -v § x", "fixed name"),
        ("read -r a §", "fixed name"),
        ("unset §", "fixed name"),
        ('declare "§"', "fixed name"),
        ("local x_§=1", "fixed name"),
        ("declare -n x=§", "fixed name"),
        ("echo ${§}", "fixed name"),
        ("echo ${!§}", "fixed name"),
        ("declare -a x=§", "element"),
        ('declare -a x="(§)"', "element"),
        ("x=(); declare x=§", "element"),
        ("x[1]=a; typeset x+=§", "element"),
        ("f() { local -A x; local x=§; }", "element"),
        ("read -ra x <<<a; declare x=§", "element"),
        ("mapfile -t x <f; declare x=§", "element"),
        ('declare c[1]="§"', "some versions"),
        ("f() { local c[0]+=a§; }", "some versions"),
        ("export -a x=§", "some versions"),
        ("echo {1..§}", "seq"),
        ("cat <<§\na\n", "fixed word"),
        ("echo 'open §", "check the quotes"),
        ('echo "open §', "check the quotes"),
        ("cat <<EOF\n$(echo §\nEOF", "check the quotes"),
        ("echo \0 §", "NUL"),
    ],
)
def test_a_position_that_cannot_be_kept_as_data_is_refused(snippet, fix):
    with pytest.raises(UnjudgeablePositionError, match=fix) as refusal:
        rewritten("bash", "# é\n" + snippet)
    assert refusal.value.offset == 4 + snippet.index("§")


def test_an_offset_pairs_each_question_mark_with_a_colon_as_bash_3_2_expects():
    offset = rewritten("bash", "${s:§:1}").text.removeprefix("${s:").removesuffix(":1}")
    assert re.findall("[?:]", offset) == ["?", ":"]


def test_comments_and_escaped_references_get_no_slot():
    code = rewritten("bash", "# §\necho \\§ # it's `§`\n")
    assert (code.text, code.slots) == (code.written, ())


def test_equal_references_share_a_slot_and_equal_names_do_not():
    name, variable = InputRef("DOCS_DIR"), VariableRef("DOCS_DIR")
    code = rewrite("bash", "echo $A $B $(($A))", [(5, 7, name), (8, 10, variable), (14, 16, name)])
    assert code.slots == (Slot(name, True), Slot(variable, False))
    assert [type(slot.ref) for slot in code.slots] == [InputRef, VariableRef]


def test_a_redirect_target_is_one_file():
    assert output("bash", "echo hi > §; cat < §; cat 'a *'", "a *") == "hi\nhi\n"


def test_an_unfinished_heredoc_runs_to_the_end():
    assert output("bash", "cat <<'EOF'\n$e §\n", HOSTILE) == f"$e {HOSTILE}\n"


def test_a_large_value_is_never_exported():
    script = "set -a; printf %s § | wc -c; cat <<'EOF' | wc -c\n§\nEOF\nenv | grep -c _wf_ || :"
    assert output("bash", script, "é\n" * 1_000_000, SHELLOPTS="allexport").split() == ["3000000", "3000001", "0"]


def test_a_missing_file_is_not_an_empty_value():
    done = run("bash", "echo ran §", None)
    assert (done.returncode, done.stdout) == (1, b"")


def test_a_function_exported_to_another_shell_fails_without_the_value():
    done = run("bash", "f() { echo ran §; }; export -f f; bash -c f", "x")
    assert done.returncode != 0
    assert done.stdout == b""


def test_the_script_starts_as_it_would_alone():
    assert output("bash", '#!/bin/bash\necho "$? $# ${#IFS} $LC_ALL" §\n[ $LINENO -le 3 ]', "x") == "0 0 3 C.UTF-8 x\n"


def test_only_integers_are_shell_numbers():
    assert all(map(is_shell_number, ["0", "-12", "+3", "08", "     3", str(2**63 - 1)]))
    assert not any(map(is_shell_number, ["", " ", "1.5", "1e3", "1+1", "x", "1\n", "٣", "--1", str(2**63), "9" * 9999]))
