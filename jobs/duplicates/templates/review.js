// The page: a few items at a time, by mouse or keyboard. Names only ever become text nodes.

const FIRST_FILES = 12;
const MORE_FILES = 120;
const FATES = {
  keep: "Keep",
  delete: "Delete",
  apart: "Not a copy: stays",
  reference: "In the other store: stays",
  unconfirmed: "Not confirmed against this keeper: stays",
  unlistable: "Not listed, since its name has a line break",
  original: "Original",
  edit: "Edit",
};

const byId = (id) => document.getElementById(id);
const pageCount = Math.ceil(data.items.length / data.pageItems);
const groupCount = data.items.filter((item) => !item.changes).length;
const shownFiles = {}; // By item, once more than the first were asked for.
let page = 0;
let pictures = null;
let cursor = { item: 0, place: 0 };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function sized(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B` : counted(bytes, "byte");
}

function button(label, pressed, act) {
  const made = make("button", { onclick: act }, label);
  made.setAttribute("aria-pressed", pressed);
  return made;
}

async function loaded(file) {
  const image = make("img", { src: pictures[file.picture], alt: "" });
  await image.decode();
  return image;
}

async function fill(frame, item, place) {
  const { files, outline } = data.items[item];
  const [file, model] = [files[place], files[choiceOf(item).keeper]];
  if (!pictures) return frame.append(`The folder ${data.folder} is missing.`);
  if (!pictures[file.picture]) return frame.append(file.picture in pictures ? "It cannot be read now." : "Not drawn.");
  const [image, other] = await Promise.all([loaded(file), pictures[model.picture] && loaded(model)]);
  frame.append(image);
  if (outline && place === 0) frame.append(outlined(image, outline));
  else if (other && file.picture !== model.picture) frame.append(differences(image, other, outline));
}

function figure(item, place) {
  const { files, changes } = data.items[item];
  const [file, fate, { keeper }] = [files[place], fateOf(item, place), choiceOf(item)];
  const facts = [file.size?.join(" × "), sized(file.bytes), file.modified?.replace("T", " ").replace("+00:00", " UTC")];
  if (place !== keeper && file.picture === files[keeper].picture) facts.push("the keeper's bytes");
  const frame = make("div", { className: "frame" });
  fill(frame, item, place);
  const actions = make("div", { className: "actions" });
  if (!changes) actions.append(button("Keep this one", fate === "keep", () => act(keep, item, place)));
  if (place !== keeper) {
    actions.append(button(changes ? "Not an edit" : "Not a copy", fate === "apart", () => act(toggleApart, item, place)));
  }
  const caption = make(
    "figcaption",
    {},
    make("b", { className: "fate" }, changes && fate === "apart" ? "Not an edit" : FATES[fate]),
    make("span", { className: "name" }, pathOf(file)),
    make("span", {}, facts.filter(Boolean).join(", ")),
  );
  const className = fate === "delete" ? "" : fate === "keep" || fate === "apart" ? fate : "kept";
  const made = make("figure", { id: `file-${item}-${place}`, className, tabIndex: -1 }, frame, caption, actions);
  made.addEventListener("focusin", () => (cursor = { item, place }));
  return made;
}

function section(item) {
  const { files, changes } = data.items[item];
  const count = Math.min(files.length, shownFiles[item] ?? FIRST_FILES);
  const title = changes
    ? `Edit ${(item - groupCount + 1).toLocaleString("en")}: ${changes.join(", ")}`
    : `Group ${(item + 1).toLocaleString("en")}: ${counted(files.length, "file")}`;
  const figures = Array.from({ length: count }, (_, place) => figure(item, place));
  const made = make("section", { id: `item-${item}` }, make("h2", {}, title), make("div", { className: "files" }, ...figures));
  if (count < files.length) {
    const label = `Show more of the other ${counted(files.length - count, "file")}`;
    made.append(make("button", { className: "more", onclick: () => go(item, count) }, label));
  }
  return made;
}

function showTotal() {
  const files = toDelete();
  const bytes = files.reduce((sum, file) => sum + file.frees, 0);
  byId("total").textContent = `${counted(files.length, "file")} to delete, ${sized(bytes)}`;
}

function redraw(item) {
  byId(`item-${item}`).replaceWith(section(item));
}

function act(change, item, place) {
  change(item, place);
  redraw(item);
  showTotal();
  go(item, place);
}

async function showPage(number) {
  page = Math.max(0, Math.min(number || 0, pageCount - 1));
  const [wanted, first] = [page, page * data.pageItems];
  cursor = { item: first, place: 0 };
  byId("items").replaceChildren();
  byId("page").value = page + 1;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pageCount - 1;
  history.replaceState(null, "", `#${page + 1}`);
  const found = await picturesOf(page);
  if (page !== wanted) return;
  pictures = found;
  const count = Math.min(data.pageItems, data.items.length - first);
  byId("items").replaceChildren(...Array.from({ length: count }, (_, at) => section(first + at)));
}

// Move to a file, on whichever page it is.
async function go(item, place) {
  if (!data.items[item]?.files[place]) return;
  if (!byId(`item-${item}`)) await showPage(Math.floor(item / data.pageItems));
  if (!byId(`item-${item}`)) return; // Another page was asked for meanwhile.
  if (!byId(`file-${item}-${place}`)) {
    shownFiles[item] = place + MORE_FILES;
    redraw(item);
  }
  byId(`file-${item}-${place}`).focus({ preventScroll: true });
  byId(`file-${item}-${place}`).scrollIntoView({ block: "nearest" });
}

const turnTo = (number) => go(Math.max(0, Math.min(number, pageCount - 1)) * data.pageItems, 0);

// These need a file in focus, so that no key changes a file that the reader does not see.
const FILE_KEYS = {
  arrowdown: ({ item }) => go(item + 1, 0),
  arrowup: ({ item }) => go(item - 1, 0),
  arrowright: ({ item, place }) => go(item, place + 1),
  arrowleft: ({ item, place }) => go(item, place - 1),
  k: ({ item, place }) => act(keep, item, place),
  x: ({ item, place }) => act(toggleApart, item, place),
};
const PAGE_KEYS = {
  m: () => byId("marks").click(),
  s: saveList,
  d: saveDistinct,
  "[": () => turnTo(page - 1),
  "]": () => turnTo(page + 1),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(key); // Some layouts need AltGr.
  if (shortcut || event.metaKey || event.target.id === "page" || !(key in FILE_KEYS || key in PAGE_KEYS)) return;
  event.preventDefault();
  if (key in PAGE_KEYS) PAGE_KEYS[key]();
  else if (event.target.closest("figure")) FILE_KEYS[key](cursor);
  else go(cursor.item, cursor.place);
});
byId("previous").onclick = () => turnTo(page - 1);
byId("next").onclick = () => turnTo(page + 1);
byId("page").onchange = (event) => turnTo(Math.round(event.target.value) - 1);
byId("edits")?.addEventListener("click", () => go(groupCount, 0));
byId("marks").onchange = (event) => byId("items").classList.toggle("unmarked", !event.target.checked);
byId("save-list").onclick = saveList;
byId("save-distinct").onclick = saveDistinct;
byId("pages").textContent = pageCount.toLocaleString("en");
showTotal();
showPage(parseInt(location.hash.slice(1)) - 1);
