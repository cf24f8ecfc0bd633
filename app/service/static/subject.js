// What a query searches for, and the parameters that say so to the service.

import { fitted } from "./shares.js";
import { go } from "./state.js";
import { keepUpload } from "./uploads.js";

export const modeOf = (query) => query.by ?? (query.palette ? "palette" : "image");

/** "palette", "part", "copies", "image", or null for browsing. */
export function kindOf(query) {
  if (modeOf(query) === "palette") return query.palette?.length ? "palette" : null;
  if (!query.key && !query.upload) return null;
  return query.box ? "part" : query.copies ? "copies" : "image";
}

/** Whether the query is an upload for which the store can make no vector, since its vectors came from a table. */
export const lacksVector = (query, store) => kindOf(query) === "image" && !query.key && Boolean(store?.parameters.vectors);

/** { parameters, upload }: what is matched, and how. A search and its explanations share them. */
export function matching(query, store) {
  if (kindOf(query) === "palette") {
    const palette = fitted(query).map(([colour, percent]) => `${colour}:${percent / 100}`).join();
    return { parameters: { palette, backdrop: query.backdrop } };
  }
  const { key, upload, box } = query;
  const distance = kindOf(query) === "copies" ? null : query.distance;
  const colour_weight = lacksVector(query, store) ? 1 : kindOf(query) === "image" ? query.colour_weight : null;
  return { parameters: { key, box: box?.join(), distance, colour_weight }, upload: key ? undefined : upload };
}

export const NO_IMAGE = { key: null, upload: null, name: null, box: null };

/** Search for another image, under the same options. */
export function searchFor(fields) {
  go({ ...NO_IMAGE, by: "image", about: null, why: null, ...fields }, { page: "search", top: true });
}

export const searchForFile = async (file) => searchFor({ upload: await keepUpload(file), name: file.name });
