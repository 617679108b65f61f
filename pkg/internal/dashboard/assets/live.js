// Keeps a view's data fresh. While nothing changes, one request waits on the server and nothing is read.

import { Unreachable } from "./api.js";

const firstRetry = 500;
const longestRest = 10_000;

const rest = (milliseconds) => new Promise((resolve) => setTimeout(resolve, Math.min(milliseconds, longestRest)));

// follow calls refresh now and after each change, until signal is aborted or the API refuses the caller.
export async function follow(get, signal, { refresh, lost, shortestRest = 500 }) {
  let seen = "";
  let failures = 0;
  while (!signal.aborted) {
    try {
      // The pulse is read first, so a change during a refresh brings another.
      const { pulse } = await get("_pulse", { seen, timeout: "20s" });
      if (pulse === seen) continue;
      const began = performance.now();
      await refresh();
      [seen, failures] = [pulse, 0];
      // A busy mesh changes all the time, and a large one is costly to list.
      await rest(Math.max(shortestRest, 5 * (performance.now() - began)));
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Unreachable || error.status >= 500)) throw error;
      lost(error);
      seen = "";
      await rest(firstRetry * 1.5 ** failures++);
    }
  }
}
