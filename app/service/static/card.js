// One image in the grid.

import { ask, pauseAfter, url } from "./api.js";
import { byId, changed, html } from "./dom.js";
import { fixed, folderName, nameOf, readable } from "./format.js";
import { go, state } from "./state.js";
import { searchFor } from "./subject.js";

const CARD_SIDE = 384;

/** With the edition in its address, a picture that the browser has kept is never shown for a later version. */
export const thumbnailOf = (key, side) => ({ key, side, edition: state.overview.edition });

/** A stored image's picture. An `img` does not say why it failed, so the service is asked, and again if that may help. */
export function thumbnail(key, side) {
  const image = html("img", { loading: "lazy", src: url("thumbnail", thumbnailOf(key, side)), alt: "", draggable: "false" });
  let failures = 0;
  const retry = async () => {
    if (!image.isConnected) return;
    try {
      await ask("thumbnail", thumbnailOf(key, side), { read: (response) => response.blob() });
      image.src = url("thumbnail", thumbnailOf(key, side));
    } catch (error) {
      if (error.passing) image.onerror();
      else image.replaceWith(html("span", { class: "unreadable", title: readable(error.message) }, "The source is gone, changed or unreadable"));
    }
  };
  image.onerror = () => setTimeout(retry, pauseAfter(failures++));
  return image;
}

export function card({ key }) {
  const click = () => {
    searchFor({ key });
    byId("results-title").focus({ preventScroll: true });
  };
  const caption = html(
    "div",
    { class: "caption" },
    html("button", { class: "name", title: readable(key), click: () => go({ about: key }) }),
    html("p", { class: "summary", hidden: "" }),
    html("p", { class: "changes", hidden: "" }),
    html("p", { class: "hint" }, html("span", { class: "distance" }), html("span", {}, folderName(key))),
    html("button", { class: "why", click: () => go({ why: key }) }, "Why?"),
  );
  return html("li", { "data-key": key }, html("button", { class: "open", click }), caption);
}

/** Give a card the picture of the edition that is served. An `img` shows its old one until the new one has come. */
export function showPicture(item, { key }) {
  const [open, parameters] = [item.querySelector(".open"), thumbnailOf(key, CARD_SIDE)];
  if (!changed(open, parameters)) return;
  if (open.firstChild instanceof HTMLImageElement) open.firstChild.src = url("thumbnail", parameters);
  else open.replaceChildren(thumbnail(key, CARD_SIDE));
}

/** Write on a card what may differ from one list to the next. */
export function showCaption(item, image, shortName) {
  const [open, name, distance, why] = item.querySelectorAll(".open, .name, .distance, .why");
  open.ariaLabel = `More like ${nameOf(image)}`;
  name.ariaLabel = `Details of ${nameOf(image)}`;
  why.ariaLabel = `Why ${nameOf(image)} matched`;
  name.textContent = shortName;
  distance.textContent = fixed(image.distance);
  distance.hidden = why.hidden = image.distance === undefined;
}
