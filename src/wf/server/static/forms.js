
/** A form's fields as the API takes them. An empty one is left out, so that its default holds. */
function bodyOf(form, submitter) {
  const body = {};
  for (const [name, text] of new FormData(form, submitter)) {
    if (text === "") continue;
    const value = form.elements.namedItem(name)?.dataset?.json === undefined ? text : JSON.parse(text);
    if (name.startsWith("inputs.")) body.inputs = { ...body.inputs, [name.slice("inputs.".length)]: value };
    else if (name === "choose") body.choose = [...(body.choose ?? []), value];
    else body[name] = value;
  }
  return JSON.stringify(body);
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
    const reply = await (await fetch(address, { method: "POST", headers, body: bodyOf(form, submitter) })).json();
    if (reply.ok && "opensRun" in form.dataset) location.assign(`/runs/${reply.run.id}`);
    else if (reply.ok) await refresh({ isForced: true });
    else problem.textContent = reply.message;
  } catch (error) {
    const isTyping = error instanceof SyntaxError;
    problem.textContent = isTyping ? `That is not JSON: ${error.message}` : "The server did not answer.";
  }
  form.ariaBusy = null;
}
