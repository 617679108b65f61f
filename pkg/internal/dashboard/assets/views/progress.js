// Where a change is, by zone and proxy. The views of a resource and of a revision both show it.

import { h } from "../dom.js";
import { duration, label, number, plural } from "../format.js";
import { card, fold, folded, muted, proxyLink, reason, row, table, zoneLink } from "../parts.js";
import { matches } from "../route.js";
import { badge, badges, countStates, isWell } from "../states.js";

const proxiesShown = 10;

export const zoneSummary = ({ zones }) =>
  `in force in ${number(zones.filter(({ state }) => isWell(state)).length)} of ${plural(zones.length, "zone")}`;

const causeOf = (cause) => label(cause) + (cause.zone ? `, written in zone ${cause.zone}` : "");

const proxyLine = (proxy, zone) => reason(proxy.state,
  proxy.name ? proxyLink(proxy, zone) : plural(proxy.count, "more proxy", "more proxies"), ` ${proxy.state}`, proxy.reason && ` ${proxy.reason}`,
  proxy.causes && h("div", { class: "muted" }, `caused by ${proxy.causes.map(causeOf).join("; ")}`));

export function progressCards(progress, search, onlyZone) {
  const found = progress.zones.filter((zone) =>
    (!onlyZone || zone.zone === onlyZone) && matches(search, zone.zone, zone.state, (zone.behind ?? []).map(({ name }) => name)));
  const after = (time) => time && progress.stored && duration(Date.parse(time) - Date.parse(progress.stored));
  const columns = {
    Zone: (zone) => zoneLink(zone.zone),
    State: (zone) => badge(zone.state),
    Proxies: ({ behind, proxies }) => row(badges(countStates(behind ?? [])), proxies && muted(`${number(proxies.acked)} acked, ${number(proxies.unaffected)} unaffected`)),
    "Stored after": (zone) => after(zone.stored),
    "Live after": (zone) => after(zone.live),
  };
  const why = ({ zone, state, reason: text, behind = [] }) => [
    text && reason(state, text),
    (onlyZone ? behind : behind.slice(0, proxiesShown)).map((proxy) => proxyLine(proxy, zone)),
    !onlyZone && behind.length > proxiesShown && muted(`and ${number(behind.length - proxiesShown)} more`),
  ];
  const [lacking, done] = [found.filter(({ state }) => !isWell(state)), found.filter(({ state }) => isWell(state))];
  return [
    lacking.length > 0 && card(`Not in force in ${plural(lacking.length, "zone")}`, table(lacking, columns, { detail: why })),
    done.length > 0 && fold(`In force in ${plural(done.length, "zone")}`, done.length <= 12, table(done, columns, { name: folded })),
  ];
}
