
/** Storage is off limits in some places that show a saved page. The theme then lasts as long as the page. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
  storage()?.setItem("theme", dataset.theme);
}

document.documentElement.dataset.theme = storage()?.getItem("theme") ?? "";
localiseTimes(document);
document.querySelector(".theme").addEventListener("click", switchTheme);
document.addEventListener("submit", onSubmit);
document.addEventListener("click", onRunClick);
document.addEventListener("keydown", onRunKey);
document.addEventListener("visibilitychange", () => (document.hidden ? keepUp() : refresh()));
settle();
keepUp();
