// The service's answers, each filed under its question and the store's edition.
//
// Drawing looks up the answer to the present question, so a late answer to an earlier one is never shown.

import { ask, Failure, pauseAfter } from "./api.js";
import { poll } from "./overview.js";
import { redraw, state } from "./state.js";
import { fileOf } from "./uploads.js";

/** Send a request, { route, parameters, upload }. Throws if the answer is from an edition that the page has left. */
export async function send({ route, parameters, upload }, options) {
  const { edition, store } = state.overview;
  const answer = await ask(route, parameters, { ...options, body: upload && (await fileOf(upload)) });
  if (answer.edition && answer.edition !== edition) {
    poll();
    if (!(answer.version > store.version)) throw new Failure("The store has just changed.", true);
  }
  return answer;
}

/**
 * Make a function from a question to its answer: { value }, { error }, or {} while it is on its way.
 * A falsy question asks nothing.
 *
 * `load(question, { signal })` fetches the value. A new question ends the request for the one before, a passing failure
 * is tried again for as long as it is the present question, and the last few values are kept for Back.
 */
export function answering(load, kept = 20) {
  const values = new Map();
  let present = { label: null };

  async function attempt(asked, question, failures) {
    const { signal } = asked.controller;
    if (signal.aborted) return;
    try {
      const value = await load(question, { signal });
      if (!signal.aborted) values.set(asked.label, value);
      if (values.size > kept) values.delete(values.keys().next().value);
    } catch (error) {
      asked.error = error;
      if (error.passing) setTimeout(attempt, pauseAfter(failures + 1), asked, question, failures + 1);
    }
    if (!signal.aborted) redraw();
  }

  return (question) => {
    const label = question ? JSON.stringify([question, state.overview.edition]) : null;
    if (present.label !== label) {
      present.controller?.abort();
      present = { label, controller: new AbortController() };
      if (label && !values.has(label)) attempt(present, question, 0);
    }
    return values.has(label) ? { value: values.get(label) } : { error: present.error };
  };
}

/** The first `count` items of a list that the service gives in pages, all from one edition. */
export async function sendPages(request, field, count, options) {
  const most = 1000;
  let whole = null;
  for (let offset = 0; offset < Math.min(count, whole?.total ?? count) || !whole; offset += most) {
    const parameters = { ...request.parameters, offset, limit: Math.min(most, count - offset) };
    const page = await send({ ...request, parameters }, options);
    if (whole && page.edition !== whole.edition) throw new Failure("The store has just changed.", true);
    whole = { ...page, [field]: [...(whole?.[field] ?? []), ...page[field]] };
  }
  return whole;
}

/** What to tell the user of a failure. */
export const told = (error) => error && `${error.message}${error.passing ? " Trying again…" : ""}`;
