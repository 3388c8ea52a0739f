"""Triggers with an injected clock. No dispatcher ticks unless a test says so, and so their runs stay pending."""

import json
import os
import signal

import psutil
import pytest

from tests.support.project import eventually
from wf.language.places import find_places
from wf.records.clock import Clock, epoch_seconds, iso
from wf.runs.cancel import cancel_run
from wf.runs.context import Context
from wf.runs.status import liveness
from wf.runs.triggers import base, starting
from wf.runs.triggers.listing import triggers_document
from wf.runs.triggers.polls import serve_poll
from wf.runs.triggers.schedules import serve_schedule

HOOK = "webhook: {secret: HOOK_SECRET}"


class SetClock(Clock):
    moment = 2e9

    def time(self):
        return self.moment


class Site:
    def __init__(self, project):
        self.project, self.clock, self._starters = project, SetClock(), []
        self.context = Context(find_places(str(project.dir)), self.clock)

    def define(self, on, bash="'true'"):
        text = f"on: {{{on}}}\ninputs: {{n: {{type: integer, default: 0}}}}\nnodes: [{{id: a, bash: {bash}}}]\n"
        self.project.write(".wf/workflows/job.yaml", text)

    def serve(self):
        """As a new server would."""
        self.starter = starting.Starter(self.context)
        self._starters.append(self.starter)
        [self.trigger] = self.starter.catalog.triggers.values()

    def at(self, timestamp):
        self.clock.moment = epoch_seconds(timestamp)
        return serve_schedule(self.starter, self.trigger)

    def poll(self, output=None):
        if output is not None:
            (self.project.home / "list").write_text(output if isinstance(output, str) else json.dumps(output))
        self.clock.moment += 60
        serve_poll(self.starter, self.trigger)

    def keys(self):
        launches = (self.context.store.runs.launch(row.id) for row in reversed(self.context.newest()))
        return [launch["key"].partition(":")[2] for launch in launches]

    def cancel_all(self):
        for row in self.context.newest(["pending"]):
            cancel_run(self.context, row, "")

    def listed(self):
        return triggers_document(self.context)["triggers"][0]

    def survey_until(self, condition):
        def has_come():
            self.starter.dispatcher.survey()
            self.starter.dispatcher.tick()
            return condition()

        return eventually(has_come, 90)

    def close(self):
        for starter in self._starters:
            starter.guardian.close()
            starter.base.close()
        self.context.close()


@pytest.fixture
def site(project, monkeypatch):
    monkeypatch.setattr(starting, "FRESH_SECONDS", 0)
    monkeypatch.setenv("HOOK_SECRET", "dummy-hook-secret")
    made = Site(project)
    yield made
    made.close()


@pytest.mark.parametrize(
    ("cron", "day", "times"),
    [
        ("30 2 * * *", "2027-03-28", ["01:00"]),
        ("30 2 * * *", "2027-10-31", ["00:30"]),
        ("30 * * * *", "2027-03-28", ["00:30", "01:30", "02:30"]),
        ("30 * * * *", "2027-10-31", ["00:30", "01:30", "02:30"]),
    ],
)
def test_a_schedule_is_right_when_the_clocks_change(site, cron, day, times):
    site.define(f"schedule: [{{cron: '{cron}', timezone: Europe/Berlin}}]")
    site.serve()
    for minutes in range(0, 180, 10):
        assert site.at(iso(epoch_seconds(f"{day}T00:00Z") + minutes * 60)) > site.clock.moment
        site.cancel_all()
    assert site.keys() == [f"{day}T{each}:00.000Z" for each in times]


def test_a_schedule_makes_up_one_time_and_skips_while_its_run_is_unfinished(site):
    site.define("schedule: [{cron: '* * * * *'}]")
    site.serve()
    site.at("2027-01-01T00:00:30Z")
    site.serve()
    site.at("2028-01-01T00:00:30Z")
    site.at("2028-01-01T00:01:00Z")
    site.cancel_all()
    site.at("2028-01-01T00:01:30Z")
    site.at("2028-01-01T00:02:00Z")
    assert site.keys() == ["2028-01-01T00:00:00.000Z", "2028-01-01T00:02:00.000Z"]
    assert site.listed()["next_at"] == "2028-01-01T00:03:00.000Z"


def test_a_time_whose_run_is_refused_stays_due(site, project, monkeypatch, caplog):
    project.write(".wf/workflows/job.yaml", "on: {schedule: [{cron: '0 2 * * *'}]}\nnodes: [{id: a, prompt: Hi}]")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    site.serve()
    site.at("2027-01-01T01:00:00Z")
    again = iso(site.at("2027-01-01T02:00:00Z"))
    assert "ANTHROPIC_API_KEY" in site.listed()["error"] and "ANTHROPIC_API_KEY" in caplog.text
    project.write(".wf/.env", "ANTHROPIC_API_KEY=dummy-key-for-tests")
    site.at(again)
    assert (again, site.keys()) == ("2027-01-01T02:01:00.000Z", ["2027-01-01T02:00:00.000Z"])


def test_a_poll_that_fails_or_prints_rubbish_starts_nothing(site):
    site.define("poll: {every: 1m, bash: cat ~/list | cat, key: id, inputs: {n: n}}")
    site.serve()
    for output, said in [(None, "code 1"), ("<html>", "not print JSON"), ({}, "array"), ([{"id": 1}, 2], "Item 2")]:
        site.poll(output)
        assert said in site.listed()["error"] and site.keys() == []
    site.poll([{"id": 1, "n": "many"}, {"id": 2}])
    assert "Item 1" in site.listed()["error"] and site.keys() == ["2"]
    site.poll([{"id": 1, "n": "5"}, {"id": "2"}])
    assert site.listed()["error"] is None and site.keys() == ["2", "1"]


def test_a_polls_error_shows_no_secret_of_the_config(site, project):
    project.write(".wf/config.yaml", "env: {FORGE_TOKEN: made-up-0123456789}")
    site.define("poll: {every: 1m, bash: echo refused $FORGE_TOKEN >&2; false, key: id}")
    site.serve()
    site.poll()
    assert site.listed()["error"].endswith("refused [REDACTED]")


def test_a_key_stays_used_after_its_run_is_deleted(site):
    site.define("poll: {every: 1m, bash: cat ~/list, key: id}")
    site.serve()
    site.poll([{"id": 1}])
    site.context.store.runs.delete([site.context.find("last").id])
    site.poll()
    assert site.keys() == [] and site.listed()["last_run"] is None


def test_a_repository_without_a_commit_is_told_to_commit(site, project):
    site.define(HOOK)
    project.git("init", "-q")
    refusal = project.json("triggers", code=2)
    assert refusal["error"] == "no_commit" and "Commit the workflows" in refusal["message"]


def test_only_what_is_committed_on_the_base_counts(site, project):
    site.define("poll: {every: 1m, bash: bash list.sh, key: id}")
    project.write("list.sh", """echo '[{"id": "committed"}]'""")
    project.commit()
    site.serve()
    project.git("checkout", "-qb", "other")
    project.write("list.sh", """echo '[{"id": "edited"}]'""")
    project.commit()
    project.write(".wf/workflows/job.yaml", "on: {poll: [half")
    project.write(".wf/config.yaml", "env: [half")
    site.starter.refresh(60)
    site.poll()
    assert site.keys() == ["committed"] and site.listed()["error"] is None


def test_a_run_comes_from_the_fetched_base_and_can_be_reloaded_and_merged(site, project, tmp_path):
    site.define(HOOK, "echo old > made")
    first = project.commit()
    site.define(HOOK, "echo new > made; exit 1")
    second = project.commit()
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "forge.git"))
    project.git("remote", "add", "origin", str(tmp_path / "forge.git"))
    project.git("reset", "-q", "--hard", first)
    site.serve()
    site.starter.refresh(60)
    site.starter.start(site.starter.current(site.trigger), "1", {})
    site.survey_until(lambda: site.context.find("last").status == "failed")
    assert site.context.find("last").document["workspace"]["base_sha"] == second
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (first, "")
    project.git("merge", "-q", second)
    site.define(HOOK, "echo mended >> made")
    project.commit()
    project.wf("resume", "last", "--reload")
    project.wf("merge", "last")
    assert project.words("made") == ["new", "mended"]


def test_with_a_remote_no_local_ref_decides_what_runs(site, project, tmp_path):
    site.define("poll: {every: 1m, bash: cat list, key: id}")
    project.write("list", '[{"id": "pushed"}]')
    pushed = project.commit()
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "forge.git"))
    project.git("remote", "add", "origin", str(tmp_path / "forge.git"))
    project.write("list", '[{"id": "unpushed"}]')
    unpushed = project.commit()
    site.serve()
    site.starter.refresh(60)
    site.poll()
    site.survey_until(lambda: site.context.find("last").status == "completed")
    assert site.context.find("last").document["workspace"]["base_sha"] == pushed

    project.git("update-ref", f"refs/remotes/origin/{project.git('branch', '--show-current')}", unpushed)
    project.git("replace", "--force", f"{pushed}:list", f"{unpushed}:list")
    (tmp_path / "forge.git").rename(tmp_path / "away")
    site.serve()
    site.starter.refresh(60)
    site.poll()
    assert site.keys() == ["pushed"]


def test_a_base_that_cannot_follow_its_remote_is_listed(site, project, tmp_path, monkeypatch):
    def problem():
        site.starter.refresh(60)
        return triggers_document(site.context)["error"]

    site.define(HOOK)
    project.commit()
    project.git("remote", "add", "origin", str(tmp_path / "forge.git"))
    site.serve()
    assert "Could not fetch" in problem()
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "forge.git"))
    assert problem() is None
    project.git("-C", str(tmp_path / "forge.git"), "branch", "-m", "elsewhere")
    assert "Push it there" in problem()
    project.git("config", "remote.origin.uploadpack", "sleep 600;:")
    monkeypatch.setattr(base, "FETCH_SECONDS", 0.2)
    assert "took over" in problem()


def test_a_broken_workflow_and_a_missing_secret_are_listed(site, project):
    site.define("webhook: {secret: UNSET_SECRET}")
    project.write(".wf/workflows/torn.yaml", "on: {poll: [half")
    project.write(".wf/workflows/plain.yaml", "nodes: [half")
    errors = {each["workflow"]: each["error"] for each in triggers_document(site.context)["triggers"]}
    assert list(errors) == ["job", "torn"] and "UNSET_SECRET" in errors["job"] and "torn.yaml:1" in errors["torn"]


def test_a_run_that_keeps_dying_is_left_to_a_person(site, project):
    site.define(HOOK, "echo a >> trail; kill -9 $PPID")
    site.serve()
    site.starter.start(site.trigger, "1", {})
    site.survey_until(lambda: not site.starter.memory.unfinished.all())
    assert "keeps dying" in site.listed()["error"] and liveness(site.context.find("last")) == "abandoned"
    assert len(project.words("trail")) == 4


@pytest.mark.parametrize(("has_rebooted", "status"), [(True, "completed"), (False, "failed")])
def test_a_run_that_a_shutdown_stopped_goes_on(site, project, monkeypatch, has_rebooted, status):
    site.define(HOOK, "test -e began || (touch began; sleep 60)")
    site.serve()
    site.starter.start(site.trigger, "1", {})
    site.survey_until(lambda: project.has("began"))
    os.kill(site.context.find("last").owner["pid"], signal.SIGTERM)
    eventually(lambda: site.context.find("last").owner is None)
    monkeypatch.setattr(psutil, "boot_time", lambda: 1e12 * has_rebooted)
    site.survey_until(lambda: not site.starter.memory.unfinished.all())
    assert site.context.find("last").status == status
