// Datastore's values as text.
import { stringify } from './api.js';
import { parseExactly, readArray, readEntity, readValue } from './json.js';
import { keyText, parseKey } from './keys.js';
import { readBlob, readBoolean, readDouble, readInteger, readPoint, readTimestamp } from './scalars.js';

const numberText = (n = 0) => (Object.is(n, -0) ? '-0' : String(n));
const trimmed = (read) => ({ write: String, read: (text) => read(text.trim()) });
const asJSON = (read) => ({ write: (content) => stringify(content, 1), read: (text) => read(parseExactly(text)) });

/** The types by their field in the API: how each one's content is written and read, and an example. */
export const types = {
  stringValue: { name: 'string', write: String, read: String, example: '' },
  integerValue: { name: 'integer', ...trimmed(readInteger), example: '42' },
  doubleValue: { name: 'double', ...trimmed(readDouble), write: numberText, example: '1.5' },
  booleanValue: { name: 'boolean', ...trimmed(readBoolean), example: 'true' },
  timestampValue: { name: 'timestamp', ...trimmed(readTimestamp), example: '2024-05-31T12:00:00Z' },
  keyValue: { name: 'key', write: keyText, read: parseKey, example: "Book, 'default'" },
  blobValue: { name: 'blob', ...trimmed(readBlob), example: 'base64' },
  geoPointValue: { name: 'point', write: (p) => `${numberText(p.latitude)}, ${numberText(p.longitude)}`, read: readPoint, example: '51.5, -0.12' },
  arrayValue: { name: 'array', ...asJSON(readArray), example: '{"values": [{"integerValue": "1"}]}' },
  entityValue: { name: 'entity', ...asJSON(readEntity), example: '{"properties": {"a": {"stringValue": "b"}}}' },
  nullValue: { name: 'null', write: () => '', read: () => null, example: '' },
  // A text box would turn a carriage return into a line feed, so a string that has one is edited as JSON.
  json: { name: 'any, as JSON', ...asJSON(readValue), example: '{"stringValue": "a\\r\\nb"}' },
};

const typeOf = (value) => Object.keys(types).find((type) => type in value);

/** Returns the type as which a value is edited. */
export const editedAs = (value) => (value.stringValue?.includes('\r') ? 'json' : typeOf(value));

/** Writes a value whole, as it is edited. */
export function textOf(value, partition) {
  const type = editedAs(value);
  return types[type].write(type === 'json' ? value : value[type], partition);
}

/** Writes a value on one line, for a table. */
export function summary(value, partition) {
  const type = typeOf(value);
  const content = value[type];
  switch (type) {
    case 'nullValue': return 'null';
    case 'stringValue': return JSON.stringify(content.slice(0, 200)) + (content.length > 200 ? '…' : '');
    case 'blobValue': return `${atob(content).length} bytes`;
    case 'doubleValue': return numberText(content).replace(/^-?\d+$/, '$&.0');
    case 'keyValue': return `KEY(${keyText(content, partition)})`;
    case 'arrayValue': return `[${(content.values ?? []).slice(0, 20).map((v) => summary(v, partition)).join(', ')}${content.values?.length > 20 ? ', …' : ''}]`;
    case 'entityValue': return `{${Object.entries(content.properties ?? {}).map(([name, v]) => `${name}: ${summary(v, partition)}`).join(', ')}}`;
    default: return types[type].write(content);
  }
}
