// Drawing a box on the query's picture, by pointer or by keyboard. Boxes are in the original's pixels.

import { byId } from "./dom.js";
import { amend } from "./query.js";

const STEPS = 40; // A key moves the box by this part of the picture.
const LEAST_DRAG = 6; // Fewer screen pixels are a click.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const stage = byId("stage");
const frame = byId("box");
let box = null;
let size = [1, 1];
let timer = null; // Set while keys have moved the box and the address does not say so yet.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function showBox(shown, imageSize = size) {
  [box, size] = [shown, imageSize];
  frame.hidden = !box;
  byId("toggle-box").textContent = box ? "Whole image" : "Select a part";
  byId("box-hint").textContent = box
    ? "Drag again, or move the box with the arrow keys. With Shift they resize it."
    : "Drag over a part to find the images that contain it.";
  if (!box) return;
  const [left, top, right, bottom] = box.map((edge, at) => (100 * edge) / size[at % 2]);
  frame.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  frame.ariaLabel = `Box from ${box[0]}, ${box[1]} to ${box[2]}, ${box[3]}`;
}

/** Show the address's box, unless keys have moved it since: an earlier change of address may arrive after them. */
export function followBox(shown, imageSize) {
  if (timer === null) showBox(shown, imageSize);
}

function between(one, other) {
  const low = size.map((length, axis) => clamp(Math.round(Math.min(one[axis], other[axis])), 0, length - 1));
  const high = size.map((length, axis) => clamp(Math.round(Math.max(one[axis], other[axis])), low[axis] + 1, length));
  return [...low, ...high];
}

function moved(from, by) {
  const shift = size.map((length, axis) => clamp(Math.round(by[axis]), -from[axis], length - from[axis + 2]));
  return from.map((edge, at) => edge + shift[at % 2]);
}

function point(event) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  return [((event.clientX - left) / width) * size[0], ((event.clientY - top) / height) * size[1]];
}

stage.onpointerdown = (down) => {
  if (down.button || !down.isPrimary) return;
  const [start, before] = [point(down), box];
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = (event) => {
    if (box === before && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < LEAST_DRAG) return;
    const now = point(event);
    showBox(down.target === frame ? moved(before, [now[0] - start[0], now[1] - start[1]]) : between(start, now));
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    if (event.type === "pointercancel") return showBox(before);
    if (box === before) return;
    amend({ box });
    frame.focus();
  };
};

function toggle() {
  clearTimeout(timer);
  timer = null;
  showBox(box ? null : between(size.map((length) => length / 4), size.map((length) => (3 * length) / 4)));
  amend({ box });
  (box ? frame : byId("toggle-box")).focus();
}

byId("toggle-box").onclick = toggle;

frame.onkeydown = (event) => {
  if (["Escape", "Delete", "Backspace"].includes(event.key)) return toggle();
  const by = !event.altKey && ARROWS[event.key]?.map((sign, axis) => sign * Math.ceil(size[axis] / STEPS));
  if (!by) return;
  event.preventDefault();
  const corner = by.map((step, axis) => Math.max(box[axis + 2] + step, box[axis] + 1));
  showBox(event.shiftKey ? between(box, corner) : moved(box, by));
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    amend({ box }, true);
  }, 250);
};
