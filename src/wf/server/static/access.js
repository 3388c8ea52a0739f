
// The token is kept in the origin's storage and sent in a header. A cookie would go to every other port of the host.

/** Storage is off limits in some places. What it would hold then lasts as long as the page. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

let linkedToken = null;

/** Moves the token out of the address, where it would be copied along with links. A wrong one replaces nothing. */
function takeToken(isAccepted) {
  const address = new URL(location.href);
  if (!address.searchParams.has("token")) return;
  if (isAccepted) {
    linkedToken = address.searchParams.get("token").trim();
    storage()?.setItem("token", linkedToken);
  }
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

function token() {
  return storage()?.getItem("token") ?? linkedToken;
}

function call(address, { headers, ...options } = {}) {
  return fetch(address, { ...options, headers: { ...headers, Authorization: `Bearer ${token()}` } });
}

/** A browser sends no header when it follows a link, so it gets the sign-in page, which fetches what was meant. */
async function enter() {
  const reply = token() && (await call(location.href).catch(() => null));
  if (!reply || reply.status === 401) {
    document.querySelector("#sign-in").hidden = false;
    document.querySelector("[name=token]").focus();
  } else if (reply.headers.get("content-type").startsWith("text/html") && !reply.headers.has("content-disposition")) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    history.replaceState(null, "", reply.url + location.hash);
    document.title = page.title;
    document.body.replaceChildren(...page.querySelectorAll("body > :not(script)"));
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
  } else {
    await showFile(await reply.blob());
  }
}

/** As a picture or as text, so that nothing in it can run beside the token. */
async function showFile(content) {
  const isPicture = content.type.startsWith("image/");
  const shown = document.createElement(isPicture ? "img" : "pre");
  document.title = fileName(location);
  if (isPicture) Object.assign(shown, { src: URL.createObjectURL(content), alt: document.title });
  else shown.textContent = await content.text();
  document.querySelector("main").className = "whole";
  document.querySelector("main").replaceChildren(shown);
}

function fileName(address) {
  return decodeURIComponent(address.pathname.split("/").at(-1));
}

async function onDownloadClick(event) {
  const link = event.target.closest("a[download]");
  if (!link) return;
  event.preventDefault();
  const reply = await call(link.href).catch(() => null);
  if (!reply?.ok) return alert(`It could not be downloaded: ${reply?.statusText ?? "the server did not answer"}.`);
  const href = URL.createObjectURL(new Blob([await reply.blob()], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: link.download || fileName(link) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
