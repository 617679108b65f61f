// One revision: its waves, where it is, its timeline, its diff and how to undo it.

import { unlessMissing } from "../api.js";
import { h } from "../dom.js";
import { ago, number } from "../format.js";
import { body, card, command, fold, heading, muted, resourceLink, revisionLink } from "../parts.js";
import { badge } from "../states.js";
import { progressCards, zoneSummary } from "./progress.js";
import { wavesCard } from "./rollouts.js";
import { timelineCard } from "./timeline.js";

export const tab = "history";
export const searchHint = "Zone, proxy or state";

const diffsShown = 50;

export async function load(get, { n }) {
  const revision = Number(n) || 0;
  const [change, progress] = await Promise.all([unlessMissing(get(`_history/${revision}`)), get("_status", { revision })]);
  return { change, progress, rollout: change?.plan ? await unlessMissing(get(`_rollouts/${revision}`)) : null };
}

const diffOf = (diff) => h("pre", { class: "diff" },
  diff.trimEnd().split("\n").filter((line, i) => i > 1 || !/^(---|\+\+\+) /.test(line))
    .map((line) => h("span", { class: { "+": "good", "-": "bad", "@": "quiet" }[line[0]] }, line || " ")));

const diffCards = ({ resources, count }) => [
  (resources ?? []).slice(0, diffsShown).map((resource) => fold([resourceLink(resource), " ", muted(resource.outcome)], resources.length <= 5,
    resource.diff ? diffOf(resource.diff) : h("p", { class: "muted" }, `No diff${resource.withheld ? `: ${resource.withheld}` : ""}.`))),
  count > diffsShown && muted(`These are ${diffsShown} of its ${number(count)} resources.`),
];

export function render(data, { q }, process) {
  const { change, progress, rollout } = data;
  const { revision, supersededBy } = progress;
  const summary = [
    change && [change.message && `“${change.message}” `, change.commit && `(${change.commit}) `, `by ${change.author}, `, ago(change.time), " · "],
    supersededBy ? ["overwritten by ", revisionLink(supersededBy, `revision ${supersededBy}`)] : zoneSummary(progress),
  ];
  return [
    heading([`Revision ${revision}`, badge(rollout?.state ?? progress.state)], summary,
      rollout ? command("rollout", "status", "--revision", revision, "--timeline") : command("status", "--revision", revision)),
    rollout && wavesCard(rollout),
    progress.state !== "superseded" && progressCards(progress, q),
    timelineCard(data, q, process),
    change && diffCards(change),
    // A rollout under way is aborted instead, and an aborted one is undone already.
    change && (!rollout || rollout.state === "completed") && card("To undo it", body(command("rollout", "undo", "--revision", revision))),
  ];
}
