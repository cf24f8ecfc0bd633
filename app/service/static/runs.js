// The jobs that are running, and those that have ended.

import { byId, changed, empty, html, table, terms } from "./dom.js";
import { counted, duration, fixed, moment, number, readable } from "./format.js";

const badge = (state) => html("span", { class: `state ${state}` }, state);

function jobCard(run) {
  const heading = html(
    "div",
    { class: "heading" },
    html("h3", {}, run.job),
    badge("running"),
    html("span", { class: "hint" }, `on ${run.host}, since ${moment(run.started)}`),
    html("a", { target: "_blank", rel: "noreferrer", hidden: "" }, "Dask’s dashboard"),
  );
  const bar = html("progress", { "aria-label": `Progress of ${run.job}` });
  return html("article", { class: "job", "data-run": run.id }, heading, bar, html("dl", { class: "measures" }));
}

function updateJob(card, run) {
  const { stage, unit, done, total, rate, seconds_left: left, workers, dashboard } = run.progress ?? {};
  const [link, bar, measures] = card.querySelectorAll("a, progress, dl");
  link.hidden = !dashboard;
  if (dashboard) link.href = dashboard;
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
  const values = {
    Stage: stage ?? "starting",
    [`Done${total ? `, in ${unit}` : ""}`]: total ? `${number(done)} of ${number(total)}` : "–",
    Rate: done ? `${number(rate, rate < 10 ? 1 : 0)} a second` : "–",
    "Time left": duration(left),
    Elapsed: duration(run.seconds),
    Workers: number(workers),
  };
  measures.replaceChildren(...terms(values));
}

function outcome({ state, error, job, result, progress, updated }) {
  if (state === "failed") return readable(error ?? "");
  if (state === "dead") {
    const reached = progress?.total ? `, ${progress.stage}, at ${number(progress.done)} of ${number(progress.total)}` : "";
    return `Last heard from ${moment(updated)}${reached}`;
  }
  if (!result) return "";
  if (job === "evaluate") return `mAP ${fixed(result.map)} on ${counted(result.images, "image")}`;
  if (job === "duplicates") return `${counted(result.groups, "group")} of copies among ${counted(result.images, "image")}`;
  if (job === "compact") return `${counted(result.shards, "shard")} left, ${counted(result.deleted_files, "file")} deleted`;
  const names = ["added", "changed", "removed", "moved", "failed", "damaged"];
  const counts = names.filter((name) => result[name]).map((name) => `${number(result[name])} ${name}`);
  const nothing = { index: "nothing changed", verify: "all sound" }[job];
  return [`Version ${result.version}`, counts.join(", ") || nothing].filter(Boolean).join(": ");
}

const COLUMNS = [
  ["Job", (run) => html("strong", {}, run.job)],
  ["State", (run) => badge(run.state)],
  ["Started", (run) => html("time", { title: run.started }, moment(run.started))],
  ["Took", (run) => duration(run.seconds), "n"],
  ["Host", (run) => run.host, "wide"],
  ["Outcome", outcome, "outcome"],
];

export function showRuns(runs) {
  const running = runs.filter((run) => run.state === "running");
  const ended = runs.filter((run) => run.state !== "running");
  const cards = byId("running");
  if (changed(cards, running.map((run) => run.id))) cards.replaceChildren(...running.map(jobCard));
  running.forEach((run, at) => updateJob(cards.children[at], run));
  byId("idle").hidden = running.length > 0;
  if (changed(byId("runs"), ended)) {
    byId("runs").replaceChildren(ended.length ? table(COLUMNS, ended) : empty("No run has ended yet."));
  }
}
