// The Search page: it draws the query in the address, and turns the user's choices into new queries.

import { byId, changed, html } from "./dom.js";
import { showHits, showUnready } from "./hits.js";
import { showPalette } from "./palette.js";
import { showPicture } from "./picture.js";
import { amend, currentQuery, searchFor, searchForFile } from "./query.js";

const options = byId("options");
const fields = options.elements;

function showOptions(query, store) {
  if (changed(options, [store?.sources, store?.distances])) {
    byId("sources").replaceChildren(...(store?.sources ?? []).map((value) => html("option", { value })));
    fields.distance.replaceChildren(...(store?.distances ?? []).map((name, at) => new Option(name, at ? name : "")));
    byId("distance-option").hidden = fields.distance.length < 2;
  }
  fields.within.value = query.within ?? "";
  fields.distance.value = query.distance ?? "";
  fields.distance.disabled = Boolean(query.palette);
  fields.expand.checked = query.expand;
  fields.expand.disabled = Boolean(query.box || query.palette);
  fields.exhaustive.checked = query.exhaustive;
  if (query.within || query.distance) options.parentElement.open = true;
}

export function showSearch({ status, store }) {
  const query = currentQuery();
  if (!changed(byId("search"), [query, status])) return;
  byId("to-search").href = location.hash;
  for (const [kind, shown] of [["image", !query.palette], ["palette", Boolean(query.palette)]]) {
    byId(`by-${kind}`).ariaPressed = shown;
    byId(`${kind}-query`).hidden = !shown;
  }
  showOptions(query, store);
  showPalette(query.palette ?? []);
  if (status !== "ok") return showUnready(status);
  showPicture(query);
  showHits(query);
}

options.onsubmit = (event) => event.preventDefault();
options.onchange = ({ target }) => amend({ [target.name]: target.type === "checkbox" ? target.checked : target.value });

byId("by-image").onclick = () => currentQuery().palette && searchFor({});
byId("by-palette").onclick = () => currentQuery().palette || searchFor({ palette: [] });
byId("clear").onclick = () => {
  searchFor({});
  byId("results-title").focus();
};
byId("shuffle").onclick = () => amend({ seed: Math.ceil(Math.random() * 1e6) });

byId("drop").onclick = byId("another").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) searchForFile(target.files[0]);
  target.value = "";
};

function take(event, [file]) {
  if (!file) return;
  event.preventDefault();
  byId("why").close();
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
