// Who changed what and when, newest first.

import { unlessMissing } from "../api.js";
import { h } from "../dom.js";
import { ago, argumentsOf, label, number } from "../format.js";
import { card, command, empty, heading, muted, noMatch, resourceLink, revisionLink, table } from "../parts.js";
import { hrefWith, matches } from "../route.js";
import { badge } from "../states.js";

export const tab = "history";
export const searchHint = "Resource, author, message";
export const searchesOnServer = true;

const pageSize = 25;
const searchDepth = 1000;
const resourcesShown = 3;

export async function load(get, { type, mesh, name, before, q }) {
  const [page, { items: rollouts }] = await Promise.all([get("_history", { type, mesh, name, before, size: q ? searchDepth : pageSize }), get("_rollouts")]);
  const found = page.items.filter((change) => matches(q, change.revision, change.author, change.message, change.commit, (change.resources ?? []).map(label)));
  const outcomeOf = async ({ revision }) =>
    rollouts.find((rollout) => rollout.revision === revision)?.state ?? (await unlessMissing(get("_status", { revision })))?.state;
  return {
    changes: await Promise.all(found.slice(0, pageSize).map(async (change) => ({ ...change, outcome: await outcomeOf(change) }))),
    next: found.length > pageSize ? found[pageSize - 1].revision : page.next,
  };
}

function written({ resources, count }) {
  const shown = (resources ?? []).slice(0, resourcesShown);
  return [
    shown.map((resource) => h("div", null, resourceLink(resource), " ", muted(resource.outcome))),
    count > shown.length && shown.length !== 1 && muted(`and ${number(count - shown.length)} more`),
  ];
}

export const changeTable = (changes) => table(changes, {
  Change: (change) => revisionLink(change.revision),
  Outcome: (change) => change.outcome && badge(change.outcome),
  Resources: written,
  Message: (change) => [change.message, change.commit && [" ", h("code", { class: "muted" }, change.commit)]],
  Author: (change) => change.author,
  When: (change) => ago(change.time),
});

export function render({ changes, next }, params) {
  return [
    heading("History", params.name ? `The changes of ${label(params)}` : "Open a change for its diff, and for the command that undoes it",
      command("rollout", "history", params.name ? argumentsOf(params) : [], params.before ? ["--before", params.before] : [])),
    changes.length ? card(null, changeTable(changes)) : params.q ? noMatch(params.q)
      : empty("No changes yet", "What is applied to this process, or deleted from it, shows here.", command("apply", "-f", "policy.yaml", "--message", "why")),
    h("div", { class: "row" },
      params.before && h("a", { href: hrefWith({ before: "" }) }, "← Newest"), next && h("a", { href: hrefWith({ before: next }) }, "Older changes →")),
  ];
}
