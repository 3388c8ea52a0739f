
// A button that decides something takes no click for a moment after it appears or moves: that was aimed at another.

const DECIDING = ".question button, .wait button, dialog button";
const STEADY_MILLISECONDS = 700;

function placeOf(button) {
  const { left, top } = button.getBoundingClientRect();
  return [left, top];
}

/** Makes a change to the page, and holds back the buttons that it brings or moves. */
function steadily(change) {
  const before = new Map(Array.from(document.querySelectorAll(DECIDING), (button) => [button, placeOf(button)]));
  change();
  for (const button of document.querySelectorAll(DECIDING)) {
    const place = placeOf(button);
    if (!before.get(button)?.every((was, axis) => Math.abs(was - place[axis]) < 4)) holdBack(button);
  }
}

function holdBack(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(button.release);
  button.release = setTimeout(() => button.removeAttribute("aria-disabled"), STEADY_MILLISECONDS);
}

/** `detail` counts the clicks in a row. It is 0 for a key, which goes to the focus and so cannot miss. */
function onDecidingClick(event) {
  const button = event.target.closest(DECIDING);
  if (button && event.detail && (event.detail > 1 || button.hasAttribute("aria-disabled"))) event.preventDefault();
}
