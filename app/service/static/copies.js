// Asking for an image's copies and edits, and showing on each where the query lies.

import { send } from "./answers.js";
import { byId, svg } from "./dom.js";
import { counted, number } from "./format.js";
import { go, state } from "./state.js";
import { kindOf } from "./subject.js";

/** The list for the grid. */
export async function copiesFor(request, options) {
  const { hits, unchecked } = await send(request, options);
  const missed = unchecked ? ` ${counted(unchecked, "candidate")} could not be read.` : "";
  const none = `${unchecked ? "No copy or edit was confirmed." : "The store holds no copy or edit of this image."}${missed}`;
  return { images: hits, more: false, none, note: `${number(hits.length)} confirmed. The outline is where the query lies.${missed}` };
}

/** Write a hit's changes on its card, and draw the query's outline over its picture. Other hits have neither. */
export function showCopy(item, { changes, outline }) {
  const [words, picture] = [item.querySelector(".changes"), item.querySelector("img")];
  words.hidden = !changes;
  words.textContent = changes ? changes.join(", ") || "a copy" : "";
  if (!picture) return;
  picture.onload = () => {
    item.querySelector(".outline")?.remove();
    const { naturalWidth: width, naturalHeight: height } = picture;
    if (!outline || !width) return;
    const points = outline.map(([x, y]) => `${x * width},${y * height}`).join(" ");
    const lines = [svg("polygon", { points }), svg("polygon", { points })];
    picture.after(svg("svg", { class: "outline", viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, lines));
  };
  picture.onload();
}

export function drawCopies(query) {
  byId("find-copies").ariaPressed = kindOf(query) === "copies";
}

byId("find-copies").onclick = () => go({ copies: kindOf(state.query) !== "copies", box: null });
