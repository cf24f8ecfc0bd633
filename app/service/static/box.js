// The box on the query's picture: [left, top, right, bottom] in the original's pixels.
//
// Dragging over the picture draws a new box, also inside the old one. Its handles resize it, and its grip moves it.

import { byId, html, tell } from "./dom.js";
import { drafted, go, sketch } from "./state.js";

const STEPS = 40; // A key moves the box by this part of the picture.
const LEAST_DRAG = 6; // Fewer screen pixels are a click.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const EDGES = ["w", "n", "e", "s"]; // in the order of a box's numbers

const stage = byId("stage");
const frame = byId("box");
let picture = null; // Its `size` is the original's.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** `shown` is the picture on the stage, and is undefined while it loads. */
export function drawBox(box, shown) {
  picture = shown;
  frame.hidden = byId("shade").hidden = !box || !picture;
  byId("toggle-box").disabled = !picture;
  tell(byId("toggle-box"), box ? "Whole image" : "Select a part");
  const hint = box ? "Handles resize it, and the ring moves it." : "Drag over a part to search for it.";
  tell(byId("box-hint"), hint);
  if (frame.hidden) return;
  const [left, top, right, bottom] = box.map((edge, at) => clamp((100 * edge) / picture.size[at % 2], 0, 100));
  stage.style.setProperty("--box", `${top}% ${100 - right}% ${100 - bottom}% ${left}%`);
  frame.ariaLabel = `Box from ${box[0]}, ${box[1]} to ${box[2]}, ${box[3]}`;
}

/** The box with two opposite corners, kept inside the picture. */
function spanning(corners) {
  const ends = (axis) => [corners[axis], corners[axis + 2]].map(Math.round);
  const low = picture.size.map((length, axis) => clamp(Math.min(...ends(axis)), 0, length - 1));
  const high = picture.size.map((length, axis) => clamp(Math.max(...ends(axis)), low[axis] + 1, length));
  return [...low, ...high];
}

function moved(box, by) {
  const shift = picture.size.map((length, axis) => clamp(Math.round(by[axis]), -box[axis], length - box[axis + 2]));
  return spanning(box.map((edge, at) => edge + shift[at % 2]));
}

/** Move the edges that a handle, such as "se", lies on. */
const resized = (box, handle, by) => spanning(box.map((edge, at) => edge + (handle.includes(EDGES[at]) ? by[at % 2] : 0)));

function point(event) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  return [((event.clientX - left) / width) * picture.size[0], ((event.clientY - top) / height) * picture.size[1]];
}

stage.onpointerdown = (down) => {
  if (down.button || !down.isPrimary || !picture) return;
  const [start, { box }, { handle }, began] = [point(down), drafted(), down.target.dataset, picture];
  let dragged = null;
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = (event) => {
    const near = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < LEAST_DRAG;
    if (picture !== began || (near && !dragged && !handle)) return;
    const now = point(event);
    const by = [now[0] - start[0], now[1] - start[1]];
    dragged = handle === "grip" ? moved(box, by) : handle ? resized(box, handle, by) : spanning([...start, ...now]);
    sketch({ box: dragged });
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    if (!dragged) return;
    if (event.type === "pointercancel" || picture !== began) return sketch({});
    go({ box: dragged });
    frame.focus({ preventScroll: true });
  };
};

function toggle() {
  const middle = spanning([1, 1, 3, 3].map((quarters, at) => (quarters * picture.size[at % 2]) / 4));
  const box = drafted().box ? null : middle;
  go({ box });
  (box ? frame : byId("toggle-box")).focus();
}

byId("toggle-box").onclick = toggle;

frame.onkeydown = (event) => {
  if (["Escape", "Delete", "Backspace"].includes(event.key)) return toggle();
  const by = !event.altKey && ARROWS[event.key]?.map((sign, axis) => sign * Math.ceil(picture.size[axis] / STEPS));
  if (!by) return;
  event.preventDefault();
  const { box } = drafted();
  const growth = by.map((step, axis) => Math.max(step, box[axis] + 1 - box[axis + 2]));
  sketch({ box: event.shiftKey ? resized(box, "se", growth) : moved(box, by) }, { settle: true });
};

frame.append(...["grip", ...EDGES, "nw", "ne", "sw", "se"].map((handle) => html("span", { "data-handle": handle })));
