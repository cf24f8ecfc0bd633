// The image that is searched for. The service draws it, so every format shows, upright, as the search sees it.

import { request, turns } from "./api.js";
import { followBox, showBox } from "./box.js";
import { byId, changed, tell } from "./dom.js";
import { currentQuery, fileOf } from "./query.js";

const picture = byId("picture");
const nextTurn = turns();
let size = null;

function reveal(shown) {
  const focused = byId("image-query").contains(document.activeElement);
  byId("chosen").hidden = !shown;
  byId("drop").hidden = shown;
  if (focused) byId(shown ? "another" : "drop").focus();
}

export async function showPicture(query) {
  if (!changed(picture, [query.key, query.upload])) return size && followBox(query.box, size);
  const signal = nextTurn();
  size = null;
  tell(byId("picture-problem"), "");
  if (!query.key && !query.upload) return reveal(false);
  try {
    const response = await request("thumbnail", { key: query.key, side: 720 }, { body: fileOf(query), signal });
    const file = await response.blob();
    URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(file);
    size = response.headers.get("X-Image-Size").split("x").map(Number);
    byId("stage").style.setProperty("--aspect", size[0] / size[1]);
    showBox(currentQuery().box, size);
    reveal(true);
  } catch (error) {
    if (signal.aborted) return;
    reveal(false);
    if (query.key) tell(byId("picture-problem"), error.message); // A bad upload fails the search too, which says why.
  }
}
