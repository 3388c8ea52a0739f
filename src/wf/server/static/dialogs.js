
/** Shows a dialog that the server makes. Gives its fields, in which `choice` is missing if the reader backed out. */
async function ask(address) {
  const content = parsed(await (await call(address)).text());
  const dialog = content.querySelector("dialog");
  if (!dialog) throw new Refusal(content.querySelector(".error").textContent);
  steadily(() => document.body.appendChild(dialog).showModal());
  let fields = {};
  dialog.addEventListener("submit", (event) => (fields = Object.fromEntries(new FormData(event.target, event.submitter))));
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  dialog.remove();
  return fields;
}

class Refusal extends Error {}

/** Gives the API's reply, or null if the reader backed out on seeing what would run. */
async function runAgain(run, from) {
  const { choice } = await ask(`/runs/${run}/outlook?${new URLSearchParams({ from })}`);
  return choice ? post(`/api/workflows/runs/${run}/resume`, JSON.stringify({ from })) : null;
}

/** After `files_changed`: sends the request again with `keep`, or else runs again from a node. */
async function settleEdits(address, body) {
  const { choice, run, from } = await ask(address.replace(/^\/api\/workflows(\/runs\/[^/]+).*/, "$1/edits"));
  if (choice === "again") return runAgain(run, from);
  // As text, since JavaScript would round a long number in a payload.
  return choice ? post(address, `{"keep":true${body === "{}" ? "" : ","}${body.slice(1)}`) : null;
}
