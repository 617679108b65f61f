// Every zone's link and proxies, trouble first. A zone shows itself.

import { h } from "../dom.js";
import { ago, number, plural } from "../format.js";
import { card, command, empty, fold, folded, heading, muted, noMatch, proxyLink, reason, revisionLink, row, shell, table, tile, zoneLink } from "../parts.js";
import { href, matches } from "../route.js";
import { badge, badges, countStates, isWell, worstFirst, worstOf } from "../states.js";
import { phaseCards } from "./phases.js";
import { describePin } from "./pins.js";

export const tab = "zones";
export const searchHint = "Zone, state or version";

export async function load(get, _, process) {
  const [{ items: links }, { items: rollouts }, { items: phases }] = await Promise.all([get("_links"), get("_rollouts"), get("_mtls")]);
  if (process.zone) {
    const behind = (await get("_proxies")).items.filter(({ state }) => !isWell(state));
    const rejecting = behind.find(({ state }) => state === "rejected");
    Object.assign(links[0], { behind: countStates(behind), rejecting: rejecting && { ...rejecting, reason: rejecting.rejection } });
  }
  return { links, phases, rollouts: rollouts.filter(({ ended }) => !ended) };
}

// linkState says when a zone whose link is well lacks something all the same.
export function linkState({ enabled, state, pins, heldBy }) {
  if (!enabled) return "disabled";
  if (state !== "synced" && state !== "pending") return state;
  return pins ? "pinned" : heldBy ? "held" : state;
}

export const isDown = (link) => link.state === "offline" || link.state === "stalled";
export const lastSeen = (link) => (isDown(link) ? ago(link.since) ?? "never" : "now");

const statesOf = (link) => [linkState(link), ...Object.keys(link.behind ?? {})];
// What is only pending is no trouble: every zone is, for a moment, after each write. Nor is it to wait for one's wave.
const isInTrouble = (link) => statesOf({ ...link, heldBy: null }).some((state) => !isWell(state) && state !== "pending");

const columns = {
  Zone: (link) => zoneLink(link.zone),
  Link: (link) => row(badge(linkState(link)), link.heldBy?.map((rollout) => revisionLink(rollout, `by rollout ${rollout}`))),
  Proxies: (link) => row(number(link.proxies), badges(link.behind)),
  "Last seen": lastSeen,
  Lag: (link) => (link.lag && (link.acknowledged || !isDown(link)) ? plural(link.lag, "revision") : muted(isDown(link) && !link.acknowledged ? "unknown" : "none")),
  Version: (link) => link.version,
  Features: (link) => link.features && h("span", { title: link.features.join(", ") }, link.features.length),
};

const why = (link) => [
  link.rejecting && reason("rejected", proxyLink(link.rejecting, link.zone), ` rejected ${link.rejecting.reason}`),
  link.pins && reason("pinned", h("a", { href: href("zone", { name: link.zone }) }, plural(link.pins.length, "pin")), ": ", describePin(link.pins[0])),
  isDown(link) && link.error && reason(link.state, link.error),
  (link.state === "rejected" || link.state === "held") &&
    reason(link.state, h("a", { href: href("zone", { name: link.zone }) }, `Some resources are ${link.state}: see which, and why`)),
];

function tiles(links, rollouts, process) {
  const sum = (of) => links.reduce((total, link) => total + (of(link) ?? 0), 0);
  const [down, rejecting, offline] = [sum(isDown), sum((link) => link.behind?.rejected), sum((link) => link.behind?.offline)];
  return h("div", { class: "tiles" },
    tile(number(rejecting), `${rejecting === 1 ? "proxy" : "proxies"} rejecting`, rejecting && "bad", href("proxies", { q: "rejected" })),
    tile(number(offline), `${offline === 1 ? "proxy" : "proxies"} offline`, offline && "warn", href("proxies", { q: "offline" })),
    !process.zone && [
      tile(`${number(links.length - down)} of ${number(links.length)}`, "zones connected", down ? "warn" : "good"),
      tile(number(rollouts.length), `${rollouts.length === 1 ? "rollout" : "rollouts"} under way`, rollouts.some(({ state }) => state === "halted") && "bad", href("rollouts")),
    ]);
}

export function render({ links, phases, rollouts }, { q }, process) {
  const inTrouble = links.filter(isInTrouble).length;
  const summary = inTrouble ? `${plural(inTrouble, "zone needs", "zones need")} attention` : links.length ? "No zone needs attention" : "No zones";
  const top = heading("Zones", `${summary}, at revision ${process.revision}`, command("zone", "list"));
  if (!links.length) {
    return [top, empty("No zone has joined yet", "Make a join string here, copy it to the zone's machine, and start the zone with it.",
      shell("(umask 077; kdsctl token create zone east >east.join)"), shell("kds-zone run --data-dir east --join-file east.join"))];
  }
  const found = worstFirst(links.filter((link) => matches(q, link.zone, statesOf(link), link.version, link.features ?? [])), (link) => worstOf(statesOf(link)));
  const [troubled, healthy] = [found.filter(isInTrouble), found.filter((link) => !isInTrouble(link))];
  const moving = healthy.map((link) => ({ state: worstOf(statesOf(link)) })).filter(({ state }) => !isWell(state));
  return [
    top,
    tiles(links, rollouts, process),
    phaseCards(phases),
    troubled.length > 0 ? card("Needs attention", table(troubled, columns, { detail: why })) : !healthy.length && noMatch(q),
    healthy.length > 0 &&
      fold([plural(healthy.length, "healthy zone"), " ", badges(countStates(moving))], healthy.length <= 12, table(healthy, columns, { name: folded })),
  ];
}
