// Building elements. Strings only ever become text nodes, so a file's name is never taken for markup.

export const byId = (id) => document.getElementById(id);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** An element. An attribute whose value is a function is a listener. */
export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const dot = (colour) => html("span", { class: "dot", style: { background: colour } });

/** There is none of something. */
export const empty = (...children) => html("p", { class: "empty" }, ...children);

/** It is not known whether there is any. */
export const unknown = (...children) => html("p", { class: "empty unknown" }, ...children);

/** Something has failed. */
export const notice = (...children) => html("p", { class: "notice", role: "alert" }, ...children);

/** The groups of a description list, from an object. */
export const terms = (values, attributes = {}) =>
  Object.entries(values).map(([term, value]) => html("div", attributes, html("dt", {}, term), html("dd", {}, value)));

/** A table. Each column is [heading, what gives a row's cell, the cells' class]. */
export function table(columns, rows) {
  const head = columns.map(([heading, , kind]) => html("th", { scope: "col", class: kind }, heading));
  const line = (row, at) => html("tr", {}, columns.map(([heading, cell, kind]) => html("td", { class: kind, "data-heading": heading }, cell(row, at))));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows.map(line)));
}

/** Put a message in an element, or hide the element if there is none. */
export function tell(node, message) {
  if (node.textContent !== (message || "")) node.textContent = message || "";
  node.hidden = !message;
}

const drawn = new WeakMap();

/** Whether a value differs from the last one given for this element. Redrawing less keeps focus and selections. */
export function changed(node, value) {
  const before = drawn.get(node);
  return drawn.set(node, JSON.stringify([value])).get(node) !== before;
}

/** Give an element the children that `make` returns, if the value that they depend on has changed. */
export function fill(node, value, make) {
  if (changed(node, value)) node.replaceChildren(...[make()].flat().filter(Boolean));
}
