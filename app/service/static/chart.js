// A line chart on the unit square. It is laid out in percentages, so its text keeps its size at any width.

import { html, svg } from "./dom.js";

const QUARTERS = [0, 0.25, 0.5, 0.75, 1];
const percent = (share) => `${100 * share}%`;

/** `lines` are { colour, points: [[x, y]] }, `marks` are { colour, x, y, title }, and `ticks` are [x, text, anchor]. */
export function chart(caption, { lines, marks = [], ticks = QUARTERS.map((x) => [x, String(x)]) }) {
  const grid = QUARTERS.flatMap((y) => [
    svg("line", { class: "grid", x2: "100%", y1: percent(1 - y), y2: percent(1 - y) }),
    svg("text", { x: -6, y: percent(1 - y), dy: 4, "text-anchor": "end" }, String(y)),
  ]);
  const labels = ticks.map(([x, text, anchor = "middle"]) =>
    svg("text", { x: percent(x), y: "100%", dy: 18, "text-anchor": anchor }, text),
  );
  const paths = lines.map(({ colour, points }) =>
    svg("polyline", { stroke: colour, points: points.map(([x, y]) => `${x},${1 - y}`).join(" ") }),
  );
  const dots = marks.map(({ colour, x, y, title }) =>
    svg("circle", { cx: percent(x), cy: percent(1 - y), r: 5, fill: colour }, svg("title", {}, title)),
  );
  const square = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, paths);
  const plot = svg("svg", { class: "chart", role: "img", "aria-label": caption }, grid, labels, square, dots);
  return html("figure", {}, html("figcaption", {}, caption), html("div", { class: "plot" }, plot));
}
