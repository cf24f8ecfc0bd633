// What the reader has chosen, and the two files that follow from it. An item is a group, or an edit if it has `changes`.

const data = JSON.parse(document.getElementById("data").textContent);

// By item: the place of its keeper, and the places of the files that are no copies. They outlast a reload.
const choices = remembered();

function remembered() {
  try {
    return JSON.parse(localStorage.getItem(`regionmatch-${data.run}`)) ?? {};
  } catch {
    return {}; // The browser may refuse a local file its storage.
  }
}

function choiceOf(item) {
  return choices[item] ?? { keeper: 0, apart: [] };
}

function choose(item, choice) {
  choices[item] = choice;
  try {
    localStorage.setItem(`regionmatch-${data.run}`, JSON.stringify(choices));
  } catch {
    // Then they last until the page is closed.
  }
}

function keep(item, place) {
  if (!data.items[item].changes) choose(item, { keeper: place, apart: choiceOf(item).apart.filter((at) => at !== place) });
}

function toggleApart(item, place) {
  const { keeper, apart } = choiceOf(item);
  if (place === keeper) return;
  choose(item, { keeper, apart: apart.includes(place) ? apart.filter((at) => at !== place) : [...apart, place] });
}

function pathOf(file) {
  return file.path ?? file.key;
}

// Whether two files of a group were confirmed as copies of each other. All were compared with its first.
function confirmed({ files, copies }, a, b) {
  const [one, other] = [files[a].picture, files[b].picture];
  return one === other || [one, other].includes(files[0].picture) || copies[one].includes(other);
}

// A key of FATES. Only "delete" is on the list to delete.
function fateOf(item, place) {
  const { keeper, apart } = choiceOf(item);
  const { files, changes } = data.items[item];
  if (apart.includes(place)) return "apart";
  if (changes) return place ? "edit" : "original";
  if (place === keeper) return "keep";
  if (files[place].reference) return "reference";
  if (!confirmed(data.items[item], place, keeper)) return "unconfirmed";
  // In a list of lines, such a name would read as two other files.
  return /[\n\r]/.test(pathOf(files[place])) ? "unlistable" : "delete";
}

function toDelete() {
  return data.items.flatMap(({ files }, item) => files.filter((_, place) => fateOf(item, place) === "delete"));
}

// The pairs that the run was given, and each marked file with each unmarked one of its item.
function distinctPairs() {
  const marked = Object.entries(choices).flatMap(([item, { apart }]) => {
    const { files } = data.items[item];
    const others = files.filter((_, place) => !apart.includes(place));
    return apart.flatMap((place) => others.map((other) => [other.key, files[place].key]));
  });
  return [...data.distinct, ...marked];
}

// Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.
function cell(text) {
  return `"${(/^\s*[-=+@＝＋－＠]/.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`;
}

// A lone surrogate in a name stands for a byte that is not UTF-8, and is written as that byte.
function save(name, lines) {
  const text = lines.map((line) => `${line}\n`).join("");
  const parts = text.split(/([\udc80-\udcff])/u).map((part, at) => (at % 2 ? Uint8Array.of(part.charCodeAt(0)) : part));
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob(parts)) });
  link.click();
}

function saveList() {
  save("delete.txt", toDelete().map(pathOf));
}

function saveDistinct() {
  save("distinct.csv", ["first,second", ...distinctPairs().map((pair) => pair.map(cell).join(","))]);
}
