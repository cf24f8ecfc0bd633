// The files that were searched for. The browser keeps the last few for a day, so that Back and a reload find them.

import { Failure } from "./api.js";

const KEPT = 20;
const MOST_COPIED_BYTES = 1e8;
const KEPT_MS = 24 * 3600 * 1000;

const inPage = new Map(); // These serve also where the browser refuses to store files.

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function stored(use) {
  const opening = indexedDB.open(`regionmatch ${location.pathname}`);
  opening.onupgradeneeded = () => opening.result.createObjectStore("uploads");
  const database = await outcome(opening);
  const transaction = database.transaction("uploads", "readwrite");
  const request = use(transaction.objectStore("uploads"));
  await new Promise((resolve) => (transaction.oncomplete = transaction.onabort = resolve));
  database.close();
  return request.result;
}

const ifStored = (use) => stored(use).catch(() => undefined);

/** Delete all but the newest `kept` files, and any that are too old. An id starts with its time. */
export async function forgetUploads(kept = KEPT) {
  const ids = (await ifStored((files) => files.getAllKeys())) ?? [];
  const last = ids.findLast((id, at) => at < ids.length - kept || parseInt(id) < Date.now() - KEPT_MS);
  if (last) await ifStored((files) => files.delete(IDBKeyRange.upperBound(last)));
}

/** Keep a copy of a file, which may then change or go, and give its id. One that cannot be read counts as empty. */
export async function keepUpload(given) {
  const small = given.size <= MOST_COPIED_BYTES;
  const file = small ? new Blob([await given.arrayBuffer().catch(() => "")]) : given;
  const id = `${Date.now()}-${Math.random().toString(36).slice(2)}`;
  inPage.set(id, file);
  if (inPage.size > KEPT) inPage.delete(inPage.keys().next().value);
  if (small) await ifStored((files) => files.put(file, id));
  forgetUploads();
  return id;
}

export async function fileOf(id) {
  const file = inPage.get(id) ?? (await ifStored((files) => files.get(id)));
  if (!file) throw new Failure("This browser does not have the image that was uploaded. Choose it again.");
  return file;
}
