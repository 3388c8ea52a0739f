import pytest

from wf.language.quoting.bash_outline import pipes_that_hide_a_status


@pytest.mark.parametrize(
    "script",
    [
        "make | tee log",
        "make 2>&1 | tail -n 5 >&2",
        "make |& /usr/bin/tee log; echo done",
        "make |\n  sudo tee log",
        "make|tail",
        "make | tee log | tail",
        "make | tee log || exit 1",
        "if make | tee 'a|b'; then :; fi",
        'last="$(make | tail -1)"',
        "# set -o pipefail\nmake | tee log",
        "make | tee log; set -o pipefail",
        "set -o pipefail; set +o pipefail; make | tee log",
    ],
)
def test_a_hidden_status_is_found(script):
    [(start, end)] = pipes_that_hide_a_status(script)
    assert script[start:end] in ("tee", "tail")


@pytest.mark.parametrize(
    "script",
    [
        "set -euo pipefail\nmake | tee log",
        "make | tee log 2>&1 || true",
        "make | tail || :",
        "make | tee log; exit ${PIPESTATUS[0]}",
        "make | tee log | grep -q PASS",
        "make || tail log",
        "make | tailscale; make | tee-shirt",
        "echo 'a | tee b' \"a | tee b\" # a | tee b",
        "cat <<EOF\nmake | tee log\nEOF",
        "case $1 in head | tail) ;; a|tee|b) ;; esac",
        'test "$(make | tail -1)" = ok',
    ],
)
def test_other_pipes_are_left_alone(script):
    assert not list(pipes_that_hide_a_status(script))
