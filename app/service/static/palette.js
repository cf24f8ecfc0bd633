// Mixing a palette: its colours, and each one's share of the picture.

import { MOST_COLOURS } from "./address.js";
import { byId, fill, html, tell } from "./dom.js";
import { fitted, total, withShare } from "./shares.js";
import { drafted, go, sketch, state } from "./state.js";

const SWATCHES = {
  red: "#c0392b", orange: "#e67e22", yellow: "#f1c40f", lime: "#8bb33d", green: "#2e7038", teal: "#1f9a94",
  "sky blue": "#7db4e6", blue: "#2457b0", navy: "#16254f", purple: "#7a4aa5", pink: "#e88fb4", sand: "#d8bf94",
  brown: "#74492a", black: "#111111", grey: "#888888", white: "#f7f7f7",
};
const FIRST_PERCENT = 40;

const list = byId("colours");

function row(at) {
  const recoloured = (colour) => ({ palette: drafted().palette.map((entry, place) => (place === at ? [colour, entry[1]] : entry)) });
  const paint = ({ target }) => sketch(recoloured(target.value));
  const share = ({ target }) => sketch(withShare(drafted(), at, target.valueAsNumber), { settle: true });
  const change = () => go({}, { replace: true });
  const remove = () => {
    go({ palette: fitted(drafted()).toSpliced(at, 1), moved: null });
    byId("by-palette").focus();
  };
  return html(
    "li",
    {},
    html("input", { type: "color", "aria-label": `Colour ${at + 1}`, input: paint, change }),
    html("input", { type: "range", min: 1, max: 100, "aria-label": `Share of colour ${at + 1}`, input: share, change }),
    html("span", { class: "n" }),
    html("button", { "aria-label": `Remove colour ${at + 1}`, click: remove }, "×"),
  );
}

function hint(palette) {
  if (!palette.length) return "Pick some colours, then adjust each one and its share of the picture.";
  const free = 100 - total(palette);
  return free ? `The other ${free}% of the picture may be any colour.` : "These colours fill the whole picture.";
}

export function drawPalette(query) {
  const palette = fitted(query);
  fill(list, palette.length, () => palette.map((_, at) => row(at)));
  palette.forEach(([colour, percent], at) => {
    const [well, slider, label] = list.children[at].children;
    if (well.value !== colour) well.value = colour;
    [slider.value, label.textContent] = [percent, `${percent}%`];
  });
  const stripe = ([colour, percent]) => html("span", { style: { backgroundColor: colour, width: `${percent}%` } });
  fill(byId("mix"), palette, () => palette.map(stripe));
  for (const swatch of byId("swatches").children) swatch.disabled = palette.length >= MOST_COLOURS;
  tell(byId("palette-hint"), hint(palette));
}

for (const [name, colour] of Object.entries(SWATCHES)) {
  const click = () => {
    const palette = fitted(state.query);
    const percent = Math.min(FIRST_PERCENT, Math.floor(100 / (palette.length + 1)));
    go({ palette: [...palette, [colour, percent]], moved: palette.length });
  };
  byId("swatches").append(html("button", { title: name, "aria-label": `Add ${name}`, style: { background: colour }, click }));
}
