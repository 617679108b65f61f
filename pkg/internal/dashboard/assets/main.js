// Shows the view that the address names, and keeps it live while the tab is visible.
//
// A view is a module that exports:
//   tab, the entry of the menu that it belongs to;
//   load(get, params, process), which reads its data, and render(data, params, process), which returns its elements;
//   searchHint, if it can be searched, and searchesOnServer, if a search needs a new load;
//   shortestRest, the milliseconds between loads, if they are costly.

import "./copy.js";
import "./keyboard.js";
import "./theme.js";
import { reader } from "./api.js";
import { h, update } from "./dom.js";
import { clock } from "./format.js";
import { follow } from "./live.js";
import { empty } from "./parts.js";
import { currentRoute, href, hrefWith } from "./route.js";
import { askForToken, isAsking, onSignIn } from "./signin.js";
import { badge } from "./states.js";
import { viewNamed } from "./views/index.js";

const [main, search, connection, banner] = ["main", "#search", "#connection", "#lost"].map((selector) => document.querySelector(selector));

let following = new AbortController();
// draw renders what was last read for the current address.
let draw = () => {};
let address;

const problem = (error) => empty(error.status === 404 ? "Not found" : "This view cannot be shown", error.message, h("a", { href: href("zones") }, "Go to the zones"));

function showConnection(state, text, warning) {
  update(connection, state && badge(state, text));
  update(banner, warning);
}

async function read(view, get) {
  const process = await get("_process");
  update(document.querySelector("#process"), process.zone ? `zone ${process.zone}` : "global");
  try {
    const data = await view.load(get, currentRoute().params, process);
    return () => view.render(data, currentRoute().params, process);
  } catch (error) {
    if (error.status !== 400 && error.status !== 404 && error.status !== 422) throw error;
    return () => problem(error);
  }
}

async function start() {
  following.abort();
  if (document.hidden || isAsking()) return;
  const { signal } = (following = new AbortController());
  const get = reader(signal);
  const view = viewNamed(currentRoute().name);
  let lostAt;
  const refresh = async () => {
    const render = await read(view, get);
    if (signal.aborted) return;
    draw = () => {
      update(main, render());
      document.title = [main.querySelector("h1")?.firstChild.textContent, document.querySelector("#process").textContent, "kds"].filter(Boolean).join(" · ");
    };
    draw();
    lostAt = null;
    showConnection("live", "Live");
  };
  const lost = () => {
    lostAt ??= new Date().toISOString();
    showConnection("rejected", "Disconnected", ["Connection lost at ", clock(lostAt), ". What you see may be out of date. Trying again…"]);
  };
  try {
    await follow(get, signal, { refresh, lost, shortestRest: view.shortestRest });
  } catch (error) {
    clear();
    showConnection();
    if (error.status === 401 || (error.status === 403 && !document.querySelector("#sign-out").hidden)) askForToken(error);
    else update(main, problem(error));
  }
}

function clear() {
  draw = () => {};
  main.replaceChildren();
}

function navigate() {
  const { name, params } = currentRoute();
  const view = viewNamed(name);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === href(view.tab) ? "page" : null;
  Object.assign(search, { hidden: !view.searchHint, placeholder: view.searchHint ?? "", value: params.q ?? "" });
  const previous = address;
  address = hrefWith({ q: "", of: "", page: "" });
  if (address !== previous) {
    clear();
    if (previous) main.focus();
  }
  draw();
  start();
}

search.addEventListener("input", () => {
  history.replaceState(null, "", hrefWith({ q: search.value.trim(), of: "", page: "" }));
  if (viewNamed(currentRoute().name).searchesOnServer) start();
  else draw();
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", start);
onSignIn(start);
// Ages such as "2 min ago" grow without any change.
setInterval(() => document.hidden || draw(), 10_000);
navigate();
