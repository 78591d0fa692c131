// Datastore's values as text. Checking ranges and formats is left to the node, which does it exactly.
import { stringify } from './api.js';
import { keyText, parseKey } from './keys.js';

const numberText = (n = 0) => (Object.is(n, -0) ? '-0' : String(n));
const trimmed = { write: String, read: (text) => text.trim() };
const asJSON = { write: (content) => stringify(content, 1), read: (text) => JSON.parse(text) };

function readBoolean(text) {
  if (!/^\s*(true|false)\s*$/.test(text)) throw new Error('A boolean is true or false.');
  return text.trim() === 'true';
}

function readPoint(text) {
  const [latitude, longitude, ...rest] = text.split(',').map((part) => part.trim());
  if (!longitude || rest.length) throw new Error('A point is a latitude, a comma and a longitude.');
  return { latitude, longitude };
}

/** The types by their field in the API: how each one's content is written and read, and an example. */
export const types = {
  stringValue: { name: 'string', write: String, read: String, example: '' },
  integerValue: { name: 'integer', ...trimmed, example: '42' },
  doubleValue: { name: 'double', ...trimmed, write: numberText, example: '1.5' },
  booleanValue: { name: 'boolean', write: String, read: readBoolean, example: 'true' },
  timestampValue: { name: 'timestamp', ...trimmed, example: '2024-05-31T12:00:00Z' },
  keyValue: { name: 'key', write: keyText, read: parseKey, example: "Book, 'default'" },
  blobValue: { name: 'blob', ...trimmed, example: 'base64' },
  geoPointValue: { name: 'point', write: (p) => `${numberText(p.latitude)}, ${numberText(p.longitude)}`, read: readPoint, example: '51.5, -0.12' },
  arrayValue: { name: 'array', ...asJSON, example: '{"values": [{"integerValue": "1"}]}' },
  entityValue: { name: 'entity', ...asJSON, example: '{"properties": {"a": {"stringValue": "b"}}}' },
  nullValue: { name: 'null', write: () => '', read: () => null, example: '' },
  // A text box would turn a carriage return into a line feed, so a string that has one is edited as JSON.
  json: { name: 'any, as JSON', ...asJSON, example: '{"stringValue": "a\\r\\nb"}' },
};

export const typeOf = (value) => Object.keys(types).find((type) => type in value);

/** Writes a value on one line, for a table. */
export function summary(value, partition) {
  const type = typeOf(value);
  const content = value[type];
  switch (type) {
    case 'nullValue': return 'null';
    case 'stringValue': return JSON.stringify(content.slice(0, 200));
    case 'blobValue': return `${atob(content).length} bytes`;
    case 'doubleValue': return numberText(content).replace(/^-?\d+$/, '$&.0');
    case 'keyValue': return `KEY(${keyText(content, partition)})`;
    case 'arrayValue': return `[${(content.values ?? []).slice(0, 20).map((v) => summary(v, partition)).join(', ')}${content.values?.length > 20 ? ', …' : ''}]`;
    case 'entityValue': return `{${Object.entries(content.properties ?? {}).map(([name, v]) => `${name}: ${summary(v, partition)}`).join(', ')}}`;
    default: return types[type].write(content);
  }
}
