// One zone: its link, what did not get across it, and its proxies.

import { h } from "../dom.js";
import { ago } from "../format.js";
import { body, card, command, facts, heading, reason, table } from "../parts.js";
import { badge } from "../states.js";
import { pinsCard } from "./pins.js";
import { proxyCards } from "./proxies.js";
import { isDown, lastSeen, linkState } from "./zones.js";

export const tab = "zones";
export const searchHint = "Proxy, service or state";

export async function load(get, { name = "" }) {
  const [link, { items: proxies }] = await Promise.all([get(`_links/${encodeURIComponent(name)}`), get("_proxies", { zone: name })]);
  return { link, proxies };
}

const verdicts = (title, list, state) => list && card(title, table(list, {
  Resource: ({ resource }) => resource,
  State: ({ held }) => state && badge(held ? "held" : state),
  Reason: (verdict) => verdict.reason,
}, { name: title }));

export function render({ link, proxies }, { q }) {
  return [
    heading([link.zone, badge(linkState(link))], "The link between this zone and the global", command("zone", "show", link.zone)),
    isDown(link) && link.error && card("Why the link is down", body(reason(link.state, link.error))),
    link.state === "held" && card("Waiting for an adoption", body("This previews what is held:", command("zone", "adopt", link.zone))),
    link.pins && pinsCard(link.pins),
    verdicts("Not taken by the zone", link.rejectedByZone, "rejected"),
    verdicts("Not taken by the global", link.rejectedByGlobal, "rejected"),
    card(null, facts({
      "Last seen": lastSeen(link), Connected: !isDown(link) && ago(link.since), "Acknowledged revision": link.acknowledged || null,
      Lag: link.acknowledged ? link.lag : null, Version: link.version,
    }), link.features && h("p", { class: "muted" }, `Features: ${link.features.join(", ")}`)),
    proxyCards(proxies, q),
    verdicts("Withheld from the zone", link.withheld),
    link.notes && card("Notes", link.notes.map((note) => h("p", null, note))),
  ];
}
