
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
  storage()?.setItem("theme", dataset.theme);
}

async function begin() {
  const isSignedIn = !document.querySelector("#sign-in");
  document.documentElement.dataset.theme = storage()?.getItem("theme") ?? "";
  takeToken(isSignedIn);
  if (!isSignedIn) await enter();
  main = document.querySelector("main");
  isLive = "poll" in main.dataset;
  if (main.matches(".run")) followHistory();
  localiseTimes(document);
  document.querySelector(".theme").addEventListener("click", switchTheme);
  document.addEventListener("submit", onSubmit);
  document.addEventListener("click", onDecidingClick);
  document.addEventListener("click", onDownloadClick);
  document.addEventListener("click", onRunClick);
  document.addEventListener("keydown", onRunKey);
  document.addEventListener("visibilitychange", () => (document.hidden ? keepUp() : refresh()));
  addEventListener("pagehide", () => startKeys.clear());
  document.querySelectorAll(DECIDING).forEach(holdBack);
  settle();
  keepUp();
}

begin();
