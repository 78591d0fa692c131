// Merging two edits of an entity. Properties are Maps here, and a value that is absent is undefined.
import { stringify } from './api.js';

const defaults = { excludeFromIndexes: false, meaning: 0, databaseId: '', namespaceId: '', latitude: 0, longitude: 0 };

/** Orders fields by name, and leaves out those that the node would. */
export function canonical(json) {
  if (Array.isArray(json)) return json.map(canonical);
  if (typeof json !== 'object' || json === null) return json;
  return Object.fromEntries(Object.keys(json).sort().filter((name) => !Object.is(json[name], defaults[name])).map((name) => [name, canonical(json[name])]));
}

const same = (a, b) => stringify(canonical(a)) === stringify(canonical(b));

/** Names the properties in which two versions differ. */
export const differences = (a, b) => [...new Set([...a.keys(), ...b.keys()])].filter((name) => !same(a.get(name), b.get(name)));

/**
 * Merges mine and theirs, which both began as base. sent are my earlier writes that got no answer: what matches them is not theirs.
 * Returns the merged properties, the names taken from theirs, and the names that clash, which keep my value.
 */
export function merge(base, mine, theirs, sent) {
  const [merged, taken, clashes] = [new Map(mine), [], []];
  for (const name of differences(mine, theirs)) {
    if ([base, ...sent].some((known) => same(known.get(name), theirs.get(name)))) continue;
    (same(base.get(name), mine.get(name)) ? taken : clashes).push(name);
  }
  for (const name of taken) {
    if (theirs.has(name)) merged.set(name, theirs.get(name));
    else merged.delete(name);
  }
  return { merged, taken, clashes };
}
