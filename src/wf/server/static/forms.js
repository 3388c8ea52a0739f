/** A number field also takes `.5` and `007`, which JSON does not. */
function asJsonNumber(text) {
  return text.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, (_, sign) => `${sign}0.`).replace(/\.(?!\d)/, "");
}

/** Typed JSON is checked but sent as it is, since JavaScript would round a long number. */
function jsonOf(field, text) {
  if (field?.dataset?.json === undefined) return JSON.stringify(field?.type === "number" ? asJsonNumber(text) : text);
  JSON.parse(text);
  return text;
}

function jsonObject(members) {
  return `{${Array.from(members, ([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}

/** A form's fields as the API takes them. One that is as it began is left out, so that its default holds. */
function bodyOf(form, submitter) {
  const body = new Map();
  const inputs = new Map();
  const chosen = [];
  for (const [name, text] of new FormData(form, submitter)) {
    if (text === (form.elements.namedItem(name)?.dataset?.default ?? "")) continue;
    const json = jsonOf(form.elements.namedItem(name), text);
    if (name.startsWith("inputs.")) inputs.set(name.slice("inputs.".length), json);
    else if (name === "choose") chosen.push(json);
    else body.set(name, json);
  }
  if (inputs.size) body.set("inputs", jsonObject(inputs));
  if (chosen.length) body.set("choose", `[${chosen.join(",")}]`);
  return jsonObject(body);
}

const startKeys = new Map();

/** The same fields sent again from the same visit to the page mean the same run, even if the first reply was lost. */
function startKey(body) {
  if (!startKeys.has(body)) startKeys.set(body, `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`);
  return startKeys.get(body);
}

async function post(address, body, headers = {}) {
  const reply = await call(address, { method: "POST", headers: { ...headers, "Content-Type": "application/json" }, body });
  return reply.json();
}

/** Gives the API's reply, or null if the reader backed out. */
async function send(form, submitter) {
  const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = bodyOf(form, submitter);
  if ("opensRun" in form.dataset) return post(address, body, { "Idempotency-Key": startKey(body) });
  if ("runsAgain" in form.dataset) return runAgain(form.dataset.runsAgain, JSON.parse(body));
  const reply = await post(address, body);
  return reply.error === "files_changed" ? settleEdits(address, body) : reply;
}

const TOO_LATE = ["stale_answer", "nothing_pending"];

async function onSubmit(event) {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const warning = submitter?.dataset.confirm ?? form.querySelector(":checked[data-confirm]")?.dataset.confirm;
  if (form.ariaBusy || (warning && !confirm(warning))) return;
  const problem = form.querySelector(".problem");
  const say = (text) => steadily(() => (problem.textContent = text));
  say("");
  form.ariaBusy = "true";
  try {
    const reply = await send(form, submitter);
    if (reply?.ok && "resets" in form.dataset) form.reset();
    if (reply?.ok && "opensRun" in form.dataset) location.assign(`/runs/${reply.run.id}`);
    await refresh({ isForced: true });
    if (reply?.error) say(TOO_LATE.includes(reply.error) ? "Yours came too late, and was not taken." : reply.message);
  } catch (error) {
    if (error instanceof Refusal) say(error.message);
    else say(error instanceof SyntaxError ? `That is not JSON: ${error.message}` : "The server did not answer.");
  }
  form.ariaBusy = null;
}
