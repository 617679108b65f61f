// The changes of mTLS that are not done: their phase, and whom that waits for.

import { h } from "../dom.js";
import { meshFlag, number } from "../format.js";
import { body, card, command, muted, proxyLink, reason, row, zoneLink } from "../parts.js";
import { badge, toneOf } from "../states.js";

const phases = ["prepare", "switch", "finish"];
const awaitedShown = 5;

const termsOf = ({ mode, issuer }) => (issuer ? `${mode} with CA ${issuer}` : mode);

function stepsOf({ phase, state }) {
  const now = phases.indexOf(phase);
  return h("ol", { class: "waves" }, phases.map((name, i) => {
    const itsState = i < now ? "completed" : i === now ? state : "to come";
    return h("li", { class: toneOf(itsState) }, row(h("strong", null, name), badge(itsState)));
  }));
}

const awaited = (laggard) => reason(laggard.state,
  laggard.name ? proxyLink(laggard, laggard.zone) : zoneLink(laggard.zone), ` ${laggard.state}`, laggard.reason && `: ${laggard.reason}`);

export const phaseCards = (changes) => changes.map(({ waitingFor = [], ...change }) => card(row(`mTLS of mesh ${change.mesh}`, badge(change.state)),
  change.phase && stepsOf(change),
  body(
    muted(`In effect: ${termsOf(change.inEffect)}. Wanted: ${termsOf(change.wanted)}.`),
    change.problem && reason("rejected", change.problem),
    waitingFor.slice(0, awaitedShown).map(awaited),
    waitingFor.length > awaitedShown && muted(`and ${number(waitingFor.length - awaitedShown)} more`),
    row(command("mtls", "status", meshFlag(change.mesh)), change.state === "halted" && command("mtls", "proceed", meshFlag(change.mesh))))));
