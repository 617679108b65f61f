// The matrix of resources and zones. Only a zone that lacks something has a column; the others fold into a count.

import { h } from "../dom.js";
import { label, number, plural } from "../format.js";
import { card, command, empty, fold, folded, heading, muted, noMatch, resourceLink, row, table } from "../parts.js";
import { href, matches } from "../route.js";
import { badge, badges, countStates, isWell, worstFirst } from "../states.js";

export const tab = "resources";
export const searchHint = "Resource, zone or state";
export const searchesOnServer = true;

const zoneColumns = 6;

export async function load(get, { q }) {
  const worst = await get("_status/matrix");
  if (!q || worst.total === worst.rows.length) return worst;
  // Past the worst rows, only the server can search, and only by name.
  const named = await get("_status/matrix", { name: q.toLowerCase().split(/[\s/]+/).at(-1) });
  const known = new Set(worst.rows.map(label));
  return { ...worst, rows: [...worst.rows, ...named.rows.filter((resource) => !known.has(label(resource)))] };
}

const nameOf = (resource) => label({ ...resource, name: resource.displayName });

function cellOf(resource, zone) {
  const cells = resource.cells ?? [];
  const cell = cells.find((candidate) => candidate.zone === zone);
  const target = href("resource", { type: resource.type, mesh: resource.mesh, name: resource.name, zone });
  if (cell) return h("a", { href: target }, badge(cell.state, cell.behind ? `${cell.state}: ${plural(cell.behind, "proxy", "proxies")}` : cell.state));
  if (resource.zone && resource.zone !== zone) return muted("–");
  // A row lists only its worst cells, so one that is missing is done only if none was cut.
  const isComplete = cells.length === Object.values(resource.counts ?? {}).reduce((sum, count) => sum + count, 0);
  return h("a", { href: target }, isComplete ? badge("synced", "in force") : "open");
}

const leading = {
  Resource: (resource) => [resourceLink(resource, nameOf(resource)), resource.zone && muted(` from ${resource.zone}`)],
};

function matrixOf(resources, name) {
  const zones = [...new Set(worstFirst(resources.flatMap(({ cells }) => cells ?? [])).map(({ zone }) => zone))].slice(0, zoneColumns);
  return table(resources, {
    ...leading,
    // The space keeps a zone's name apart from the other titles, and in its place if it is a number.
    ...Object.fromEntries(zones.map((zone) => [`${zone} `, (resource) => cellOf(resource, zone)])),
    "All zones": (resource) => row(badges(resource.counts), resource.done > 0 && badge("synced", `${number(resource.done)} in force`)),
  }, { name });
}

export function render({ rows, total, zones }, { q }) {
  const top = heading("Resources", `${plural(total, "resource")} in ${plural(zones, "zone")}`, command("status"));
  if (!total) return [top, empty("No resources yet", "What is applied shows here, with its state in every zone.", command("apply", "-f", "policy.yaml", "--wait"))];
  const found = rows.filter((resource) => matches(q, nameOf(resource), resource.state, resource.zone, (resource.cells ?? []).flatMap(({ zone, state }) => [zone, state])));
  const [lacking, done] = [found.filter(({ state }) => !isWell(state)), found.filter(({ state }) => isWell(state))];
  return [
    top,
    lacking.length > 0 ? card(row("Not in force everywhere", badges(countStates(lacking))), matrixOf(lacking)) : !done.length && noMatch(q),
    done.length > 0 && fold(`${plural(done.length, "resource")} ${zones ? "in force everywhere" : "stored, with no zone to send to"}`, done.length <= 12 || !lacking.length, matrixOf(done, folded)),
    !q && total > rows.length && muted(`These are the worst ${number(rows.length)} of ${number(total)}. A search by name finds the others.`),
  ];
}
