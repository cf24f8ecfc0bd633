// Filtering by attributes: the form that adds a condition, and an image's attributes on its card and in its dialog.

import { answering, send } from "./answers.js";
import { byId, fill, html } from "./dom.js";
import { counted, readable } from "./format.js";
import { go, redraw, state } from "./state.js";

const ON_A_CARD = 3;
const COMPARISONS = { "=": "is", "!=": "is not", "<": "is below", "<=": "is at most", ">": "is above", ">=": "is at least" };
const ORDERED = ["number", "date"];

const form = byId("filter");
const { column, comparison, value } = form.elements;
const described = answering(send, 2);
const suggested = answering(send);
let columns = []; // They stay while those of a new version are on their way.

/** Add a condition to the query, and close any dialog. */
export function filterBy(condition) {
  go({ where: [...new Set([...(state.query.where ?? []), condition])], about: null, why: null });
}

/** Fill a `select` with [value, words] pairs, keeping its choice if that is still there. */
function offer(select, pairs) {
  const chosen = select.value;
  fill(select, pairs, () => pairs.map(([name, words]) => new Option(words, name, false, name === chosen)));
}

/** Returns whether the columns have arrived. */
export function drawFilters({ status }) {
  const { value: all, error } = described(status === "ok" && { route: "attributes", parameters: { limit: 0 } });
  columns = all?.attributes ?? columns;
  form.hidden = !columns.length;
  offer(column, columns.map(({ name }) => [name, readable(name)]));
  const chosen = columns.find(({ name }) => name === column.value);
  offer(comparison, Object.entries(COMPARISONS).slice(0, ORDERED.includes(chosen?.kind) ? undefined : 2));

  const wanted = chosen && status === "ok" && document.activeElement === value;
  const { value: answer } = suggested(wanted && { route: "attributes", parameters: { column: chosen.name, match: value.value.trim() } });
  const { values, least, greatest } = answer?.attributes[0] ?? {};
  value.placeholder = least == null ? "A value" : `${least} to ${greatest}`;
  if (values) fill(byId("values"), values, () => values.map((one) => new Option(counted(one.images, "image"), one.value)));
  return status !== "ok" || Boolean(all || error);
}

/** A few of an image's attributes in a line: first those that are filtered by, then the table's first texts. */
export function summaryOf({ attributes = {} }, { where = [] }) {
  const filtered = columns.filter(({ name }) => where.some((condition) => condition.startsWith(name)));
  const names = new Set([...filtered, ...columns.filter(({ kind }) => kind === "text")].map(({ name }) => name));
  const values = [...names].map((name) => attributes[name]).filter((one) => one != null);
  return readable(values.slice(0, ON_A_CARD).join(" · "));
}

/** All of an image's attributes, each as a button that filters by it. */
export function attributeList(attributes) {
  const entry = ([name, one]) => {
    const button = html("button", { class: "link", title: `Show only images with this ${name}`, click: () => filterBy(`${name}=${one}`) }, readable(String(one)));
    return html("div", {}, html("dt", {}, readable(name)), html("dd", {}, button));
  };
  return html("dl", { class: "attributes" }, Object.entries(attributes).filter(([, one]) => one != null).map(entry));
}

form.onsubmit = (event) => {
  event.preventDefault();
  const condition = `${column.value}${comparison.value}${value.value.trim()}`;
  value.value = "";
  filterBy(condition);
};
column.onchange = () => {
  value.value = "";
  fill(byId("values"), null, () => []);
  redraw();
};
value.oninput = value.onfocus = redraw;
