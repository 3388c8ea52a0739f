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

/** A form's fields as the API takes them. An empty one is left out, so that its default holds. */
function bodyOf(form, submitter) {
  const body = new Map();
  const inputs = new Map();
  const chosen = [];
  for (const [name, text] of new FormData(form, submitter)) {
    if (text === "") continue;
    const json = jsonOf(form.elements.namedItem(name), text);
    if (name.startsWith("inputs.")) inputs.set(name.slice("inputs.".length), json);
    else if (name === "choose") chosen.push(json);
    else body.set(name, json);
  }
  if (inputs.size) body.set("inputs", jsonObject(inputs));
  if (chosen.length) body.set("choose", `[${chosen.join(",")}]`);
  return jsonObject(body);
}

async function onSubmit(event) {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm))) return;
  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    const address = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const headers = { "Content-Type": "application/json" };
    const reply = await (await call(address, { method: "POST", headers, body: bodyOf(form, submitter) })).json();
    if (reply.ok && "resets" in form.dataset) form.reset();
    if (reply.ok && "opensRun" in form.dataset) location.assign(`/runs/${reply.run.id}`);
    else if (reply.ok) await refresh({ isForced: true });
    else problem.textContent = reply.message;
  } catch (error) {
    const isTyping = error instanceof SyntaxError;
    problem.textContent = isTyping ? `That is not JSON: ${error.message}` : "The server did not answer.";
  }
  form.ariaBusy = null;
}
