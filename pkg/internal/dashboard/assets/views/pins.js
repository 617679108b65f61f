// What a zone's admin has set aside of the global's.

import { ago, argumentsOf, label } from "../format.js";
import { card, command, muted, table } from "../parts.js";

const kinds = new Map(Object.entries({ previous: "to its previous version", override: "to an override", absent: "as absent" }));

export const describePin = ({ resource, kind, author, message }) => `${label(resource)} is pinned ${kinds.get(kind) ?? kind} by ${author}${message ? `: “${message}”` : ""}`;

export const pinsCard = (pins) => card(["Pins ", muted("(release them against the zone's API)")], table(pins, {
  Pin: describePin,
  Since: (pin) => ago(pin.since),
  "On release": (pin) => pin.onRelease,
}, { detail: (pin) => command("pin", "release", argumentsOf(pin.resource)), name: "pins" }));
