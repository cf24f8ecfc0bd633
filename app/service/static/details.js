// The dialog of one image: its path, and either its picture or why it matched.

import { answering, send, told } from "./answers.js";
import { thumbnail } from "./card.js";
import { byId, changed, dot, fill, html, notice, table, tell, unknown } from "./dom.js";
import { attributeList } from "./filters.js";
import { counted, fileName, fixed, number, readable } from "./format.js";
import { leave, redraw } from "./state.js";
import { kindOf, matching, searchFor } from "./subject.js";

const dialog = byId("details");
const phone = matchMedia("(max-width: 700px)");
const explained = answering(send, 5);
const described = answering(send, 5);

function explanation({ distance, pairs, extras = {}, picture, notes }) {
  const most = Math.max(...pairs.map((pair) => pair.share)) || 1;
  const bar = (pair) => html("span", { class: "bar", style: { width: `${(100 * pair.share) / most}%`, background: pair.colour } });
  const columns = [
    ["Query ↔ hit", (pair) => [dot(pair.colour), `${pair.query_region} ↔ ${pair.stored_region}`]],
    ["Flow", (pair) => fixed(pair.flow), "n"],
    ["Cost", (pair) => fixed(pair.cost), "n"],
    ["Share", (pair) => fixed(pair.share, 4), "n"],
    ["", bar, "wide"],
  ];
  const rest = Object.entries(extras).map(([name, share]) => `, and ${fixed(share, 4)} for the ${name === "vector" ? "meaning, by the vector" : name}`);
  const summary = `The distance, ${fixed(distance, 4)}, is the sum of the shares of ${counted(pairs.length, "pair")} of regions${rest.join("")}. `;
  return [
    ...notes.map((note) => notice(readable(note))),
    html("img", { src: picture, alt: "The query and the hit, with their regions numbered, and matched ones in the same colour" }),
    html("p", {}, summary, "A pair’s share is the weight that flows between its regions, times how unlike they are."),
    table(columns, pairs),
  ];
}

function whyRequest(query, store) {
  const { parameters, upload } = matching(query, store);
  return { route: "explain", parameters: { ...parameters, hit: query.why, picture: true, narrow: phone.matches }, upload };
}

const larger = (key) => [thumbnail(key, 1024), html("button", { class: "primary", click: () => searchFor({ key }) }, "Find more like it")];

const colourTag = ({ name, hex, share }) => html("li", { title: hex }, dot(hex), `${name} ${number(100 * share)}%`);
const facts = ({ colours, attributes }) => [html("ul", { class: "tags", "aria-label": "Colours" }, colours.map(colourTag)), attributeList(attributes)];

export function drawDetails(query, { status, edition, store }) {
  const why = kindOf(query) && query.why;
  const key = status === "ok" && (why || query.about);
  const request = key && why && whyRequest(query, store);
  const { value, error } = explained(request);
  const image = described(key && !why && { route: "image", parameters: { key } }).value;
  fill(byId("facts"), image, () => image && facts(image));
  if (changed(dialog, key)) tell(byId("copy"), "Copy path");
  if (!key) return dialog.close();
  tell(byId("details-title"), why ? "Why it matched" : fileName(key));
  tell(byId("path"), readable(key));
  fill(byId("details-body"), [key, request, edition, Boolean(value), told(error)], () => {
    if (!why) return larger(key);
    return value ? explanation(value) : error ? notice(readable(told(error))) : unknown("Matching the regions…");
  });
  if (!dialog.open) dialog.showModal();
}

const close = () => leave({ about: null, why: null });

byId("close").onclick = close;
dialog.oncancel = (event) => {
  event.preventDefault();
  close();
};
dialog.onclick = ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (x < left || x > right || y < top || y > bottom)) close();
};

// The newer navigator.clipboard is absent on plain HTTP, which is how a phone often reaches the service.
byId("copy").onclick = () => {
  getSelection().selectAllChildren(byId("path"));
  tell(byId("copy"), document.execCommand("copy") ? "Copied" : "Selected");
};

phone.onchange = redraw;
