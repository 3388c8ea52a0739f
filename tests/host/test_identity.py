import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.processes import eventually, running
from wf.host.processes import process_table
from wf.host.processes.identity import Owner, is_alive, this_process
from wf.records.clock import epoch_seconds, iso, now

OWNER = """
import json, time
from wf.host.processes.identity import this_process
print(json.dumps(this_process()), flush=True)
time.sleep(60)
"""


def test_on_this_host_the_process_decides_and_not_the_heartbeat(started):
    before = time.time()
    child = started.python(OWNER, stdout=subprocess.PIPE)
    owner = Owner(*json.loads(child.stdout.readline()))
    assert owner.pid == child.pid
    assert before - 2 < epoch_seconds(owner.started_at) < time.time() + 2
    assert is_alive(owner, None)
    process = psutil.Process(child.pid)
    process.suspend()
    assert is_alive(owner, iso(before - 3600))
    child.kill()
    eventually(lambda: not running(process))
    assert not is_alive(owner, now()), "a zombie"
    child.wait()
    assert not is_alive(owner, now())


def test_without_proc_an_owner_outlives_a_step_of_the_clock(started, monkeypatch):
    """As on macOS, where psutil then shifts every process's creation time."""
    without_proc = "from wf.host.processes import process_table; process_table.HAS_PROC = False"
    child = started.python(without_proc + OWNER, stdout=subprocess.PIPE)
    owner = Owner(*json.loads(child.stdout.readline()))
    create_time = psutil.Process.create_time
    monkeypatch.setattr(process_table, "HAS_PROC", False)
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: create_time(process) + 3600)
    assert is_alive(owner, None)
    assert not is_alive(owner._replace(pid=os.getpid()), now()), "a reused pid"
    child.kill()
    child.wait()
    assert not is_alive(owner, now())


def test_a_reused_pid_is_not_the_owner(started):
    later = started.popen(["sleep", "60"])
    assert is_alive(this_process(), None)
    assert not is_alive(this_process()._replace(pid=later.pid), now())


@pytest.mark.parametrize(("age", "alive"), [(1, True), (31, False), (None, False)])
def test_on_another_host_the_heartbeat_decides(age, alive):
    owner = this_process()._replace(host="elsewhere")
    assert is_alive(owner, age and iso(time.time() - age)) is alive


def test_the_same_pid_and_start_time_in_an_earlier_boot_is_not_the_owner():
    _, namespace, start = this_process().birth.split("/")
    owner = this_process()._replace(birth=f"earlier/{namespace}/{start}")
    assert not is_alive(owner, iso(psutil.boot_time() - 5))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_program_name_with_brackets_and_spaces_is_read(started, folder):
    (folder / "a) Z 1 (b").symlink_to("/bin/sh")
    child = started.popen(["./a) Z 1 (b", "-c", "read x"], stdin=subprocess.PIPE)
    found = process_table.describe(child.pid)
    assert (found.parent, found.running) == (os.getpid(), True)
