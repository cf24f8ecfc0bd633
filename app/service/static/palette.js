// Mixing a palette: a list of [colour, percent], whose percents add up to at most 100.

import { byId, html } from "./dom.js";
import { amend } from "./query.js";

const SWATCHES = {
  red: "#c0392b", orange: "#e67e22", yellow: "#f1c40f", lime: "#8bb33d", green: "#2e7038", teal: "#1f9a94",
  "sky blue": "#7db4e6", blue: "#2457b0", navy: "#16254f", purple: "#7a4aa5", pink: "#e88fb4", sand: "#d8bf94",
  brown: "#74492a", black: "#111111", grey: "#888888", white: "#f7f7f7",
};
const MOST_COLOURS = 8;
const FIRST_PERCENT = 40;

const list = byId("colours");
let palette = [];

const used = (entries) => entries.reduce((sum, [, percent]) => sum + percent, 0);

/** Give one colour a share, and shrink the others if they no longer fit. */
function withShare(entries, at, wanted) {
  const others = entries.length - 1;
  const percent = Math.min(wanted, 100 - others);
  const scale = Math.min(1, (100 - percent - others) / (used(entries) - entries[at][1] - others || 1));
  return entries.map(([colour, old], place) => [colour, place === at ? percent : 1 + Math.floor((old - 1) * scale)]);
}

function row(at) {
  const change = () => amend({ palette }, true);
  const paint = ({ target }) => showPalette(palette.with(at, [target.value, palette[at][1]]));
  const share = ({ target }) => showPalette(withShare(palette, at, target.valueAsNumber));
  const remove = () => {
    amend({ palette: palette.toSpliced(at, 1) });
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

export function showPalette(entries) {
  palette = entries;
  if (list.children.length !== palette.length) list.replaceChildren(...palette.map((_, at) => row(at)));
  palette.forEach(([colour, percent], at) => {
    const [well, slider, label] = list.children[at].children;
    [well.value, slider.value, label.textContent] = [colour, percent, `${percent}%`];
  });
  const stripe = ([colour, percent]) => html("span", { style: { backgroundColor: colour, width: `${percent}%` } });
  byId("mix").replaceChildren(...palette.map(stripe));
  for (const swatch of byId("swatches").children) swatch.disabled = palette.length >= MOST_COLOURS;
  const free = 100 - used(palette);
  byId("palette-hint").textContent = !palette.length
    ? "Pick some colours, then adjust each one and its share of the picture."
    : free ? `The other ${free}% of the picture may be any colour.` : "These colours fill the whole picture.";
}

for (const [name, colour] of Object.entries(SWATCHES)) {
  const click = () => {
    const percent = Math.min(FIRST_PERCENT, Math.floor(100 / (palette.length + 1)));
    showPalette(withShare([...palette, [colour, 1]], palette.length, percent));
    amend({ palette });
  };
  byId("swatches").append(html("button", { title: name, "aria-label": `Add ${name}`, style: { background: colour }, click }));
}
