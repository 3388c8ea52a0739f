
/** The types of an input that this text spells as JSON. */
function typesSpeltBy(text) {
  try {
    const value = JSON.parse(text);
    if (Number.isInteger(value)) return ["integer", "number"];
    return [value === null ? "null" : Array.isArray(value) ? "array" : typeof value];
  } catch {
    return [];
  }
}

function showFault(control, isFaulty) {
  const field = control.closest(".field");
  field.querySelector(".fault").textContent = isFaulty ? field.dataset.fault : "";
  control.ariaInvalid = isFaulty ? "true" : null;
}

function checkField({ target: control }) {
  const { types } = control.dataset;
  const fits = !types || !control.value || typesSpeltBy(control.value).some((each) => types.split(" ").includes(each));
  control.setCustomValidity(fits ? "" : "Wrong type");
  if (control.validity.valid) showFault(control, false);
}

/** The browser's own bubble names one field at a time, and is gone in seconds. */
function onInvalid(event) {
  event.preventDefault();
  showFault(event.target, true);
  event.target.form.querySelector(":invalid").focus();
}

document.addEventListener("input", (event) => event.target.closest(".field") && checkField(event));
document.addEventListener("invalid", (event) => event.target.closest(".field") && onInvalid(event), { capture: true });
