// Asking the service. URLs are relative, so that a proxy may put it under any path.

import { strayBytes } from "./format.js";

const encode = (value) =>
  [...String(value)].map((letter) => (/\p{Cs}/u.test(letter) ? strayBytes(letter, "%") : encodeURIComponent(letter))).join("");

export function url(route, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value || value === 0);
  return `api/${route}?${given.map(([name, value]) => `${name}=${encode(value)}`).join("&")}`;
}

/** GET, or POST if there is a body. A refusal throws the service's own message. */
export async function request(route, parameters, { body, signal } = {}) {
  const response = await fetch(url(route, parameters), { method: body ? "POST" : "GET", body, signal }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // The page is then the sign-in form.
  const { error } = await response.json().catch(() => ({ error: `the service answered ${response.status}` }));
  throw new Error(`${error[0].toUpperCase()}${error.slice(1)}.`);
}

export const ask = async (...given) => (await request(...given)).json();

/** Makes signals, each of which ends the one before, so that a late answer never replaces a newer one. */
export function turns() {
  let controller;
  return () => {
    controller?.abort();
    return (controller = new AbortController()).signal;
  };
}
