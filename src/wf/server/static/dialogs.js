
/** Shows a dialog that the server makes. Gives its fields, in which `choice` is missing if the reader backed out. */
async function ask(address) {
  const content = parsed(await (await call(address)).text());
  const dialog = content.querySelector("dialog");
  if (!dialog) throw new Refusal(content.querySelector(".error").textContent);
  steadily(() => document.body.appendChild(dialog).showModal());
  if (dialog.dataset.follows) followFields(dialog);
  let fields = {};
  dialog.addEventListener("submit", (event) => (fields = Object.fromEntries(new FormData(event.target, event.submitter))));
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  dialog.remove();
  return fields;
}

const TYPING_MILLISECONDS = 300;

/** Has the server make the dialog anew as its fields change. Until then, it cannot be confirmed. */
function followFields(dialog) {
  let changes = 0;
  dialog.addEventListener("input", async ({ target }) => {
    const change = ++changes;
    dialog.querySelector(".primary").disabled = true;
    await sleep(TYPING_MILLISECONDS);
    const query = new URLSearchParams(new FormData(target.form));
    while (change === changes && dialog.open) {
      const page = await call(`${dialog.dataset.follows}?${query}`).then((reply) => reply.text()).catch(() => "");
      const fresh = parsed(page).querySelector("dialog");
      if (change !== changes) return;
      if (fresh) return steadily(() => morph(dialog, fresh));
      dialog.querySelector(".problem").textContent = "The server has not said what would run. Trying again.";
      await sleep(2000);
    }
  });
}

class Refusal extends Error {}

/** Gives the API's reply, or null if the reader backed out on seeing what would run. */
async function runAgain(run, terms) {
  const { choice: body } = await ask(`/runs/${run}/outlook?${new URLSearchParams(terms)}`);
  if (!body) return null;
  const address = `/api/workflows/runs/${run}/resume`;
  const reply = await post(address, body);
  return reply.error === "files_changed" ? settleEdits(address, body, JSON.parse(body)) : reply;
}

/** After `files_changed`: sends the request again with `keep`, or else runs again from a node. */
async function settleEdits(address, body, terms = {}) {
  const { choice, run, from } = await ask(address.replace(/^\/api\/workflows(\/runs\/[^/]+).*/, "$1/edits"));
  if (choice === "again") return runAgain(run, { ...terms, from });
  // As text, since JavaScript would round a long number in a payload.
  return choice ? post(address, `{"keep":true${body === "{}" ? "" : ","}${body.slice(1)}`) : null;
}
