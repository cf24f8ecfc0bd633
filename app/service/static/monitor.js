// The Monitor page: the store's figures and failures, around the runs and the evaluations.

import { ask } from "./api.js";
import { byId, changed, html, terms } from "./dom.js";
import { drawEvaluations } from "./evaluations.js";
import { ago, bytes, number, readable } from "./format.js";
import { showRuns } from "./runs.js";

function showFigures({ store, failed_images: failed, indexed }) {
  const figures = {
    Images: number(store?.images),
    Version: store?.version ? String(store.version) : "–",
    Size: store?.version ? bytes(store.bytes) : "–",
    "Failed images": number(store && failed),
    "Last indexed": indexed ? ago(indexed) : "never",
  };
  if (changed(byId("figures"), figures)) byId("figures").replaceChildren(...terms(figures, { class: "card" }));
}

function showStore(store) {
  if (!changed(byId("store"), store) || !store) return;
  const { prefilter, sources } = store;
  const unlisted = store.source_count - sources.length;
  const lines = [...sources.map(readable), ...(unlisted ? [`and ${number(unlisted)} more`] : [])];
  const parameters = Object.entries(store.parameters).map(([name, value]) => `${name}=${value}`);
  const contents = {
    Sources: lines.map((line) => html("p", {}, line)),
    Profile: [store.profile, " ", html("span", { class: "hint" }, parameters.join(" "))],
    Shards: number(store.shards),
    Prefilter: prefilter
      ? `${number(prefilter.candidates)} candidates, for a recall of ${number(prefilter.recall, 3)}`
      : "None: every search scans all the images",
  };
  const first = { "First run": html("code", {}, "regionmatch index FOLDER --store STORE") };
  byId("store").replaceChildren(...terms({ Location: readable(store.store), ...(store.version ? contents : first) }));
}

async function showFailures(count, offset = 0) {
  const list = byId("failures");
  const { total, failed } = count ? await ask("failures", { offset }) : { total: 0, failed: [] };
  const item = ({ key, reason }) => html("li", {}, readable(key), html("p", { class: "hint" }, readable(reason)));
  list.replaceChildren(...[...list.children].slice(0, offset), ...failed.map(item));
  if (!total) list.append(html("li", { class: "empty" }, "No image has failed."));
  byId("more-failures").hidden = list.children.length >= total;
  byId("more-failures").onclick = () => showFailures(count, list.children.length);
}

async function showEvaluations(any) {
  byId("evaluations").replaceChildren(...drawEvaluations(any ? (await ask("evaluations")).evaluations : []));
}

/** Load a part when what it depends on has changed. If that fails, the next poll tries again. */
function load(id, stamp, draw) {
  if (changed(byId(id), stamp)) draw().catch(() => changed(byId(id), "failed"));
}

export function showMonitor(state) {
  showFigures(state);
  showRuns(state.runs);
  showStore(state.store);
  load("failures", [state.store?.version, state.failed_images], () => showFailures(state.failed_images));
  load("evaluations", state.evaluated, () => showEvaluations(state.evaluated));
}
