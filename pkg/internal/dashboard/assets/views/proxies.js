// Every proxy, trouble first.

import { ago, plural } from "../format.js";
import { card, command, empty, fold, folded, heading, noMatch, proxyLink, reason, row, table, zoneLink } from "../parts.js";
import { matches } from "../route.js";
import { badge, badges, countStates, isWell, worstFirst } from "../states.js";

export const tab = "proxies";
export const searchHint = "Proxy, service or state";

export const load = async (get) => (await get("_proxies")).items;

const columns = {
  Proxy: (proxy) => proxyLink(proxy, proxy.zone),
  State: (proxy) => badge(proxy.state),
  Zone: (proxy) => proxy.zone && zoneLink(proxy.zone),
  Mesh: (proxy) => proxy.mesh,
  Serves: (proxy) => (proxy.type === "Dataplane" ? proxy.services?.join(", ") : proxy.type),
  Since: (proxy) => ago(proxy.since),
  Envoy: (proxy) => proxy.envoy,
};

const why = (proxy) => [proxy.rejection && reason("rejected", proxy.rejection), proxy.problems?.map((problem) => reason("held", problem))];

const isInTrouble = (proxy) => (!isWell(proxy.state) && proxy.state !== "pending") || proxy.problems;

export function proxyCards(proxies, search) {
  if (!proxies.length) return empty("No proxies", "Against a zone's API, this registers a Dataplane and runs its Envoy.", command("proxy", "run", "-f", "dataplane.yaml"));
  const found = worstFirst(proxies.filter((proxy) => matches(search, proxy.name, proxy.type, proxy.zone, proxy.mesh, proxy.state, proxy.services ?? [], proxy.rejection)));
  const [troubled, healthy] = [found.filter(isInTrouble), found.filter((proxy) => !isInTrouble(proxy))];
  return [
    troubled.length > 0 ? card("Proxies that need attention", table(troubled, columns, { detail: why })) : !healthy.length && noMatch(search),
    healthy.length > 0 && fold(plural(healthy.length, "healthy proxy", "healthy proxies"), healthy.length <= 12, table(healthy, columns, { name: folded })),
  ];
}

export const render = (proxies, { q }) => [
  heading("Proxies", row(plural(proxies.length, "proxy", "proxies"), badges(countStates(proxies))), command("proxy", "list")),
  proxyCards(proxies, q),
];
