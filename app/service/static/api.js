// Asking the service. URLs are relative, so that a proxy may put it under any path.

import { strayBytes } from "./format.js";

const PATIENCE_MS = 150000; // Longer than the service lets an upload take.
const PASSING = [408, 409, 429, 502, 503, 504];

/** A request that failed. If it is `passing`, the same request may well succeed later. */
export class Failure extends Error {
  constructor(message, passing = false) {
    super(message);
    this.passing = passing;
  }
}

const encode = (value) =>
  [...String(value)].map((letter) => (/\p{Cs}/u.test(letter) ? strayBytes(letter, "%") : encodeURIComponent(letter))).join("");

/** A parameter that is null, false or "" is left out, and a list repeats its name. */
export function url(route, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const given = pairs.filter(([, value]) => value || value === 0);
  return `api/${route}?${given.map(([name, value]) => `${name}=${encode(value)}`).join("&")}`;
}

async function refusal(response) {
  const { status } = response;
  if (status === 401) location.reload(); // The page is then the sign-in form.
  const { error = `the service answered ${status}` } = await response.json().catch(() => ({}));
  return new Failure(`${error[0].toUpperCase()}${error.slice(1)}.`, PASSING.includes(status));
}

/** An integer that a JavaScript number would round, such as a 19-digit id, stays as its text. */
const exactly = (_, value, context) => (Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value);
const readJson = async (response) => JSON.parse(await response.text(), exactly);

/** GET, or POST if there is a body. Gives what `read` makes of the response, or throws a `Failure`. */
export async function ask(route, parameters, { body, signal, read = readJson } = {}) {
  const patience = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean));
  try {
    const response = await fetch(url(route, parameters), { method: body ? "POST" : "GET", body, signal: patience });
    if (!response.ok) throw await refusal(response);
    return await read(response);
  } catch (error) {
    throw error instanceof Failure ? error : new Failure("The service does not answer.", true);
  }
}

/** How long to wait after some failures in a row: half a second at first, and at most eight. */
export const pauseAfter = (failures) => Math.min(8000, 250 * 2 ** failures);
