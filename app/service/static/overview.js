// Keeps `state.overview` fresh while the tab is in view.

import { ask } from "./api.js";
import { redraw, state } from "./state.js";

const QUICK_MS = 1000;
const SLOW_MS = 4000;
const PATIENCE_MS = 15000;

let timer;
let polling = null;

async function fetchOverview() {
  try {
    state.overview = await ask("monitor", {}, { signal: AbortSignal.timeout(PATIENCE_MS) });
    state.offline = null;
  } catch (error) {
    state.offline = error;
  }
  polling = null;
  const calm = state.page === "search" && state.overview?.status === "ok" && !state.offline;
  timer = setTimeout(() => document.hidden || poll(), calm ? SLOW_MS : QUICK_MS);
  redraw();
}

/** Ask now, unless a request is under way. One at a time, so that no answer overtakes a newer one. */
export function poll() {
  clearTimeout(timer);
  return (polling ??= fetchOverview());
}

document.addEventListener("visibilitychange", poll);
addEventListener("online", poll);
