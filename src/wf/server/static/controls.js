
/** Escape closes a node's details, which would take a half-written message with them. */
function shieldDraft(event) {
  if (event.key === "Escape" && main.querySelector(".steer textarea")?.value) event.stopPropagation();
}

document.addEventListener("keydown", shieldDraft, { capture: true });
