// Words for numbers, times, resources and commands.

import { h } from "./dom.js";

export const number = (n) => n.toLocaleString("en");
export const plural = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export function duration(milliseconds) {
  const [size, unit] = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]].find(([size]) => milliseconds >= size) ?? [1, "ms"];
  return `${Math.floor(Math.max(milliseconds, 0) / size)} ${unit}`;
}

export function ago(time) {
  if (!time) return null;
  const age = Date.now() - Date.parse(time);
  return h("time", { datetime: time, title: new Date(time).toString() }, age < 10_000 ? "just now" : `${duration(age)} ago`);
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const clock = (time) => h("time", { datetime: time, title: new Date(time).toString() }, clockFormat.format(new Date(time)));

// label names a resource as kdsctl does.
export const label = ({ type, mesh, name }) => `${type.toLowerCase()}/${name}${mesh && mesh !== "default" ? ` in ${mesh}` : ""}`;

export const meshFlag = (mesh) => (mesh && mesh !== "default" ? ["-m", mesh] : []);
export const argumentsOf = ({ type, mesh, name }) => [type.toLowerCase(), name, ...meshFlag(mesh)];

// shellLine quotes each word that needs it, since a name may come from a link or from an Envoy.
export const shellLine = (words) =>
  words.flat().map(String).map((word) => (/^[\w.,:=@/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
