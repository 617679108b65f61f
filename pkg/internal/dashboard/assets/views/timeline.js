// The steps of one revision in order of time: stored, each zone and proxy, and a rollout's waves and pauses.

import { h } from "../dom.js";
import { clock, duration } from "../format.js";
import { card, muted, proxyLink, table, zoneLink } from "../parts.js";
import { matches } from "../route.js";
import { badge, isWell } from "../states.js";

// With more zones than this, a healthy one has its steps only if it is searched for.
const zonesInFull = 12;

const zoneSteps = ({ zone, stored, live, behind = [], acked = [] }) => [
  { time: stored, step: "stored", who: ["zone ", zoneLink(zone)] },
  ...[...acked, ...behind].filter(({ name }) => name).map((proxy) =>
    ({ time: proxy.at, step: isWell(proxy.state) ? "acked" : proxy.state, who: ["proxy ", proxyLink(proxy, zone), muted(` in ${zone}`)] })),
  { time: live, step: "live", who: ["zone ", zoneLink(zone)] },
];

const rolloutStep = ({ time, event, wave, by, detail }) => ({ time, step: event, who: wave ? `wave ${wave}` : "rollout", note: [by && `by ${by}`, detail].filter(Boolean).join(": ") });

export function timelineCard({ change, progress, rollout }, search, process) {
  const start = progress.stored ?? change?.time;
  const zones = progress.zones.filter((zone) => (search || progress.zones.length <= zonesInFull || !isWell(zone.state)) &&
    matches(search, zone.zone, zone.state, [...(zone.behind ?? []), ...(zone.acked ?? [])].map(({ name }) => name)));
  const later = [
    ...(rollout?.events ?? []).map(rolloutStep),
    ...zones.flatMap(zoneSteps).filter(({ step }) => !process.zone || step !== "stored"),
  ].filter(({ time }) => time).toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time));
  // It was stored first, whatever the zones' clocks say.
  const steps = start ? [{ time: start, step: "stored", who: process.zone ? "this zone" : "the global", note: change && `by ${change.author}` }, ...later] : later;
  return steps.length > 0 && card("Timeline", h("div", { class: "timeline" }, table(steps, {
    Time: ({ time }) => clock(time),
    After: ({ time }) => start && muted(`+${duration(Date.parse(time) - Date.parse(start))}`),
    Step: ({ step }) => badge(step),
    Where: ({ who }) => who,
    Note: ({ note }) => note,
  }, { name: "timeline" })));
}
