// Draws the page from the state, whenever that changes.

import { addressOf } from "./address.js";
import { byId, tell } from "./dom.js";
import { counted, readable } from "./format.js";
import { drawMonitor } from "./monitor.js";
import { poll } from "./overview.js";
import { drawSearch } from "./search.js";
import { go, onChange, state } from "./state.js";
import { forgetUploads } from "./uploads.js";

const PAGES = { search: ["Search", drawSearch], monitor: ["Monitor", drawMonitor] };

function trouble({ overview, offline }) {
  if (offline) return `${offline.message} ${overview ? "What is shown may be out of date. " : ""}Trying again…`;
  if (overview?.problem) return `The store cannot be read: ${readable(overview.problem)}`;
  if (!overview?.damaged) return null;
  return `The last check found ${counted(overview.damaged, "damaged file")}. Run “regionmatch verify --repair”, then index again.`;
}

function drawFrame({ page, query, overview, spoilt }) {
  for (const [name, [title]] of Object.entries(PAGES)) {
    byId(name).hidden = name !== page;
    byId(`to-${name}`).ariaCurrent = name === page ? "page" : null;
    byId(`to-${name}`).href = addressOf(name, query);
    if (name === page) document.title = `${title} · regionmatch`;
  }
  const store = overview?.store;
  tell(byId("summary"), store?.version && `${counted(store.images, "image")} · version ${store.version}`);
  tell(byId("problem"), trouble(state));
  tell(byId("mistake"), spoilt && "This address is cut off or mistyped, so what could not be read is left out.");
  byId("sign-out").hidden = !overview?.token;
  byId("to-monitor").classList.toggle("busy", Boolean(overview?.runs?.some((run) => run.state === "running")));
}

/** Scroll and focus as they were when the user left this step of the history. */
function returnTo({ top, key }) {
  const card = [...byId("hits").children].find((item) => item.dataset.key === key);
  if (card && !card.contains(document.activeElement)) card.querySelector("button").focus({ preventScroll: true });
  scrollTo(0, top);
  state.place = null;
}

function draw() {
  if (state.overview) state.page ??= state.overview.status === "empty" ? "monitor" : "search";
  drawFrame(state);
  if (!state.overview) return;
  const complete = PAGES[state.page][1](state);
  if (state.place && (complete || !state.place.top)) returnTo(state.place);
}

for (const page of Object.keys(PAGES)) {
  byId(`to-${page}`).onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // It opens in another tab.
    event.preventDefault();
    go({}, { page, top: true });
    poll();
  };
}

byId("sign-out").onsubmit = async (event) => {
  event.preventDefault();
  await forgetUploads(0);
  event.target.submit();
};

onChange(draw);
forgetUploads();
poll();
