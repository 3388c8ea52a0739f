"""The console must stay quick with many runs stored, with a large run, and with many watchers."""

import http.client
import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from functools import partial
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks import stats
from benchmarks.scale import store_runs
from benchmarks.support import shapes, timing
from benchmarks.support.rows import Row, judged, seconds
from benchmarks.support.scratch import Scratch, scratch_project

TOKEN = "token-for-the-benchmark"
LISTS = {"the page": "/", "the API": "/api/workflows/runs"}
NODES = 5000
STREAMS = 50
STEPS = 10
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
NOTE_COMPLETIONS = """() => {
  window.shownAt = {};
  new MutationObserver(() => {
    for (const node of document.querySelectorAll(".node.completed")) shownAt[node.dataset.key] ??= Date.now() / 1000;
  }).observe(document.body, { attributes: true, childList: true, subtree: true });
}"""


def measure() -> list[Row]:
    rows = list_of_runs()
    chromium = shutil.which("chromium")
    if chromium is None:
        return [*rows, ("The cases in a browser", "", "not measured: `chromium` is not installed")]
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=chromium)) as browser:
        return [*rows, *large_run(browser), watched_run(browser), statistics_page(browser)]


@contextmanager
def serving(scratch: Scratch) -> Iterator[str]:
    """The address of a new server, which has answered once."""
    command, env = ["wf", "serve", "--port", "0"], {**scratch.env, "WF_TOKEN": TOKEN}
    with subprocess.Popen(
        command, cwd=scratch.project, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            address = server.stdout.readline().split("/")[2]
            time_request(address, "/")
            yield address
        finally:
            server.terminate()


def request(address: str, path: str) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection(address, timeout=60)
    connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}", "Connection": "close"})
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(f"{path} gave {response.status}: {response.read()[-2000:]!r}")
    return response


def time_request(address: str, path: str) -> float:
    began = time.perf_counter()
    request(address, path).read()
    return time.perf_counter() - began


def list_of_runs() -> list[Row]:
    rows = []
    with scratch_project() as few, scratch_project() as many:
        store_runs(few, 100)
        store_runs(many, 10_000)
        with serving(few) as small, serving(many) as large:
            for name, path in LISTS.items():
                servers = {"few": partial(time_request, small, path), "many": partial(time_request, large, path)}
                base, taken = map(median, timing.interleave(servers, timing.quick_rounds() * 4).values())
                measured = f"{taken / base:.2f}x ({taken * 1000:.1f} ms against {base * 1000:.1f} ms)"
                case = f"Listing 10,000 stored runs: {name}"
                rows.append(judged(case, "2x the same with 100", measured, taken <= 2 * base))
    return rows


def signed_in(browser: Browser, address: str) -> Page:
    page = browser.new_page()
    page.goto(f"http://{address}/?token={TOKEN}")
    page.wait_for_url(f"http://{address}/")
    return page


def time_opening(page: Page, address: str) -> float:
    """From the start of the navigation to the first frame after the load."""
    page.goto(f"http://{address}/runs/last")
    page.wait_for_selector("#graph")
    taken = page.evaluate(PAINTED) / 1000
    if (drawn := page.locator(".tiles .completed").count()) != NODES:
        raise RuntimeError(f"the page shows {drawn} completed nodes, not {NODES}")
    return taken


def large_run(browser: Browser) -> list[Row]:
    taken = []
    with scratch_project() as scratch:
        scratch.write("flow.yaml", shapes.workflow(shapes.chain(NODES // 10) * 10))
        scratch.wf("run", "flow.yaml")
        for _ in range(timing.rounds):
            with serving(scratch) as address, closing(signed_in(browser, address)) as page:
                taken.append((time_opening(page, address), time_opening(page, address)))
    first, again = map(median, zip(*taken, strict=True))
    return [
        judged(
            f"Opening a run of {NODES:,} nodes in Chromium, on a new server", "under 2 s", seconds(first), first < 2
        ),
        ("Opening it again", "", seconds(again)),
    ]


def watched_run(browser: Browser) -> Row:
    """From the time in a node's `node_completed` event to its box showing as completed."""
    with scratch_project() as scratch, serving(scratch) as address, ExitStack() as open_things:
        held = "for _ in $(seq 1200); do test -e go && break; sleep 0.05; done"
        scratch.write("flow.yaml", shapes.workflow([[held, *["sleep 0.37"] * (STEPS - 1)]]))
        scratch.wf("run", "flow.yaml", "--detach")
        run = "/api/workflows/runs/last"
        streams = [open_things.enter_context(request(address, f"{run}/stream")) for _ in range(STREAMS)]
        page = open_things.enter_context(closing(signed_in(browser, address)))
        page.goto(f"http://{address}/runs/last")
        page.wait_for_selector("#graph")
        page.evaluate(NOTE_COMPLETIONS)
        scratch.write("go", "")
        if not all(b"workflow_completed" in stream.read() for stream in streams):
            raise RuntimeError("a stream ended before its run did")
        page.wait_for_selector("#status .completed")
        shown_at, events = page.evaluate("shownAt"), json.load(request(address, run))["events"]
    delays = [
        shown_at[event["step_name"]] - datetime.fromisoformat(event["created_at"]).timestamp()
        for event in events
        if event["event_type"] == "node_completed"
    ]
    measured = f"{seconds(max(delays))} at worst of {len(delays)}, median {seconds(median(delays))}"
    return judged(f"An event reaching the page, with {STREAMS} other streams open", "1 s", measured, max(delays) <= 1)


def statistics_page(browser: Browser, runs: int = 10_000) -> Row:
    taken = []
    with scratch_project() as scratch:
        stats.store_runs(scratch, runs)
        for _ in range(timing.rounds):
            with serving(scratch) as address, closing(signed_in(browser, address)) as page:
                page.goto(f"http://{address}/stats?since=")
                page.wait_for_selector("#totals")
                taken.append(page.evaluate(PAINTED) / 1000)
                if not (totals := page.inner_text("#totals")).startswith(f"{runs:,} runs"):
                    raise RuntimeError(f"the page counts {totals!r}, not {runs:,} runs")
    case = f"Opening the statistics of {runs:,} runs in Chromium, on a new server"
    return judged(case, "under 2 s", seconds(median(taken)), median(taken) < 2)
