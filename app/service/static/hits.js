// The grid: the hits of a query, or the store's images when there is none.

import { MOST_SHOWN, searchedIn } from "./address.js";
import { answering, send, sendPages, told } from "./answers.js";
import { card, showCaption, showPicture } from "./card.js";
import { copiesFor, showCopy } from "./copies.js";
import { byId, tell } from "./dom.js";
import { summaryOf } from "./filters.js";
import { counted, nameOf, number, readable, shortNames } from "./format.js";
import { inForce } from "./options.js";
import { go, state } from "./state.js";
import { kindOf, matching, modeOf, NO_IMAGE } from "./subject.js";

const PAGE = 30;
const TITLES = { image: "Similar images", part: "Containing that part", copies: "Copies and edits", palette: "In those colours" };
const UNREADY = {
  empty: "This store has no images yet. They appear here when its first index run ends; Monitor shows how far that is.",
  starting: "The service is warming up…",
  failed: "There is nothing to search until the store can be read.",
};

const grid = byId("hits");
let listed = null; // The list that the cards show, and the search that it answers.

/** A longer list is asked for whole and never appended to, so it cannot mix two queries or two versions. */
const found = answering(async ({ request, count }, options) => {
  if (request.route === "copies") return copiesFor(request, options);
  if (request.route === "images") {
    const { images, total } = await sendPages(request, "images", count, options);
    return { images, more: images.length < total, note: `${counted(total, "image")}. Pick one for more like it.` };
  }
  const k = Math.min(count + 1, MOST_SHOWN); // One hit to spare tells whether there are more.
  const { hits } = await send({ ...request, parameters: { ...request.parameters, k } }, options);
  const images = hits.slice(0, count);
  return { images, more: hits.length > count, note: `The nearest ${number(images.length)}` };
});

function requestFor(query, store) {
  if (!kindOf(query)) return { route: "images", parameters: { ...inForce(query), where: query.where, seed: query.seed } };
  const { parameters, upload } = matching(query, store);
  const route = kindOf(query) === "copies" ? "copies" : parameters.key ? "similar" : "search";
  return { route, parameters: { ...parameters, ...inForce(query), where: query.where }, upload };
}

/** Cards that stay are not made again, so their pictures do not flicker and the focus stays. */
function drawCards(images) {
  const keys = new Set(images.map((image) => image.key));
  for (const item of [...grid.children]) if (!keys.has(item.dataset.key)) item.remove();
  const cards = new Map([...grid.children].map((item) => [item.dataset.key, item]));
  const names = shortNames(images.map(nameOf));
  let next = grid.firstChild;
  images.forEach((image, at) => {
    const item = cards.get(image.key) ?? card(image);
    showPicture(item, image);
    showCaption(item, image, names[at]);
    showCopy(item, image);
    if (item === next) next = next.nextSibling;
    else grid.insertBefore(item, next);
  });
}

function drawList(list, searched) {
  if (list && listed?.list === list) return (listed.searched = searched);
  const [before, asked] = [grid.children.length, document.activeElement === byId("more")];
  drawCards(list?.images ?? []);
  if (asked && listed?.searched === searched) grid.children[before]?.querySelector("button").focus();
  listed = list && { list, searched };
}

function nothingFor({ within, where }, { status, store }) {
  if (status !== "ok") return UNREADY[status];
  if (where) return `No image${within ? ` within ${readable(within)}` : ""} passes the filters.`;
  if (within) return `No image is within ${readable(within)}.`;
  return store.images ? "No images were found." : "This store holds no images.";
}

/** Returns whether the list has arrived. */
export function drawHits(query, overview) {
  const [kind, ready, searched] = [kindOf(query), overview.status === "ok", searchedIn(query)];
  const { value, error } = found(ready && { request: requestFor(query, overview.store), count: query.shown ?? PAGE });
  const waiting = ready && !value && !error;
  // The old cards stay while the next are on their way. After a failure, only those of the same search do.
  if (value || !ready || (error && listed?.searched !== searched)) drawList(value, searched);
  listed?.list.images.forEach((image, at) => tell(grid.children[at].querySelector(".summary"), summaryOf(image, query)));
  grid.ariaBusy = waiting;
  grid.inert = waiting && listed?.searched !== searched;
  tell(byId("results-title"), TITLES[kind] ?? "Browse");
  if (!waiting) tell(byId("results-note"), value?.images.length ? value.note : " "); // A hidden status is not read out.
  tell(byId("search-problem"), error && readable(told(error)));
  tell(byId("no-hits"), (!ready || value?.images.length === 0) && (value?.none ?? nothingFor(query, overview)));
  byId("more").hidden = !listed?.list.more || listed.list.images.length >= MOST_SHOWN || Boolean(error);
  byId("shuffle").hidden = Boolean(kind) || !ready;
  byId("clear").hidden = !kind;
  return !waiting && !error?.passing;
}

byId("more").onclick = () => go({ shown: Math.min((state.query.shown ?? PAGE) + PAGE, MOST_SHOWN) }, { replace: true });
byId("shuffle").onclick = () => go({ seed: Math.ceil(Math.random() * 1e6) });
byId("clear").onclick = () => {
  const by = modeOf(state.query);
  go({ by, ...(by === "image" ? NO_IMAGE : { palette: null, moved: null }) });
  byId("results-title").focus({ preventScroll: true });
};
