
const main = document.querySelector("main");
const isLive = "poll" in main.dataset;
const live = { isBusy: false, isWanted: false, isForced: false, isBehind: false, timer: 0, stream: null };

/** Fetches the page again and patches it in. Calls that come while one is under way become one more. */
async function refresh({ isForced = false } = {}) {
  if (isForced) live.isForced = true;
  live.isWanted = true;
  if (live.isBusy || !isLive) return;
  live.isBusy = true;
  clearTimeout(live.timer);
  while (live.isWanted) {
    live.isWanted = false;
    const began = performance.now();
    await fetchAndPatch();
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
    const reply = await fetch(addressKeepingOpen(), { headers: { "wf-refresh": version } });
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
  morph(main, page.querySelector("main"));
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

async function load(element) {
  const { version } = element.dataset;
  if (element.loadedVersion === version || element.isLoading) return;
  element.isLoading = true;
  try {
    const reply = await fetch(element.dataset.load);
    const content = parsed(await reply.text()).querySelector(".files, .error");
    if (element.firstElementChild?.tagName === content.tagName) morph(element.firstElementChild, content);
    else element.replaceChildren(content);
    if (reply.status < 500) element.loadedVersion = version;
  } catch {
    if (!element.firstElementChild) element.textContent = "The changes and artifacts could not be loaded. Trying again…";
  }
  await sleep(1000); // A diff is dear, and a busy run changes its version many times a second.
  element.isLoading = false;
  if (element.isConnected) load(element);
}

/** The stream brings news at once. The timer covers what is no event of this run: clocks, logs and child runs. */
function keepUp() {
  clearTimeout(live.timer);
  // A browser allows six connections to a server, so a tab that nobody sees must not hold one.
  const address = document.hidden ? undefined : main.dataset.stream;
  if (live.stream && (!address || live.stream.readyState === EventSource.CLOSED)) {
    live.stream.close();
    live.stream = null;
  }
  if (address && !live.stream) {
    live.stream = new EventSource(address);
    live.stream.onmessage = () => refresh();
  }
  if (isLive) live.timer = setTimeout(refresh, document.hidden ? 15000 : Number(main.dataset.poll));
}
