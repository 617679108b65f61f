// Shortcuts. All that they reach is also a link or a button, which Tab reaches.

const search = document.querySelector("#search");

function moveFocus(step) {
  const stops = [...document.querySelectorAll("main tbody, main summary")]
    .map((stop) => (stop.matches("summary") ? stop : stop.querySelector("a")))
    .filter((stop) => stop?.checkVisibility());
  const here = stops.findIndex((stop) => (stop.closest("tbody") ?? stop).contains(document.activeElement));
  stops[Math.max(here + step, 0)]?.focus();
}

function actionOf({ key, target }) {
  if (target === search && key === "Enter") return () => moveFocus(1);
  if (target === search && key === "Escape" && !search.value) return () => search.blur();
  if (target.matches("input")) return null;
  const tab = /^[1-9]$/.test(key) && document.querySelectorAll("nav a")[key - 1];
  return tab ? () => tab.click() : { "/": () => search.focus(), j: () => moveFocus(1), k: () => moveFocus(-1) }[key];
}

addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
