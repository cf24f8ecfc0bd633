// Mixing a palette: its colours, each a name or an exact shade, and each one's share of the picture.

import { MOST_COLOURS } from "./address.js";
import { byId, fill, html, tell } from "./dom.js";
import { fitted, total, withShare } from "./shares.js";
import { drafted, go, sketch, state } from "./state.js";

/** The names on offer, each with a shade to draw it in. A search for a name takes its whole range. */
const SWATCHES = new Map(Object.entries({
  red: "#c0392b", maroon: "#6d1a28", pink: "#e88fb4", orange: "#e67e22", yellow: "#f1c40f", beige: "#d8bf94",
  brown: "#74492a", olive: "#6b7030", green: "#2e7038", teal: "#1f9a94", blue: "#2457b0", navy: "#16254f",
  purple: "#7a4aa5", black: "#111111", grey: "#888888", white: "#f7f7f7",
}));
const FIRST_PERCENT = 40;

const list = byId("colours");

const isShade = (colour) => colour.startsWith("#");
const shadeOf = (colour) => (isShade(colour) ? colour : (SWATCHES.get(colour) ?? SWATCHES.get("grey")));

/** The choices beside a colour. An address may hold a name that has no swatch. */
function choices(colour) {
  const names = new Set([...SWATCHES.keys(), ...(isShade(colour) ? [] : [colour])]);
  return [new Option("this shade", ""), ...[...names].map((name) => new Option(name, name))];
}

function row(at) {
  const recoloured = (colour) => ({ palette: drafted().palette.map((entry, place) => (place === at ? [colour, entry[1]] : entry)) });
  const paint = ({ target }) => sketch(recoloured(target.value));
  const rename = ({ target }) => go(recoloured(target.value || shadeOf(drafted().palette[at][0])), { replace: true });
  const share = ({ target }) => sketch(withShare(drafted(), at, target.valueAsNumber), { settle: true });
  const change = () => go({}, { replace: true });
  const remove = () => {
    go({ palette: fitted(drafted()).toSpliced(at, 1), moved: null });
    byId("by-palette").focus();
  };
  return html(
    "li",
    { style: { flexWrap: "wrap", rowGap: 0 } },
    html("input", { type: "color", "aria-label": `Colour ${at + 1}`, input: paint, change }),
    html("select", { "aria-label": `Name of colour ${at + 1}`, style: { flex: 1 }, change: rename }),
    html("span", { class: "n" }),
    html("button", { "aria-label": `Remove colour ${at + 1}`, click: remove }, "×"),
    html("input", { type: "range", min: 1, max: 100, "aria-label": `Share of colour ${at + 1}`, style: { flexBasis: "100%" }, input: share, change }),
  );
}

function hint(palette) {
  if (!palette.length) return "Pick some colours by name. Then set each one's share, or choose an exact shade.";
  const free = 100 - total(palette);
  return free ? `The other ${free}% of the picture may be any colour.` : "These colours fill the whole picture.";
}

export function drawPalette(query) {
  const palette = fitted(query);
  fill(list, palette.length, () => palette.map((_, at) => row(at)));
  palette.forEach(([colour, percent], at) => {
    const [well, names, label, , slider] = list.children[at].children;
    const name = isShade(colour) ? "" : colour;
    if (well.value !== shadeOf(colour)) well.value = shadeOf(colour);
    fill(names, SWATCHES.has(name) ? "" : name, () => choices(colour));
    names.value = name;
    [slider.value, label.textContent] = [percent, `${percent}%`];
  });
  const stripe = ([colour, percent]) => html("span", { style: { backgroundColor: shadeOf(colour), width: `${percent}%` } });
  fill(byId("mix"), palette, () => palette.map(stripe));
  for (const swatch of byId("swatches").children) swatch.disabled = palette.length >= MOST_COLOURS;
  tell(byId("palette-hint"), hint(palette));
}

for (const [name, colour] of SWATCHES) {
  const click = () => {
    const palette = fitted(state.query);
    const percent = Math.min(FIRST_PERCENT, Math.floor(100 / (palette.length + 1)));
    go({ palette: [...palette, [name, percent]], moved: palette.length });
  };
  byId("swatches").append(html("button", { title: name, "aria-label": `Add ${name}`, style: { background: colour }, click }));
}
