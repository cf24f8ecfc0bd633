// Evaluations over time, and the precision-recall curves of those that are ticked.

import { answering, send, told } from "./answers.js";
import { chart } from "./chart.js";
import { byId, dot, empty, fill, html, notice, table, unknown } from "./dom.js";
import { fixed, moment, number, shortPath } from "./format.js";
import { go } from "./state.js";

const COLOURS = ["#2f6fde", "#e2573f", "#23a382", "#d99a14", "#9a5fd6", "#22a5c4", "#d65fa3", "#7d8896"];
const FIRST_TICKED = 4;

const evaluations = answering((ids, options) => send({ route: "evaluations" }, options), 1);

/** The words for each part of a protocol. A part that is not here is shown by its name and value. */
const WORDS = {
  labels: (name) => `labels: ${shortPath(name)}`,
  gallery: (name) => `gallery: ${shortPath(name)}`,
  weights: (name) => `${name} weights`,
  queries: (count) => `a sample of ${number(count)}`,
  include_self: () => "own hit included",
  expand: () => "expanded",
  prefilter: () => "prefilter forced",
};

function described({ protocol, labels, expand }) {
  const parts = Object.entries(protocol ?? { labels, expand }).filter(([, value]) => value || value === 0);
  const words = parts.map(([name, value]) => WORDS[name]?.(value) ?? `${name} ${value}`);
  return [...words, ...(protocol ? [] : ["other options not recorded"])].join(", ");
}

/**
 * A row for each distance of each evaluation, the newest first.
 *
 * The rows of one `series` measured the same thing. They share a hue, in which the older ones are paler.
 */
function scores(runs) {
  const rows = runs.flatMap(({ id, started, result }) =>
    Object.entries(result?.distances ?? {}).map(([name, own]) => ({
      ...result,
      precision_at: name === result.distance ? result.precision_at : {}, // Older records have only the first distance's.
      ...own,
      id: `${id} ${name}`,
      started,
      name,
      series: JSON.stringify([name, result.protocol ?? id]),
    })),
  );
  const series = [...new Set(rows.map((row) => row.series))];
  return rows.map((row) => {
    const hue = COLOURS[series.indexOf(row.series) % COLOURS.length];
    const newest = row === rows.find((other) => other.series === row.series);
    return { ...row, hue, colour: newest ? hue : `${hue}80` };
  });
}

/** One step for each evaluation, and a line through each series. */
function overTime(rows) {
  const times = [...new Set(rows.map((row) => row.started))].sort();
  const x = (row) => (times.indexOf(row.started) + 0.5) / times.length;
  const series = {};
  for (const row of rows) (series[row.series] ??= { colour: row.hue, points: [] }).points.push([x(row), row.map]);
  const title = (row) => `${moment(row.started)}, ${row.name}, ${described(row)}: ${fixed(row.map)}`;
  return chart("Mean average precision over time", {
    lines: Object.values(series).filter(({ points }) => points.length > 1),
    marks: rows.map((row) => ({ colour: row.colour, x: x(row), y: row.map, title: title(row) })),
    ticks: times.length > 1 ? [[0, moment(times[0]), "start"], [1, moment(times.at(-1)), "end"]] : [[0.5, moment(times[0])]],
  });
}

function curves(rows) {
  const line = ({ colour, curve }) => ({ colour, points: curve.map((point) => [point.recall, point.precision]) });
  return chart("Precision against recall", { lines: rows.map(line).reverse() });
}

const boxes = () => [...byId("scores").querySelectorAll("input")];

function tick(row) {
  const change = () => go({ curves: boxes().filter((box) => box.checked).map((box) => box.value) }, { replace: true });
  const box = html("input", { type: "checkbox", value: row.id, change });
  return html("label", { class: "check" }, box, html("span", {}, dot(row.colour), row.name));
}

const COLUMNS = [
  ["Distance", tick],
  ["Protocol", described, "protocol"],
  ["When", (row) => moment(row.started), "when"],
  ["Version", (row) => row.version, "n wide"],
  ["Queries", (row) => number(row.queries), "n wide"],
  ["mAP", (row) => fixed(row.map), "n named"],
  ["Precision at 1", (row) => fixed(row.precision_at[1]), "n wide"],
  ["Precision at 10", (row) => fixed(row.precision_at[10]), "n named"],
];

/** Returns whether they have arrived. */
export function drawEvaluations(query, { evaluations: ids, runs_current: current }) {
  const { value, error } = evaluations(ids.length > 0 && ids);
  if (ids.length && !value && !error) return false;
  const rows = scores(value?.evaluations ?? []);
  const names = rows.map((row) => row.id);
  const ticked = query.curves ?? names.slice(0, FIRST_TICKED);
  fill(byId("charts"), [names, ticked], () => rows.length > 0 && [overTime(rows), curves(rows.filter((row) => ticked.includes(row.id)))]);
  fill(byId("scores"), [names, current, told(error)], () => {
    if (rows.length) return table(COLUMNS, rows);
    if (error) return notice(told(error));
    if (!current) return unknown("Unknown: the store’s records cannot be read now.");
    return empty("None yet. Run ", html("code", {}, "regionmatch evaluate"), " to measure the search.");
  });
  for (const box of boxes()) box.checked = ticked.includes(box.value);
  return true;
}
