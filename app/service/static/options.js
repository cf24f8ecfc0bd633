// The options of a search: their controls, and a chip above the hits for each one that is in force.

import { answering, send } from "./answers.js";
import { byId, changed, fill, html } from "./dom.js";
import { fileName, number, readable, shortPath } from "./format.js";
import { go, redraw, sketch } from "./state.js";
import { kindOf, lacksVector } from "./subject.js";

/**
 * Each option is a field of the address, a control of that name in index.html, and a parameter of the search.
 *
 * chip:  its words above the hits.
 * kinds: the kinds of query that it applies to (see `kindOf`).
 */
const OPTIONS = {
  within: { chip: (place) => `Within ${shortPath(place)}`, kinds: [null, "image", "part", "copies", "palette"] },
  distance: { chip: (name) => `Distance: ${name}`, kinds: ["image", "part"] },
  backdrop: { chip: () => "Counting the backdrop", kinds: ["palette"] },
  expand: { chip: () => "Expanded by neighbours", kinds: ["image"] },
  exhaustive: { chip: () => "Scanning every image", kinds: ["image", "part", "palette"] },
};

const form = byId("options");
const controls = form.elements;
const slider = byId("colour-weight");
const suggested = answering(send);

const applies = (name, query) => OPTIONS[name].kinds.includes(kindOf(query));
const isWeighed = (query, store) => kindOf(query) === "image" && !lacksVector(query, store);
const valueOf = (control) => (control.type === "checkbox" ? "checked" : "value");

/** The options that are set and apply to this query, by name. */
export const inForce = (query) =>
  Object.fromEntries(Object.keys(OPTIONS).filter((name) => query[name] && applies(name, query)).map((name) => [name, query[name]]));

/** `without` has the fields that take the chip away. */
function chip({ words, title = words, without }) {
  const click = () => {
    go(without);
    byId("results-title").focus({ preventScroll: true });
  };
  return html("li", {}, html("button", { "aria-label": `Remove: ${words}`, title, click }, html("span", {}, words), "×"));
}

function chipsOf(query, store) {
  const { where = [], colour_weight: weight } = query;
  const option = ([name, value]) => ({ words: OPTIONS[name].chip(value), title: readable(String(value)), without: { [name]: null } });
  const condition = (text) => ({ words: readable(text), without: { where: where.length > 1 ? where.filter((other) => other !== text) : null } });
  const weighted = weight != null && isWeighed(query, store) ? [{ words: `Colour weight: ${weight}`, without: { colour_weight: null } }] : [];
  return [...where.map(condition), ...weighted, ...Object.entries(inForce(query)).map(option)];
}

/** The slider between meaning and colour, for a store whose profile has a vector. */
function drawBalance(query, store) {
  byId("balance").hidden = store?.colour_weight == null || !isWeighed(query, store);
  byId("no-vector").hidden = !lacksVector(query, store);
  slider.value = query.colour_weight ?? store?.colour_weight;
}

function suggestion({ folder, images }) {
  const click = () => {
    go({ within: folder });
    byId("options-title").focus({ preventScroll: true });
  };
  const mousedown = (event) => event.preventDefault(); // Leaving the field would search within the half-typed name.
  const name = html("span", {}, html("strong", {}, fileName(folder)), " ", shortPath(folder.replace(/\/[^/]*$/, "")));
  return html("li", {}, html("button", { type: "button", title: readable(folder), click, mousedown }, name, html("span", {}, number(images))));
}

function drawSuggestions(query, status) {
  const match = controls.within.value.trim();
  const wanted = status === "ok" && form.parentElement.open;
  const { value, error } = suggested(wanted && { route: "folders", parameters: { match, limit: 6 } });
  if (!value && !error) return;
  const folders = value?.folders.filter(({ folder }) => folder !== query.within) ?? [];
  fill(byId("folders"), folders, () => folders.map(suggestion));
}

export function drawOptions(query, { status, store }) {
  const distances = store?.distances ?? [];
  const choices = () => distances.map((name, at) => new Option(name, at ? name : ""));
  fill(controls.distance, distances, choices);
  byId("distance-option").hidden = distances.length < 2;
  for (const name of Object.keys(OPTIONS)) {
    const control = controls[name];
    control.disabled = kindOf(query) !== null && !applies(name, query);
    // Only when the field changes, so that drawing never wipes what the user is typing.
    if (changed(control.parentElement, [query[name], distances])) control[valueOf(control)] = query[name] ?? "";
  }
  const chips = chipsOf(query, store);
  fill(byId("chips"), chips, () => chips.map(chip));
  drawBalance(query, store);
  drawSuggestions(query, status);
}

form.onsubmit = (event) => event.preventDefault();
form.onchange = ({ target }) => go({ [target.name]: target.type === "checkbox" ? target.checked : target.value.trim() });
slider.oninput = () => sketch({ colour_weight: slider.valueAsNumber }, { settle: true });
controls.within.oninput = form.parentElement.ontoggle = redraw;
