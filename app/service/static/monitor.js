// The Monitor page: the store's figures and failures, around the runs and the evaluations.
//
// The service gives null for what it does not know, and that is never drawn as none.

import { answering, sendPages, told } from "./answers.js";
import { byId, empty, fill, html, notice, terms, unknown } from "./dom.js";
import { drawEvaluations } from "./evaluations.js";
import { ago, bytes, number, readable } from "./format.js";
import { drawRuns } from "./runs.js";
import { go, state } from "./state.js";

const PAGE = 100;
const UNKNOWN = { starting: "Unknown until the service has warmed up.", failed: "Unknown: the store cannot be read." };

const failed = answering(({ count }, options) => sendPages({ route: "failures" }, "failed", count, options), 1);

function drawFigures({ store, failed_images: failures, indexed, never_indexed: never }) {
  const figures = {
    Images: store && number(store.images),
    Version: store && String(store.version || "none yet"),
    Size: store && bytes(store.bytes),
    "Failed images": failures === null ? null : number(failures),
    "Last indexed": indexed ? ago(indexed) : never ? "never" : null,
  };
  const shown = ([name, text]) => [name, text ?? html("span", { class: "unknown" }, "unknown")];
  fill(byId("figures"), figures, () => terms(Object.fromEntries(Object.entries(figures).map(shown)), { class: "card" }));
}

function facts(store) {
  const { prefilter, sources } = store;
  if (!store.version) return { "First run": html("code", {}, "regionmatch index FOLDER --store STORE") };
  const unlisted = store.source_count - sources.length;
  const lines = [...sources.map(readable), ...(unlisted ? [`and ${number(unlisted)} more`] : [])];
  const parameters = Object.entries(store.parameters).map(([name, value]) => `${name}=${value}`);
  return {
    Sources: lines.map((line) => html("p", {}, line)),
    Profile: [store.profile, " ", html("span", { class: "hint" }, parameters.join(" "))],
    Shards: number(store.shards),
    Prefilter: prefilter
      ? `${number(prefilter.candidates)} candidates, for a recall of ${number(prefilter.recall, 3)}`
      : "None: every search scans all the images",
  };
}

function drawStore({ store, status }) {
  const known = () => terms({ Location: readable(store.store), ...facts(store) });
  fill(byId("store"), [store, status], () => (store ? known() : terms({ Contents: unknown(UNKNOWN[status]) })));
}

function failureList({ failed: images, total }, count) {
  const item = ({ key, reason }) => html("li", {}, readable(key), html("p", { class: "hint" }, readable(reason)));
  const unlisted = count - total;
  const rest = unlisted > 0 && unknown(`The run’s record does not name the other ${number(unlisted)}.`);
  return [html("ul", { class: "entries" }, images.map(item)), rest];
}

/** Returns whether the list, if there is one, has arrived. */
function drawFailures({ failures: count = PAGE }, { status, failed_images: total, failures_of: run, edition }) {
  const { value, error } = failed(total && { count, run });
  byId("more-failures").hidden = !total || Boolean(error) || (value ? value.failed.length >= value.total : byId("more-failures").hidden);
  const waiting = Boolean(total) && !value && !error;
  if (waiting && byId("failures").querySelector("ul")) return false; // The list stays until the next is here.
  fill(byId("failures"), [total, status, edition, run, value?.failed.length, told(error)], () => {
    if (total === null) return unknown(UNKNOWN[status] ?? UNKNOWN.failed);
    if (!total) return empty("No image has failed.");
    return value ? failureList(value, total) : error ? notice(told(error)) : unknown("Loading…");
  });
  return !waiting;
}

/** Returns whether all that takes up room has arrived. */
export function drawMonitor({ query, overview, offline }) {
  const current = overview.runs_current && !offline;
  byId("details").close();
  byId("monitor").classList.toggle("stale", Boolean(offline));
  drawFigures(overview);
  drawRuns(overview.runs, current);
  drawStore(overview);
  const [hasFailures, hasEvaluations] = [drawFailures(query, overview), drawEvaluations(query, overview)];
  return hasFailures && hasEvaluations;
}

byId("more-failures").onclick = () => go({ failures: (state.query.failures ?? PAGE) + PAGE }, { replace: true });
