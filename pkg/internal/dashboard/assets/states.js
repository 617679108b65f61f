// The states of zones, proxies, changes and rollouts: their order, worst first, and their look.

import { h } from "./dom.js";

const tones = new Map(Object.entries({
  rejected: "bad", halted: "bad", aborted: "bad",
  pinned: "warn", stalled: "warn", offline: "warn", held: "warn", paused: "warn", waiting: "warn",
  pending: "busy", progressing: "busy", soaking: "busy",
  unknown: "quiet", disabled: "quiet", superseded: "quiet",
  online: "good", synced: "good", unaffected: "good", completed: "good", acked: "good", live: "good",
}));
const order = [...tones.keys()];

export const toneOf = (state) => tones.get(state) ?? "quiet";
export const isWell = (state) => toneOf(state) === "good";
export const worstOf = (states) => order.find((state) => states.includes(state)) ?? states[0];

// worstFirst sorts by state, and otherwise keeps the order.
export const worstFirst = (items, stateOf = (item) => item.state) =>
  items.toSorted((a, b) => order.indexOf(stateOf(a)) - order.indexOf(stateOf(b)));

export const badge = (state, text = state) => h("span", { class: `badge ${toneOf(state)}` }, text);

// badges shows an object of counts by state.
export const badges = (counts) =>
  worstFirst(Object.entries(counts ?? {}), ([state]) => state).map(([state, count]) => badge(state, `${count.toLocaleString("en")} ${state}`));

export function countStates(items) {
  const counts = {};
  for (const { state, count } of items) counts[state] = (counts[state] ?? 0) + (count ?? 1);
  return counts;
}
