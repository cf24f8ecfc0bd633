// The page's one state. A control changes it by `go` or `sketch`, and main.js then draws the whole page from it.

import { addressOf, parseAddress, searchedIn } from "./address.js";

export const state = {
  ...parseAddress(location.hash), // page, query and spoilt
  draft: {}, // fields that a drag has changed, and that are not in the address yet
  place: history.state?.place ?? null, // where to scroll to, once the hits are drawn
  overview: null, // what /api/monitor said last
  offline: null, // the error, if it has failed since
};

const events = new EventTarget();
const SETTLE_MS = 250;
let settling;
let scrolling;
let leaving = false; // Going back takes a moment, in which a second click must not go back again.

export const onChange = (listener) => events.addEventListener("change", listener);
export const redraw = () => events.dispatchEvent(new Event("change"));

/** The query as the controls show it. */
export const drafted = () => ({ ...state.query, ...state.draft });

function arrive(place) {
  clearTimeout(settling);
  clearTimeout(scrolling);
  leaving = false;
  Object.assign(state, parseAddress(location.hash), { draft: {}, place });
  redraw();
}

/** Note in this step of the history where the user is, for Back and for a reload. */
function keepPlace() {
  if (state.place) return;
  const place = { top: scrollY, key: document.activeElement.closest("[data-key]")?.dataset.key };
  history.replaceState({ ...history.state, place }, "");
}

/**
 * Change some fields. Another search starts again at its first hits, with no dialog open.
 *
 * replace: Back skips the query that was there.
 * top:     scroll to the top.
 */
export function go(fields, { page = state.page ?? "search", replace = false, top = false } = {}) {
  const query = { ...drafted(), ...fields };
  const same = searchedIn(query) === searchedIn(state.query);
  const address = addressOf(page, same ? query : { ...query, shown: null, about: null, why: null });
  keepPlace();
  if (replace || address === location.hash) history.replaceState(history.state, "", address);
  else history.pushState({ from: location.hash }, "", address);
  arrive(top ? { top: 0 } : null);
}

/** Clear some fields. If the last step of the history only set them, take that step back. */
export function leave(fields) {
  if (leaving) return;
  leaving = history.state?.from === addressOf(state.page, { ...state.query, ...fields });
  if (leaving) history.back();
  else go(fields, { replace: true });
}

/** Show some fields as changed, without searching. With `settle`, search once they have rested for a moment. */
export function sketch(fields, { settle = false } = {}) {
  state.draft = fields;
  clearTimeout(settling);
  if (settle) settling = setTimeout(() => go({}, { replace: true }), SETTLE_MS);
  redraw();
}

history.scrollRestoration = "manual"; // The browser would scroll before the hits are there.
addEventListener("popstate", () => arrive(history.state?.place ?? { top: 0 }));
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(keepPlace, SETTLE_MS);
});
