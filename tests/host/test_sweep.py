"""Whom a sweep chooses. The process table is made up and signals are only recorded, so none is ever sent."""

import signal
from types import SimpleNamespace

import pytest

from wf.host.processes import sweep
from wf.host.processes.process_table import ProcessInfo

INIT, KERNEL, LOGIN, PARENT, US, SIBLING, DAEMON, STRANGER, NODE, NODE_CHILD = 1, 2, *range(9_000_001, 9_000_009)
# The pid, parent, group and session of each.
TABLE = [
    (INIT, 0, 0, 0),
    (KERNEL, 0, 0, 0),
    (DAEMON, INIT, 0, 0),
    (LOGIN, INIT, LOGIN, LOGIN),
    (PARENT, LOGIN, PARENT, PARENT),
    (US, PARENT, PARENT, PARENT),
    (SIBLING, PARENT, PARENT, PARENT),
    (STRANGER, INIT, STRANGER, STRANGER),
    (NODE, US, NODE, NODE),
    (NODE_CHILD, NODE, NODE, NODE),
]


@pytest.fixture
def targets(monkeypatch):
    """What one step of a sweep would signal, given each process's marks. A negative number is a group."""

    def targets(mark="attempt", *, marks=None, sessions=()):
        sent = []
        table = SimpleNamespace(
            all_processes=lambda: [ProcessInfo(*row, started=5.0, running=True) for row in TABLE],
            read_variable=lambda pid, name: (marks or {}).get(pid, ""),
            read_tag=lambda pid: None,
        )
        system = SimpleNamespace(getpid=lambda: US, getsid=lambda pid: PARENT, kill=lambda *call: sent.append(call))
        monkeypatch.setattr(sweep, "process_table", table)
        monkeypatch.setattr(sweep, "os", system)
        sweep.advance_all([sweep.Sweep(sweep.Claim(mark, 0, dict.fromkeys(sessions, 10.0), set()))])
        return [target for target, number in sent if number == signal.SIGTERM]

    return targets


def test_the_attempts_own_session_is_signalled_as_a_group(targets):
    assert targets(sessions=[NODE]) == [-NODE]
    assert targets(marks={NODE: "outer,attempt"}) == [-NODE]


@pytest.mark.parametrize("session", [-1, 0, INIT, LOGIN, PARENT])
def test_a_claim_on_a_session_above_us_is_void(targets, session):
    assert targets(sessions=[session]) == []


@pytest.mark.parametrize("pid", [INIT, LOGIN, PARENT, US])
def test_a_mark_on_us_or_an_ancestor_is_void(targets, pid):
    assert targets(marks={pid: "attempt"}) == []


@pytest.mark.parametrize("pid", [SIBLING, DAEMON])
def test_a_process_in_our_group_or_in_group_0_is_signalled_alone(targets, pid):
    assert targets(marks={pid: "attempt"}, sessions=[0, PARENT]) == [pid]


@pytest.mark.parametrize("mark", ["", "attemp"])
def test_an_empty_or_partial_mark_matches_nothing(targets, mark):
    assert targets(mark, marks={STRANGER: "attempt,", NODE: ","}) == []


@pytest.mark.parametrize("mark", ["", " ", "a b", "a\n", "a,b"])
def test_a_mark_that_would_be_misread_opens_no_ward(guardian, mark):
    with pytest.raises(ValueError, match="one word"):
        guardian.watch(mark)
