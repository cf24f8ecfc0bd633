// The jobs that are running, and those that have ended.

import { byId, empty, fill, html, table, terms, unknown } from "./dom.js";
import { counted, duration, fileName, fixed, moment, number, readable } from "./format.js";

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
    "As of": new Date(run.updated).toLocaleTimeString(), // A job on S3 writes its record seldom.
  };
  fill(measures, values, () => terms(values));
}

function changes({ job, result }) {
  const names = ["added", "changed", "removed", "moved", "failed"];
  const counts = names.filter((name) => result[name]).map((name) => `${number(result[name])} ${name}`);
  return counts.join(", ") || (job === "index" ? "nothing changed" : "");
}

function check({ ok, damaged, dropped, dropped_keys: keys = [], went_back_to: earlier }) {
  if (!damaged) return "all sound";
  const found = counted(damaged, "damaged file");
  if (!ok) return found;
  const named = keys.length ? ` (${keys.slice(0, 3).map(fileName).join(", ")}${dropped > 3 ? ", …" : ""})` : "";
  const lost = dropped == null ? "" : ` and dropped ${counted(dropped, "image")}${named}`;
  const undone = earlier == null ? "" : `, going back to version ${earlier}`;
  return `repaired ${found}${lost}${undone}${dropped || undone ? "; index again to add what is missing" : ""}`;
}

function achieved(run) {
  const { job, result } = run;
  if (!result) return "";
  if (job === "evaluate") return `mAP ${fixed(result.map)} on ${counted(result.images, "image")}`;
  if (job === "duplicates") return `${counted(result.groups, "group")} of copies among ${counted(result.images, "image")}`;
  if (job === "compact") return `${counted(result.shards, "shard")} left, ${counted(result.deleted_files, "file")} deleted`;
  const what = job === "verify" ? check(result) : changes(run);
  return [result.version && `Version ${result.version}`, what].filter(Boolean).join(": ");
}

function silence({ progress, updated }) {
  const reached = progress?.total ? `, ${progress.stage}, at ${number(progress.done)} of ${number(progress.total)}` : "";
  return `Last heard from ${moment(updated)}${reached}`;
}

function outcome(run) {
  if (run.state === "done") return achieved(run);
  const cause = run.state === "dead" ? silence(run) : readable(run.error ?? achieved(run));
  return [cause, run.published && html("p", { class: "hint" }, `Before that, it published version ${run.published}.`)];
}

const COLUMNS = [
  ["Job", (run) => html("strong", {}, run.job)],
  ["State", (run) => badge(run.state)],
  ["Started", (run) => html("time", { title: run.started }, moment(run.started))],
  ["Took", (run) => duration(run.seconds), "n"],
  ["Host", (run) => run.host, "wide"],
  ["Outcome", outcome, "outcome"],
];

/** `runs` is null if the records have never been read. If they are not `current`, what runs now is unknown. */
export function drawRuns(runs, current) {
  const running = current ? runs.filter((run) => run.state === "running") : [];
  const ended = runs?.filter((run) => run.state !== "running");
  const cards = byId("running");
  const idle = () => (current ? empty("No job is running.") : unknown("Unknown: the store’s records cannot be read now."));
  fill(cards, [current, running.map((run) => run.id)], () => (running.length ? running.map(jobCard) : idle()));
  running.forEach((run, at) => updateJob(cards.children[at], run));
  fill(byId("runs"), [current, ended], () => {
    if (ended?.length) return table(COLUMNS, ended);
    return current ? empty("No run is on record.") : unknown("Unknown: the store’s records cannot be read now.");
  });
}
