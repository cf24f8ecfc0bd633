// The Search page: the query on one side, and its hits on the other.

import { drawCopies } from "./copies.js";
import { drawDetails } from "./details.js";
import { byId } from "./dom.js";
import { drawFilters } from "./filters.js";
import { drawHits } from "./hits.js";
import { drawOptions } from "./options.js";
import { drawPalette } from "./palette.js";
import { drawPicture } from "./picture.js";
import { drafted, go } from "./state.js";
import { modeOf, searchForFile } from "./subject.js";

const MODES = ["image", "palette"];

/** Returns whether all that takes up room has arrived. */
export function drawSearch({ query, overview }) {
  const shown = drafted();
  for (const mode of MODES) {
    byId(`by-${mode}`).ariaPressed = mode === modeOf(query);
    byId(`${mode}-query`).hidden = mode !== modeOf(query);
  }
  drawOptions(shown, overview);
  const hasColumns = drawFilters(overview);
  drawPalette(shown);
  drawCopies(shown);
  const [hasPicture, hasHits] = [drawPicture(shown, overview), drawHits(query, overview)];
  drawDetails(query, overview);
  return hasColumns && hasPicture && hasHits;
}

for (const by of MODES) byId(`by-${by}`).onclick = () => go({ by });

byId("drop").onclick = byId("another").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  if (target.files.length) await searchForFile(target.files[0]);
  target.value = "";
};

function take(event, [file]) {
  if (!file) return;
  event.preventDefault();
  searchForFile(file);
}

addEventListener("paste", (event) => take(event, event.clipboardData.files));
addEventListener("drop", (event) => take(event, event.dataTransfer.files));
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    const over = kind === "dragover" && event.dataTransfer.types.includes("Files");
    if (over) event.preventDefault();
    document.body.classList.toggle("dragging", over);
  });
}
