// The staged rollouts, and the waves of one.

import { h } from "../dom.js";
import { ago, label, number, plural } from "../format.js";
import { body, card, command, empty, heading, muted, noMatch, reason, resourceLink, revisionLink, row, table } from "../parts.js";
import { href, matches } from "../route.js";
import { badge, toneOf, worstFirst } from "../states.js";

export const tab = "rollouts";
export const searchHint = "Resource, plan or state";

export const load = async (get) => (await get("_rollouts")).items;

const firstOf = (items, limit) => [items.slice(0, limit), items.length > limit && muted(` and ${number(items.length - limit)} more`)];

const columns = {
  Change: (rollout) => revisionLink(rollout.revision),
  State: (rollout) => badge(rollout.state),
  Resources: (rollout) => firstOf(rollout.resources.map((key) => h("div", null, resourceLink(key))), 3),
  Waves: (rollout) => row(rollout.waves.map((wave) => badge(wave.state, `${wave.name}: ${wave.state}`))),
  Plan: (rollout) => rollout.plan,
  Author: (rollout) => rollout.author,
  Started: (rollout) => ago(rollout.started),
};

const why = (rollout) => rollout.reason && reason(rollout.state, rollout.reason);

export function render(rollouts, { q }, process) {
  const top = heading("Rollouts", "Changes that go to the zones in waves", command("rollout", "list"));
  if (!rollouts.length) {
    return [top, empty("No staged rollouts", process.zone ? "The global stages changes, and its dashboard shows them." : "A RolloutPlan names the waves, and a change is staged under it.",
      !process.zone && command("apply", "-f", "policy.yaml", "--rollout", "PLAN"), h("a", { href: href("history") }, "Every change has a timeline in the history"))];
  }
  const found = rollouts.filter((rollout) => matches(q, rollout.revision, rollout.state, rollout.plan, rollout.author, rollout.message, rollout.resources.map(label)));
  const [active, over] = [worstFirst(found.filter(({ ended }) => !ended)), found.filter(({ ended }) => ended)];
  return [
    top, !found.length && noMatch(q),
    active.length > 0 && card("Under way", table(active, columns, { detail: why })), over.length > 0 && card("Over", table(over, columns, { detail: why, name: "over" })),
  ];
}

const nextSteps = { waiting: ["promote", "abort"], paused: ["resume", "abort"], halted: ["abort", "resume"], progressing: ["pause", "abort"], soaking: ["pause", "abort"] };

const waveOf = (wave) => h("li", { class: toneOf(wave.state) },
  row(h("strong", null, wave.name), badge(wave.state)),
  h("div", null, wave.zones?.length > 4 ? plural(wave.zones.length, "zone") : wave.zones?.join(", ") || "no zones"),
  muted([wave.waitForPromote && "starts on promote", wave.soak !== "0s" && `soaks ${wave.soak}`, `times out after ${wave.timeout}`].filter(Boolean).join(", ")),
  wave.storedOnly && muted(`${plural(wave.storedOnly.length, "zone passes", "zones pass")} on storing it, with no word of proxies`));

export const wavesCard = (rollout) => card(`Waves of the plan ${rollout.plan}`,
  h("ol", { class: "waves" }, rollout.waves.map(waveOf)),
  (rollout.reason || !rollout.ended) && body(why(rollout),
    rollout.ended ? null : row(nextSteps[rollout.state]?.map((action) => command("rollout", action, "--revision", rollout.revision)))));
