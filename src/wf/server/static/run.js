
/** A live page keeps the reader's choices in its address and asks the server. A saved one holds everything. */
function choices() {
  return new URLSearchParams(isLive ? location.search : (history.state ?? ""));
}

/** Back undoes a step. */
function choose(change, { isStep = true } = {}) {
  const query = choices();
  change(query);
  const record = isStep && `${query}` !== `${choices()}` ? "pushState" : "replaceState";
  history[record](`${query}`, "", isLive ? `?${query}` : null);
  return showChoices();
}

function showChoices() {
  const [name, key] = [choices().get("view") ?? "graph", choices().get("node") ?? ""];
  markCurrent("[data-view]", (link) => link.dataset.view === name, "page");
  markCurrent(".view [data-node]", (link) => link.dataset.node === key, "true");
  if (isLive) return refresh({ isForced: true });
  for (const view of main.querySelectorAll(".view")) view.hidden = view.id !== name;
  for (const panel of main.querySelectorAll(".panel")) panel.hidden = (panel.dataset.key ?? "") !== key;
}

function followHistory() {
  history.replaceState(null, ""); // A saved page that is reloaded starts afresh.
  addEventListener("popstate", showChoices);
}

/** A box that opened by itself would close once its work is done, so those in sight are asked for as open. */
function addressKeepingOpen() {
  const address = new URL(location.href);
  const view = CSS.escape(choices().get("view") ?? "graph");
  for (const toggle of main.querySelectorAll(`#${view} [data-toggle][aria-expanded="true"]`)) {
    const { top, bottom } = toggle.closest(".node").getBoundingClientRect();
    if (bottom > 0 && top < innerHeight) address.searchParams.append("open", toggle.dataset.toggle);
  }
  return address;
}

function markCurrent(selector, isCurrent, value) {
  for (const link of main.querySelectorAll(selector)) {
    if (isCurrent(link)) link.setAttribute("aria-current", value);
    else link.removeAttribute("aria-current");
  }
}

/** An empty key closes the details. */
async function showNode(key) {
  const before = main.querySelector(".view:not([hidden]) [data-node][aria-current]");
  await choose((query) => (key ? query.set("node", key) : query.delete("node")));
  (key ? main.querySelector(".panel.selected:not([hidden])") : before)?.focus({ preventScroll: true });
}

function toggleInside(button) {
  const key = button.dataset.toggle;
  const opens = button.getAttribute("aria-expanded") === "false";
  if (isLive) {
    const change = (query) => {
      query.delete(opens ? "shut" : "open", key);
      query.append(opens ? "open" : "shut", key);
    };
    return choose(change, { isStep: false });
  }
  button.setAttribute("aria-expanded", opens);
  const inside = button.closest(".node").querySelector(":scope > .inside");
  if (inside) inside.hidden = !opens;
}

function onRunClick(event) {
  const control = event.target.closest("[data-view], [data-node], [data-toggle]");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if ("view" in control.dataset) choose((query) => query.set("view", control.dataset.view));
  else if ("node" in control.dataset) showNode(control.dataset.node);
  else toggleInside(control);
}

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function onRunKey(event) {
  if (event.target.closest("dialog")) return;
  if (event.key === "Escape" && main.querySelector(".panel.selected:not([hidden])")) showNode("");
  if (event.key in DIRECTIONS && !event.altKey && !event.metaKey && event.target.matches(".view [data-node]")) {
    event.preventDefault();
    nearestNode(event.target, DIRECTIONS[event.key])?.focus();
  }
}

function nearestNode(from, [right, down]) {
  const here = from.getBoundingClientRect();
  let [nearest, least] = [null, Infinity];
  for (const link of from.closest(".view").querySelectorAll("[data-node]")) {
    const there = link.getBoundingClientRect();
    const gapX = Math.max(there.left - here.right, here.left - there.right, 0);
    const gapY = Math.max(there.top - here.bottom, here.top - there.bottom, 0);
    const isAhead = right ? gapX && (there.left - here.left) * right > 0 : (there.top - here.top) * down > 1;
    const distance = right ? gapX + 5 * gapY : 2 * gapX + gapY;
    if (there.width && isAhead && distance < least) [nearest, least] = [link, distance];
  }
  return nearest;
}
