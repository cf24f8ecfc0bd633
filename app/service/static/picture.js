// The image that is searched for. The service draws it, so every format shows, upright, as the search sees it.

import { answering, send, told } from "./answers.js";
import { drawBox } from "./box.js";
import { thumbnailOf } from "./card.js";
import { byId, tell } from "./dom.js";
import { fileName, readable } from "./format.js";
import { go, state } from "./state.js";

const SIDE = 720;
const picture = byId("picture");
let drawn = null;

const read = async (response) => ({
  file: await response.blob(),
  size: response.headers.get("X-Image-Size").split("x").map(Number),
});
const preview = answering((request, options) => send(request, { ...options, read }));

function show(value) {
  URL.revokeObjectURL(picture.src);
  picture.hidden = !value;
  if (!value) return picture.removeAttribute("src");
  picture.src = URL.createObjectURL(value.file);
  byId("stage").style.setProperty("--aspect", value.size[0] / value.size[1]);
}

/** Returns whether the picture, if there is one, has arrived. */
export function drawPicture({ key, upload, name, box }, { status }) {
  const given = Boolean(key || upload);
  const request = { route: "thumbnail", ...(key ? { parameters: thumbnailOf(key, SIDE) } : { parameters: { side: SIDE }, upload }) };
  const { value, error } = preview(given && status === "ok" && request);
  if (value !== drawn) show((drawn = value));

  const hadFocus = byId("image-query").contains(document.activeElement);
  const chosen = given && !(error && !error.passing);
  byId("chosen").hidden = !chosen;
  byId("drop").hidden = chosen;
  byId("stage").ariaBusy = !value;
  drawBox(box, value);
  tell(byId("query-name"), key ? fileName(key) : given && readable(name ?? "An uploaded image"));
  byId("query-details").hidden = !key;
  byId("query-title").hidden = !given;
  // An upload that fails here fails the search too, which says why.
  tell(byId("picture-problem"), key && error && !error.passing && readable(told(error)));
  if (hadFocus && document.activeElement.closest("[hidden]")) byId(chosen ? "another" : "drop").focus({ preventScroll: true });
  return !given || Boolean(value || error);
}

byId("query-details").onclick = () => go({ about: state.query.key });
