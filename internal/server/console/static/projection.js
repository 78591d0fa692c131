// An index holds a timestamp as an integer, and a projection returns it so. Only the entity can tell which it was.
import { lookup } from './api.js';
import { keyLiteral } from './keys.js';
import { timestampText } from './scalars.js';

const projectedMeaning = 18;
const doubtful = (value) => value.meaning === projectedMeaning && 'integerValue' in value;

/** Lists the values that an index would hold under a name, which may reach into arrays and embedded entities. */
function valuesAt(properties, path) {
  return Object.entries(properties ?? {}).flatMap(([name, value]) => {
    const values = value.arrayValue?.values ?? [value];
    if (name === path) return values;
    return path.startsWith(`${name}.`) ? values.flatMap((v) => valuesAt(v.entityValue?.properties, path.slice(name.length + 1))) : [];
  });
}

/** Turns projected integers back into timestamps, in place, where that is what their entities hold. */
export async function restoreTimestamps(partition, rows, signal) {
  const keys = new Map(rows.filter((row) => Object.values(row.properties ?? {}).some(doubtful)).map(({ key }) => [keyLiteral(key), key]));
  const found = await lookup(partition, [...keys.values()], { readConsistency: 'EVENTUAL' }, signal);
  const entities = new Map(found.map(({ entity }) => [keyLiteral(entity.key), entity]));
  for (const row of rows) {
    for (const [name, { integerValue }] of Object.entries(row.properties ?? {}).filter(([, value]) => doubtful(value))) {
      const stored = valuesAt(entities.get(keyLiteral(row.key))?.properties, name);
      const text = integerValue.length <= 18 && timestampText(BigInt(integerValue));
      if (stored.some((value) => value.timestampValue === text)) row.properties[name] = { timestampValue: text };
    }
  }
}
