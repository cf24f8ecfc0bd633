// Chooses the page from the address, and keeps asking how the store is while the tab is in view.

import { ask } from "./api.js";
import { byId, tell } from "./dom.js";
import { counted, readable } from "./format.js";
import { showMonitor } from "./monitor.js";
import { showSearch } from "./search.js";

const QUICK_MS = 1000;
const SLOW_MS = 4000;

let state = null;
let timer;

const isBusy = () => state?.runs.some((run) => run.state === "running") ?? false;
const onMonitor = () => location.hash === "#monitor";

function show() {
  for (const [page, name, shown] of [["search", "Search", !onMonitor()], ["monitor", "Monitor", onMonitor()]]) {
    byId(page).hidden = !shown;
    byId(`to-${page}`).ariaCurrent = shown ? "page" : null;
    if (shown) document.title = `${name} · regionmatch`;
  }
  if (!state) return;
  const { store } = state;
  tell(byId("summary"), store?.version ? `${counted(store.images, "image")} · version ${store.version}` : "");
  byId("sign-out").hidden = !state.token;
  byId("to-monitor").classList.toggle("busy", isBusy());
  (onMonitor() ? showMonitor : showSearch)(state);
}

async function poll() {
  clearTimeout(timer);
  if (document.hidden && state) return;
  try {
    state = await ask("monitor", {}, { signal: AbortSignal.timeout(15000) });
    tell(byId("problem"), state.problem && `The store cannot be read: ${readable(state.problem)}`);
    if (!location.hash) history.replaceState(null, "", state.status === "empty" ? "#monitor" : "#search");
    show();
  } catch (error) {
    tell(byId("problem"), `${error.message} What is shown may be out of date.`);
  }
  clearTimeout(timer);
  timer = setTimeout(poll, onMonitor() || state?.status !== "ok" ? QUICK_MS : SLOW_MS);
}

addEventListener("hashchange", () => {
  show();
  if (onMonitor()) poll();
});
document.addEventListener("visibilitychange", poll);
poll();
