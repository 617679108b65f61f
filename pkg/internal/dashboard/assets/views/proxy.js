// One proxy: its state per xDS type, what it rejected, and which policy set each field.

import { Refusal, unlessMissing } from "../api.js";
import { h } from "../dom.js";
import { ago, label, meshFlag, number, plural } from "../format.js";
import { body, card, command, facts, heading, muted, reason, resourceLink, row, table, zoneLink } from "../parts.js";
import { matches } from "../route.js";
import { badge, worstFirst } from "../states.js";

export const tab = "proxies";
export const searchHint = "Field, value or policy";
// Each load reads Envoy's admin port.
export const shortestRest = 5000;

const kinds = { ZoneIngress: "ingress", ZoneEgress: "egress" };

export async function load(get, { zone, type = "Dataplane", mesh, name }) {
  const proxy = (await get("_proxies", { zone, mesh })).items.find((candidate) => candidate.type === type && candidate.name === name);
  if (!proxy) throw new Refusal(404, `There is no proxy “${name ?? ""}” here.`);
  // An Envoy that has connected under a name with no resource has no detail.
  return { ...proxy, ...await unlessMissing(get(`_proxies/${type}/${encodeURIComponent(name)}/detail`, { zone, mesh })) };
}

const typesCard = ({ types, unread }) => card("xDS types", table(worstFirst(types), {
  Type: ({ type }) => h("strong", null, type),
  State: ({ state }) => badge(state),
  Resources: ({ resources }) => number(resources),
  "Updates accepted": ({ succeeded }) => !unread && number(succeeded),
  "Updates rejected": ({ rejected }) => !unread && number(rejected),
  "Updates failed": ({ failed }) => !unread && number(failed),
}, { name: "types", detail: ({ rejection, missing }) => [rejection && reason("rejected", rejection), missing && reason("held", `Not active as they should be: ${missing.join(", ")}`)] }),
unread && h("p", { class: "muted" }, `Envoy's counters are unknown: ${unread}`));

// A policy that was written elsewhere is stored here under another name.
const policyOf = (policy, process) =>
  ((policy.zone ?? "") === (process.zone ?? "") ? resourceLink(policy) : [label(policy), muted(` from ${policy.zone ?? "the global"}`)]);

function policiesCard({ policies, settings }, search, process) {
  const found = (settings ?? []).filter(({ scope, field, value, policy }) => matches(search, scope, field, value, label(policy)));
  return card(plural(policies.length, "policy selects it", "policies select it"),
    body(policies.map((policy) => h("div", null, policyOf(policy, process)))),
    found.length > 0 && table(found, {
      "Applies to": ({ scope }) => h("span", { class: "scope" }, scope),
      Field: ({ field }) => h("code", null, field),
      Value: ({ value }) => h("code", { class: "value" }, value),
      "Set by": ({ policy, overridden }) => [policyOf(policy, process),
        overridden?.map((claim) => h("div", { class: "muted value" }, `over ${claim.value} of ${label(claim.policy)}`))],
    }));
}

export function render(proxy, { q }, process) {
  const which = [proxy.name, ...meshFlag(proxy.mesh), ...(kinds[proxy.type] ? ["--type", kinds[proxy.type]] : []), ...(process.zone ? [] : ["--zone", proxy.zone])];
  return [
    heading([proxy.name, badge(proxy.state)], [proxy.type, " in zone ", zoneLink(proxy.zone)], command("proxy", "show", which)),
    proxy.rejection && !proxy.types?.some(({ rejection }) => rejection) && card("What it rejected", body(reason("rejected", proxy.rejection))),
    proxy.problems && card("Left out of its configuration", body(proxy.problems.map((problem) => reason("held", problem)))),
    proxy.estimated && card("Its zone did not answer", body(reason("offline", proxy.estimated), muted("The policies below are worked out from what the global holds."))),
    card(null, facts({ Mesh: proxy.mesh, Services: proxy.services?.join(", "), Since: ago(proxy.since), Envoy: proxy.envoy, Transport: proxy.transport })),
    proxy.types && typesCard(proxy),
    proxy.policies?.length > 0 && policiesCard(proxy, q, process),
    card("Ask its Envoy", body(row(["config", "stats", "clusters"].map((verb) => command("proxy", verb, which))))),
  ];
}
