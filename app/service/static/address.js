// The address: `#search` or `#monitor`, then a slash and the query's fields as JSON.

const isText = (value) => typeof value === "string";
const isFlag = (value) => value === true;
const isWhole = (least, most) => (value) => Number.isInteger(value) && value >= least && value <= most;
const isList = (isItem, most) => (value) => Array.isArray(value) && value.length <= most && value.every(isItem);
const isBox = (box) => isList(isWhole(0, 2 ** 31), 4)(box) && box[0] < box[2] && box[1] < box[3];
const isShare = (entry) => Array.isArray(entry) && isText(entry[0]) && /^(#[0-9a-f]{6}|[a-z]{1,30})$/i.test(entry[0]) && isWhole(1, 100)(entry[1]);

export const MOST_COLOURS = 8;
export const MOST_SHOWN = 10000;

/** Every field, with the test of its value. These say what is searched for. */
const SEARCHED = {
  by: (value) => ["image", "palette"].includes(value), // Both queries are kept, and this says which one counts.
  key: isText, // a stored image
  upload: isText, // or the id of a file in uploads.js,
  name: isText, // and that file's name
  box: isBox,
  copies: isFlag, // only the image's copies and edits, unless there is a box
  palette: isList(isShare, MOST_COLOURS), // [colour, percent] as the user set them; see shares.js
  moved: isWhole(0, MOST_COLOURS - 1), // the colour whose share was set last
  seed: isWhole(0, 2 ** 32 - 1),
  within: isText,
  where: isList(isText, 100), // conditions on attributes
  distance: isText,
  colour_weight: (value) => typeof value === "number" && value >= 0 && value <= 1,
  backdrop: isFlag,
  expand: isFlag,
  exhaustive: isFlag,
};

/** These say what is in view. */
const VIEWED = {
  shown: isWhole(1, MOST_SHOWN), // how many hits
  about: isText, // the image whose details are open
  why: isText, // the hit whose explanation is open
  curves: isList(isText, 1000), // the ticked evaluations
  failures: isWhole(1, 2 ** 31), // how many failed images
};

const FIELDS = new Map(Object.entries({ ...SEARCHED, ...VIEWED }));

/** Some of a query's fields as JSON, without those that are null, false or "". */
const written = (query, names) => JSON.stringify(query, names.filter((name) => query[name] || query[name] === 0));

/** A text that two queries share if they search for the same thing. */
export const searchedIn = (query) => written(query, Object.keys(SEARCHED));

/** { page, query, spoilt }. `page` is null if the address names none, and `spoilt` says that some of it was left out. */
export function parseAddress(hash) {
  const [, page = null, text] = hash.match(/^#(search|monitor)(?:\/(.*))?$/s) ?? [];
  try {
    const given = Object.entries(text ? JSON.parse(decodeURIComponent(text)) : {});
    const sound = given.filter(([name, value]) => FIELDS.get(name)?.(value));
    return { page, query: Object.fromEntries(sound), spoilt: page ? sound.length < given.length : hash.length > 1 };
  } catch {
    return { page, query: {}, spoilt: true };
  }
}

export function addressOf(page, query) {
  const json = written(query, [...FIELDS.keys()]);
  return json === "{}" ? `#${page}` : `#${page}/${encodeURIComponent(json)}`;
}
