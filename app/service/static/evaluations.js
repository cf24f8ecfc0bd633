// Evaluations over time, and the precision-recall curves of those that are ticked.

import { chart } from "./chart.js";
import { dot, empty, html, table } from "./dom.js";
import { fileName, fixed, moment, number } from "./format.js";

const COLOURS = ["#2f6fde", "#e2573f", "#23a382", "#d99a14", "#9a5fd6", "#22a5c4", "#d65fa3", "#7d8896"];
const FIRST_TICKED = 4;

/** A row for each distance of each evaluation, the newest first. */
function scores(runs) {
  const rows = runs.flatMap(({ started, result }) =>
    Object.entries(result?.distances ?? {}).map(([distance, own]) => ({
      ...result,
      ...own,
      started,
      precision: distance === result.distance ? result.precision_at : {},
      name: distance + (result.expand ? ", expanded" : ""),
    })),
  );
  return rows.map((row, at) => ({ ...row, colour: COLOURS[at % COLOURS.length], ticked: at < FIRST_TICKED }));
}

/** One step for each evaluation. A line joins those that measured the same thing. */
function overTime(rows) {
  const times = [...new Set(rows.map((row) => row.started))].sort();
  const x = (row) => (times.indexOf(row.started) + 0.5) / times.length;
  const series = {};
  for (const row of rows) (series[`${row.name} ${row.labels}`] ??= []).push([x(row), row.map]);
  const title = (row) => `${moment(row.started)}, ${row.name}: ${fixed(row.map)}`;
  return chart("Mean average precision over time", {
    lines: Object.values(series).map((points) => ({ colour: "#7d889688", points })),
    marks: rows.map((row) => ({ colour: row.colour, x: x(row), y: row.map, title: title(row) })),
    ticks: times.length > 1 ? [[0, moment(times[0]), "start"], [1, moment(times.at(-1)), "end"]] : [[0.5, moment(times[0])]],
  });
}

function curves(rows) {
  const line = ({ colour, curve }) => ({ colour, points: curve.map((point) => [point.recall, point.precision]) });
  return chart("Precision against recall", { lines: rows.filter((row) => row.ticked).map(line).reverse() });
}

export function drawEvaluations(runs) {
  const rows = scores(runs);
  if (!rows.length) return [empty("None yet. Run ", html("code", {}, "regionmatch evaluate"), " to measure the search.")];
  const charts = html("div", { class: "halves" }, overTime(rows), curves(rows));
  const tick = (row) => {
    const change = (event) => {
      row.ticked = event.target.checked;
      charts.lastChild.replaceWith(curves(rows));
    };
    const box = html("input", { type: "checkbox", checked: row.ticked ? "" : null, change });
    return html("label", { class: "check" }, box, html("span", {}, dot(row.colour), row.name));
  };
  const columns = [
    ["Curve", tick],
    ["When", (row) => moment(row.started)],
    ["Labels", (row) => fileName(row.labels), "wide"],
    ["Version", (row) => row.version, "n wide"],
    ["Queries", (row) => number(row.queries), "n wide"],
    ["mAP", (row) => fixed(row.map), "n"],
    ["Precision at 1", (row) => fixed(row.precision[1]), "n wide"],
    ["Precision at 10", (row) => fixed(row.precision[10]), "n wide"],
  ];
  return [charts, html("div", { class: "scroll" }, table(columns, rows))];
}
