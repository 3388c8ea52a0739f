
const MOST_SEEN = 100; // More would not fit in a header.
let main;
let isLive;
const live = { isBusy: false, isWanted: false, isForced: false, isBehind: false, timer: 0, stream: null, waiting: [] };

/** Fetches the page again, and resolves once that is patched in. Calls that come while one is under way become one more. */
function refresh({ isForced = false } = {}) {
  if (!isLive) return Promise.resolve();
  if (isForced) live.isForced = true;
  live.isWanted = true;
  const shown = new Promise((resolve) => live.waiting.push(resolve));
  if (!live.isBusy) refreshWhileWanted();
  return shown;
}

async function refreshWhileWanted() {
  live.isBusy = true;
  clearTimeout(live.timer);
  while (live.isWanted) {
    live.isWanted = false;
    const [began, waiting] = [performance.now(), live.waiting.splice(0)];
    await fetchAndPatch();
    waiting.forEach((resolve) => resolve());
    // A large run gets as much rest as its last refresh took, so that it cannot hog the server or the tab.
    if (live.isWanted && !live.isForced) await sleep(Math.max(100, performance.now() - began));
  }
  live.isBusy = false;
  keepUp();
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

async function fetchAndPatch() {
  live.isBehind ||= live.isForced; // Until a page arrives, the version does not stand for what the reader chose.
  const version = live.isBehind ? "" : (main.dataset.version ?? "");
  live.isForced = false;
  const notice = document.querySelector("#connection");
  try {
    const seen = Array.from(main.querySelectorAll("[data-question]"), (form) => form.dataset.question);
    const headers = { "wf-refresh": version, "wf-seen": seen.slice(-MOST_SEEN).join(" ") };
    const reply = await call(addressKeepingOpen(), { headers });
    const page = parsed(await reply.text());
    if (reply.status === 200) patch(page);
    const why = reply.status === 401 ? "The token has changed. Open the link that wf serve printed." : "";
    notice.textContent = reply.ok ? "" : `This page is out of date. ${why || page.querySelector(".error")?.textContent}`;
  } catch {
    notice.textContent = "The server does not answer, so this page may be out of date. Runs go on without it.";
  }
}

function patch(page) {
  const isAtEnd = (element) => element.scrollHeight - element.scrollTop - element.clientHeight < 30;
  const scrolledBack = [...main.querySelectorAll(".follow")].filter((element) => !isAtEnd(element));
  live.isBehind = false;
  document.title = page.querySelector("title").textContent;
  steadily(() => morph(main, page.querySelector("main")));
  settle(scrolledBack);
}

/** What has to be done whenever the page's content is new. */
function settle(scrolledBack = []) {
  for (const element of main.querySelectorAll(".follow")) {
    if (!scrolledBack.includes(element)) element.scrollTop = element.scrollHeight;
  }
  main.querySelectorAll("[data-load]").forEach(load);
  watchEdges();
}

/** Files change without any event of the run's, so they are fetched again for as long as it has not ended. */
async function load(element) {
  const { version } = element.dataset;
  const mayHaveChanged = element.loadedVersion !== version || ("stream" in main.dataset && !document.hidden);
  if (!mayHaveChanged || element.isLoading) return;
  element.isLoading = true;
  const began = performance.now();
  try {
    const reply = await call(element.dataset.load);
    const content = parsed(await reply.text()).querySelector(".files, .error");
    const old = element.firstElementChild;
    steadily(() => (old?.tagName === content.tagName ? morph(old, content) : element.replaceChildren(content)));
    if (reply.status < 500) element.loadedVersion = version;
  } catch {
    if (!element.firstElementChild) element.textContent = "The changes and artifacts could not be loaded. Trying again…";
  }
  await sleep(Math.max(1000, 3 * (performance.now() - began))); // A diff is dear.
  element.isLoading = false;
  if (element.isConnected) load(element);
}

/** An EventSource cannot send the token. The page only needs to know that there is news, not what it is. */
async function listen(address) {
  live.stream = new AbortController();
  try {
    const reply = await call(address, { signal: live.stream.signal });
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      if (/^id: /m.test(part.value)) refresh();
    }
  } catch {
    // The timer's next refresh says what is wrong, and listens again.
  }
  live.stream = null;
}

/** The stream brings news at once. The timer covers what is no event of this run: clocks, logs and child runs. */
function keepUp() {
  clearTimeout(live.timer);
  // A browser allows six connections to a server, so a tab that nobody sees must not hold one.
  const address = document.hidden ? undefined : main.dataset.stream;
  if (!address) live.stream?.abort();
  else if (!live.stream) listen(address);
  if (isLive) live.timer = setTimeout(refresh, document.hidden ? 15000 : Number(main.dataset.poll));
}
