// The parts that views are made of.

import { h } from "./dom.js";
import { label, number, shellLine } from "./format.js";
import { currentRoute, href, hrefWith } from "./route.js";
import { toneOf } from "./states.js";

const rowsAtFirst = 100;

export const muted = (...children) => h("span", { class: "muted" }, children);
export const row = (...children) => h("div", { class: "row" }, children);
export const reason = (state, ...children) => h("pre", { class: `reason ${toneOf(state)}` }, children);

export const shell = (line) =>
  h("span", { class: "command" }, h("code", null, line), h("button", { type: "button", "data-copy": line, "aria-label": `Copy ${line}` }, "Copy"));

export const command = (...words) => shell(shellLine(["kdsctl", ...words]));

export const heading = (title, summary, itsCommand) =>
  h("div", { class: "heading" }, h("div", null, h("h1", null, title), h("p", null, summary)), itsCommand);

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", null, title), children);
export const body = (...children) => h("div", { class: "body" }, children);

// fold is a card that stays shut until it is opened, or a search looks into it.
export function fold(title, startsOpen, ...children) {
  const open = startsOpen || Boolean(currentRoute().params.q);
  return h("details", { class: "card", open, "data-starts-open": open }, h("summary", null, title), children);
}

export const empty = (title, text, ...children) =>
  h("section", { class: "card empty" }, h("h2", null, title), h("p", null, text), children);

export const noMatch = (search) => empty("Nothing matches", `No row holds “${search}”.`, h("a", { href: hrefWith({ q: "" }) }, "Clear the search"));

export const tile = (value, text, tone, target) =>
  h(target ? "a" : "div", { class: `tile ${tone || ""}`, href: target }, h("strong", null, value), text);

// facts leaves out what has no value.
export const facts = (values) =>
  h("dl", { class: "facts" }, Object.entries(values).map(([name, value]) =>
    (value || value === 0) && h("div", null, h("dt", null, name), h("dd", null, value))));

// table has a column for each entry of columns, a title and a function of an item, unless all its cells are empty.
// What detail returns goes under the item's row.
export function table(items, columns, detail = () => null) {
  const limit = Number(currentRoute().params.rows) || rowsAtFirst;
  const shown = items.slice(0, limit);
  const filled = Object.entries(columns)
    .map(([title, cellOf]) => ({ title, cells: shown.map((item) => h("td", null, cellOf(item))) }))
    .filter(({ cells }) => cells.some((cell) => cell.textContent));
  const rows = shown.map((item, i) => {
    const below = h("td", { colspan: filled.length }, detail(item));
    return h("tbody", null, h("tr", null, filled.map(({ cells }) => cells[i])), below.hasChildNodes() && h("tr", { class: "detail" }, below));
  });
  return [
    h("div", { class: "scroll" }, h("table", null, h("thead", null, h("tr", null, filled.map(({ title }) => h("th", { scope: "col" }, title)))), rows)),
    items.length > limit && h("p", { class: "muted" }, `${number(limit)} of ${number(items.length)}. `, h("a", { href: hrefWith({ rows: limit * 10 }) }, "Show more")),
  ];
}

export const zoneLink = (name) => h("a", { href: href("zone", { name }) }, name);
export const proxyLink = ({ type, mesh, name }, zone) => h("a", { href: href("proxy", { zone, type, mesh, name }) }, name);
export const revisionLink = (revision, text = `Revision ${revision}`) => h("a", { href: href("revision", { n: revision }) }, text);
export const resourceLink = ({ type, mesh, name }, text = label({ type, mesh, name })) => h("a", { href: href("resource", { type, mesh, name }) }, text);
