// The address after "#" names a view and holds all its settings, so every view can be linked to.

import { queryOf } from "./api.js";

export function currentRoute() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { name: name || "zones", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(name, params = {}) {
  const query = queryOf(params);
  return `#/${name}${query && "?"}${query}`;
}

// hrefWith is the current view's, with some settings changed.
export function hrefWith(changes) {
  const { name, params } = currentRoute();
  return href(name, { ...params, ...changes });
}

// matches is true if each word of a search is in one of the fields.
export function matches(search, ...fields) {
  if (!search) return true;
  const text = fields.flat().join(" ").toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}
