// The grid: the hits of a query, or the store's images when there is none.

import { ask, turns, url } from "./api.js";
import { byId, html, tell } from "./dom.js";
import { explain } from "./explain.js";
import { counted, fileName, fixed, readable } from "./format.js";
import { fileOf, hasSubject, matching, searchFor } from "./query.js";

const PAGE = 30;
const UNREADY = {
  empty: "This store has no images yet. They appear here when its first index run ends; Monitor shows how far that is.",
  starting: "The service is warming up…",
  failed: "There is nothing to search until the store can be read.",
};

const grid = byId("hits");
const nextTurn = turns();

function card(query, { key, id, distance }) {
  const name = id ? readable(id) : fileName(key);
  const error = ({ target }) => target.replaceWith("The source cannot be read");
  const image = html("img", { src: url("thumbnail", { key, side: 384 }), alt: "", loading: "lazy", draggable: "false", error });
  const click = () => {
    searchFor({ key });
    byId("results-title").focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  const why = html("button", { "aria-label": `Why ${name} matched`, click: () => explain(query, key) }, "Why?");
  const score = distance === undefined ? [] : [html("p", { class: "hint" }, fixed(distance)), why];
  return html(
    "li",
    { title: readable(key) },
    html("button", { class: "open", "aria-label": `More like ${name}`, click }, image),
    html("div", { class: "caption" }, html("p", {}, name), score),
  );
}

async function page(query, offset, signal) {
  const { within, exhaustive, seed } = query;
  if (!hasSubject(query)) {
    const { images, total } = await ask("images", { within, seed, offset, limit: PAGE }, { signal });
    return { found: images, more: offset + PAGE < total, note: `${counted(total, "image")}. Pick one for more like it.` };
  }
  const expand = query.expand && !query.box && !query.palette;
  const parameters = { ...matching(query), within, exhaustive, expand, offset, k: PAGE };
  const { hits } = await ask(query.key ? "similar" : "search", parameters, { body: fileOf(query), signal });
  const note = `The nearest ${offset + hits.length}. Pick one for more like it.`;
  return { found: hits, more: hits.length === PAGE, note };
}

function settle({ note, problem, nothing, more }) {
  grid.ariaBusy = false;
  byId("results-note").textContent = note ?? "";
  tell(byId("search-problem"), problem && readable(problem));
  tell(byId("no-hits"), nothing);
  byId("more").hidden = !more;
}

export function showUnready(status) {
  nextTurn();
  grid.replaceChildren();
  byId("shuffle").hidden = true;
  settle({ nothing: UNREADY[status] });
}

export async function showHits(query, offset = 0) {
  const [signal, searching] = [nextTurn(), hasSubject(query)];
  const title = query.box ? "Containing that part" : query.palette ? "In those colours" : "Similar images";
  byId("results-title").textContent = searching ? title : "Browse";
  byId("shuffle").hidden = searching;
  byId("clear").hidden = !searching;
  byId("more").onclick = () => showHits(query, grid.children.length);
  grid.ariaBusy = true;
  try {
    const { found, more, note } = await page(query, offset, signal);
    if (!offset) grid.replaceChildren();
    grid.append(...found.map((image) => card(query, image)));
    if (offset) grid.children[offset]?.firstChild.focus();
    const nothing = query.within ? `No image is within ${readable(query.within)}.` : "No images were found.";
    settle(grid.children.length ? { note, more } : { nothing });
  } catch (error) {
    if (signal.aborted) return;
    if (!offset) grid.replaceChildren();
    settle({ problem: error.message, more: offset > 0 });
  }
}
