// Numbers, times and names as people read them.

export const number = (value, digits = 0) => value?.toLocaleString(undefined, { maximumFractionDigits: digits }) ?? "–";

export const fixed = (value, digits = 3) => value?.toFixed(digits) ?? "–";

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${number(size / 1000 ** power, 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.round(seconds);
  if (whole < 60) return `${number(seconds, seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

const moments = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

export const moment = (timestamp) => moments.format(new Date(timestamp));

export function ago(timestamp) {
  const minutes = Math.floor((Date.now() - new Date(timestamp)) / 60000);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

/** A name's bytes that are not UTF-8 arrive as lone surrogates. This writes each as a prefix and its hex. */
export const strayBytes = (text, prefix) =>
  text.replace(/[\udc80-\udcff]/gu, (stray) => prefix + (stray.charCodeAt(0) & 255).toString(16));

export const readable = (text) => strayBytes(text, "\\x");

export const fileName = (key) => readable(key.split("/").pop());

export const folderName = (key) => readable(key.split("/").at(-2) ?? "");

export const nameOf = ({ key, id }) => (id ? readable(id) : fileName(key));

/** The last two parts of a path. */
export function shortPath(path) {
  const parts = readable(path).split("/");
  return parts.length > 3 ? `…/${parts.slice(-2).join("/")}` : parts.join("/");
}

const LONGEST = 48; // A name of up to this many letters is shown whole.
const [HEAD, WINDOW] = [8, 28]; // The letters kept of a long name: from its start, and from where it differs.

/** Shorten the long ones among some names, keeping the part where each differs from the one most like it. */
export function shortNames(names) {
  const sorted = [...new Set(names)].sort().map((name) => [...name]);
  const shared = (one, other) => (other ? [...one, null].findIndex((letter, at) => letter !== other[at]) : 0);
  const shortened = (letters, at) => {
    if (letters.length <= LONGEST) return letters.join("");
    const differs = Math.max(shared(letters, sorted[at - 1]), shared(letters, sorted[at + 1]));
    const start = Math.min(differs - WINDOW / 2, letters.length - WINDOW);
    const part = (from, to) => letters.slice(from, to).join("");
    if (start <= HEAD) return `${part(0, WINDOW)}…${part(-HEAD)}`;
    return `${part(0, HEAD)}…${part(start, start + WINDOW)}${start + WINDOW < letters.length ? "…" : ""}`;
  };
  const short = new Map(sorted.map((letters, at) => [letters.join(""), shortened(letters, at)]));
  return names.map((name) => short.get(name));
}
