// The dialog that shows why a hit matched.

import { ask, turns } from "./api.js";
import { byId, dot, empty, html, table } from "./dom.js";
import { counted, fixed, readable } from "./format.js";
import { fileOf, matching } from "./query.js";

const dialog = byId("why");
const nextTurn = turns();

const notice = (text) => html("p", { class: "notice", role: "alert" }, readable(text));

function drawn({ distance, pairs, picture, notes }) {
  const most = Math.max(...pairs.map((pair) => pair.share)) || 1;
  const bar = (pair) => html("span", { class: "bar", style: { width: `${(100 * pair.share) / most}%`, background: pair.colour } });
  const columns = [
    ["Regions", (pair) => [dot(pair.colour), `${pair.query_region} ↔ ${pair.stored_region}`]],
    ["Flow", (pair) => fixed(pair.flow), "n"],
    ["Cost", (pair) => fixed(pair.cost), "n"],
    ["Share", (pair) => fixed(pair.share, 4), "n"],
    ["", bar, "wide"],
  ];
  const summary = `The distance, ${fixed(distance, 4)}, is the sum of the shares of ${counted(pairs.length, "pair")} of regions. `;
  return [
    ...notes.map(notice),
    html("img", { src: picture, alt: "The query and the hit, with matched regions in the same colour" }),
    html("p", {}, summary, "A pair’s share is the weight that flows between its regions, times how unlike they are."),
    table(columns, pairs),
  ];
}

export async function explain(query, hit) {
  const [signal, body] = [nextTurn(), byId("why-body")];
  byId("why-key").textContent = readable(hit);
  body.replaceChildren(empty("Matching the regions…"));
  dialog.showModal();
  try {
    body.replaceChildren(...drawn(await ask("explain", { ...matching(query), hit, picture: true }, { body: fileOf(query), signal })));
  } catch (error) {
    if (!signal.aborted) body.replaceChildren(notice(error.message));
  }
}

dialog.onclick = ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (x < left || x > right || y < top || y > bottom)) dialog.close();
};
addEventListener("hashchange", () => dialog.close());
