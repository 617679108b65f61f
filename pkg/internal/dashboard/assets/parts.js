// The parts that views are made of.

import { h } from "./dom.js";
import { label, number, shellLine } from "./format.js";
import { currentRoute, href, hrefWith } from "./route.js";
import { toneOf } from "./states.js";

const rowsPerPage = 100;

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

// folded is the name of a table in a fold.
export const folded = "others";

// fold is a card that stays shut until it is opened, or a search or a page looks into it.
export function fold(title, startsOpen, ...children) {
  const { q, of } = currentRoute().params;
  const open = startsOpen || Boolean(q) || of === folded;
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
// What detail returns goes under the item's row. Its name tells it from the view's other tables, when it has pages.
export function table(items, columns, { detail = () => null, name = "first" } = {}) {
  const { page: asked, of } = currentRoute().params;
  const pages = Math.ceil(items.length / rowsPerPage);
  const page = Math.max(Math.min((of === name && parseInt(asked, 10)) || 1, pages), 1);
  const shown = items.slice((page - 1) * rowsPerPage, page * rowsPerPage);
  const filled = Object.entries(columns)
    .map(([title, cellOf]) => ({ title, cells: shown.map((item) => h("td", null, cellOf(item))) }))
    .filter(({ cells }) => cells.some((cell) => cell.textContent));
  const rows = shown.map((item, i) => {
    const below = h("td", { colspan: filled.length }, detail(item));
    return h("tbody", null, h("tr", null, filled.map(({ cells }) => cells[i])), below.hasChildNodes() && h("tr", { class: "detail" }, below));
  });
  return [
    pages > 1 && pager(name, page, pages, items.length),
    h("div", { class: "scroll" }, h("table", null, h("thead", null, h("tr", null, filled.map(({ title }) => h("th", { scope: "col" }, title)))), rows)),
  ];
}

function pager(name, page, pages, total) {
  const step = (text, to) => (to >= 1 && to <= pages && to !== page ? h("a", { href: hrefWith({ of: name, page: to }), "data-step": `${name} ${text}` }, text) : muted(text));
  return h("p", { class: "row" }, muted(`${number((page - 1) * rowsPerPage + 1)}–${number(Math.min(page * rowsPerPage, total))} of ${number(total)}`),
    step("First", 1), step("Previous", page - 1), step("Next", page + 1), step("Last", pages));
}

export const zoneLink = (name) => h("a", { href: href("zone", { name }) }, name);
export const proxyLink = ({ type, mesh, name }, zone) => h("a", { href: href("proxy", { zone, type, mesh, name }) }, name);
export const revisionLink = (revision, text = `Revision ${revision}`) => h("a", { href: href("revision", { n: revision }) }, text);
export const resourceLink = ({ type, mesh, name }, text = label({ type, mesh, name })) => h("a", { href: href("resource", { type, mesh, name }) }, text);
