// Reading values that are typed in the API's JSON.
import { readBlob, readBoolean, readDouble, readInteger, readPoint, readTimestamp } from './scalars.js';

/** Parses JSON, keeping each number as the text that was typed, since JavaScript's would round it. */
export function parseExactly(text) {
  try {
    return JSON.parse(text, (_, value, context) => (typeof value === 'number' ? context.source : value));
  } catch (error) {
    throw new Error(`This is not JSON: ${error.message}`);
  }
}

const isObject = (json) => typeof json === 'object' && json !== null && !Array.isArray(json);
const camelCase = (name) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());

/** Reads an object with a reader for each field that it may have. form says what it should look like. */
function readFields(json, readers, form) {
  if (!isObject(json)) throw new Error(form);
  return Object.fromEntries(Object.entries(json).map(([spelled, content]) => {
    const name = camelCase(spelled);
    if (!Object.hasOwn(readers, name)) throw new Error(`There is no field "${spelled}" here. ${form}`);
    return [name, readers[name](content)];
  }));
}

function readList(json, read, form) {
  if (!Array.isArray(json)) throw new Error(form);
  return json.map(read);
}

function readString(json) {
  if (typeof json !== 'string') throw new Error('A string goes in double quotes.');
  return json;
}

const asText = (read) => (json) => read(typeof json === 'string' ? json : JSON.stringify(json));

function readKey(json) {
  const form = 'A key is written {"path": [{"kind": "Book", "name": "default"}]}.';
  const element = (e) => readFields(e, { kind: readString, name: readString, id: asText(readInteger) }, form);
  return readFields(json, {
    partitionId: (p) => readFields(p, { projectId: readString, databaseId: readString, namespaceId: readString }, form),
    path: (path) => readList(path, element, form),
  }, form);
}

function readGeoPoint(json) {
  const { latitude = 0, longitude = 0 } = readFields(json, { latitude: String, longitude: String }, 'A point is written {"latitude": 51.5, "longitude": -0.12}.');
  return readPoint(`${latitude}, ${longitude}`);
}

export function readArray(json) {
  const form = 'An array is written {"values": [{"integerValue": "1"}]}.';
  return readFields(json, { values: (values) => readList(values, readValue, form) }, form);
}

export function readEntity(json) {
  const form = 'An entity is written {"properties": {"a": {"stringValue": "b"}}}.';
  const properties = (all) => {
    if (!isObject(all)) throw new Error(form);
    return Object.fromEntries(Object.entries(all).map(([name, value]) => [name, readValue(value)]));
  };
  return readFields(json, { key: readKey, properties }, form);
}

const contents = {
  stringValue: readString, integerValue: asText(readInteger), doubleValue: asText(readDouble), booleanValue: asText(readBoolean),
  timestampValue: asText(readTimestamp), blobValue: (json) => readBlob(readString(json)), keyValue: readKey, geoPointValue: readGeoPoint,
  arrayValue: readArray, entityValue: readEntity, nullValue: () => null,
};

export function readValue(json) {
  const form = 'A value names its one type, as in {"stringValue": "a"}.';
  const value = readFields(json, { ...contents, meaning: (n) => Number(asText(readInteger)(n)), excludeFromIndexes: asText(readBoolean) }, form);
  if (Object.keys(value).filter((name) => name in contents).length !== 1) throw new Error(form);
  return value;
}
