// The query lives in the address, so Back, Forward and bookmarks work.
//
// It has one of `key`, `upload` and `palette`, or none for browsing; a `box`; and the options.

const PREFIX = "#search/";
const KEPT_UPLOADS = 20;
const uploads = new Map();

export function currentQuery() {
  try {
    const query = location.hash.startsWith(PREFIX) ? JSON.parse(decodeURIComponent(location.hash.slice(PREFIX.length))) : {};
    return { ...query, upload: uploads.has(query.upload) ? query.upload : undefined }; // Uploads end with the page.
  } catch {
    return {};
  }
}

/** Change some fields. With `replace`, Back skips the query that was there. */
export function amend(fields, replace = false) {
  const json = JSON.stringify({ ...currentQuery(), ...fields }, (name, value) => value || (value === 0 ? 0 : undefined));
  location[replace ? "replace" : "assign"](PREFIX + encodeURIComponent(json));
}

/** Search for something else, under the same options. */
export const searchFor = (subject) => amend({ key: null, upload: null, palette: null, box: null, ...subject });

export function searchForFile(file) {
  const upload = Math.random().toString(36).slice(2);
  uploads.set(upload, file);
  if (uploads.size > KEPT_UPLOADS) uploads.delete(uploads.keys().next().value);
  searchFor({ upload });
}

export const fileOf = (query) => uploads.get(query.upload);

export const hasSubject = (query) => Boolean(query.key || query.upload || query.palette?.length);

/** The parameters that say what is matched, and how. */
export const matching = ({ key, box, distance, palette }) => ({
  key,
  box,
  distance: palette ? null : distance,
  palette: palette?.map(([colour, percent]) => `${colour}:${percent / 100}`),
});
