// One resource: a row of the matrix, or one cell of it, with the proxies.

import { Refusal } from "../api.js";
import { h } from "../dom.js";
import { argumentsOf, label } from "../format.js";
import { card, command, heading } from "../parts.js";
import { href, hrefWith } from "../route.js";
import { badge } from "../states.js";
import { changeTable } from "./history.js";
import { phaseCards } from "./phases.js";
import { progressCards, zoneSummary } from "./progress.js";

export const tab = "resources";
export const searchHint = "Zone, proxy or state";

export async function load(get, { type, mesh, name }) {
  if (!type || !name) throw new Refusal(404, "The address names no resource.");
  const [progress, history, phases] = await Promise.all([get("_status", { type, mesh, name }), get("_history", { type, mesh, name, size: 5 }), type === "Mesh" && get("_mtls")]);
  return { progress, history, phases: phases ? phases.items.filter((change) => change.mesh === name) : [] };
}

export function render({ progress, history, phases }, { type, mesh, name, zone, q }) {
  const key = { type, mesh, name };
  return [
    heading([label(key), badge(progress.state)], ["It is ", zoneSummary(progress), zone && [". ", h("a", { href: hrefWith({ zone: "" }) }, "Show all zones")]],
      command("status", argumentsOf(key))),
    phaseCards(phases),
    progressCards(progress, q, zone),
    history.items.length > 0 && card("Its last changes", changeTable(history.items), history.next && h("p", null, h("a", { href: href("history", key) }, "All its changes"))),
  ];
}
