import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open, scripted } from './browser.js';
import { shared } from './nodes.js';

const refused = Symbol('refused');
const path = (...elements) => ({ partitionId: {}, path: elements });

const cases = {
  integerValue: [['1,000', '1000'], [' +007 ', '7'], ['-9223372036854775808', '-9223372036854775808'],
    ...['.5', '1,00', '1.000', '1e3', '', '9223372036854775808'].map((text) => [text, refused])],
  doubleValue: [['.5', 0.5], ['5.', 5], ['1,000.5', 1000.5], ['1,000,000', 1e6], ['1e-3', 0.001], ['-Infinity', '-Infinity'],
    ...['1,000', '1,5', '1.000,5', '1e999', '1e-999', '0x10', ''].map((text) => [text, refused])],
  booleanValue: [['TRUE', true], ['yes', refused]],
  timestampValue: [['2024-05-31', '2024-05-31T00:00:00Z'], ['2024-05-31 12:00 +02:00', '2024-05-31T10:00:00Z'], ['1969-12-31T23:59:59.5Z', '1969-12-31T23:59:59.500Z'],
    ['0001-01-01T00:00:00.000001000Z', '0001-01-01T00:00:00.000001Z'],
    ...['2024-05-31T12:00:00', '2024-02-30', '05/06/2024', '0000-01-01', '2024-05-31T25:00Z', '2024-05-31T12:00:00.0000001Z'].map((text) => [text, refused])],
  blobValue: [['AP8', 'AP8='], ['not base64!', refused]],
  geoPointValue: [['.5, -0.12', { latitude: 0.5, longitude: -0.12 }], ...['91, 0', '1', '1,', '1,5, 2,5'].map((text) => [text, refused])],
  keyValue: [["KEY(Book, 'b1', `7`, 7)", path({ kind: 'Book', name: 'b1' }, { kind: '7', id: '7' })], ['Bücher, 1', path({ kind: 'Bücher', id: '1' })],
    ...['Book:7', 'Book/7', "Book, 'b1', 7", "Book, 'b1', 'b2'", "Book, 'b1', ", 'Book, b1', 'Book, 0', "Book, ''", 'Book 7', ''].map((text) => [text, refused])],
  arrayValue: [['{"values":[{"integerValue":1234567890123456789}]}', { values: [{ integerValue: '1234567890123456789' }] }],
    ...['[1]', '{"values":[1]}', '{"values":[{}]}', '{"values":[{"integerValue":1.0000000000000000001}]}', '{"values":[{"doubleValue":1e999}]}', '{'].map((text) => [text, refused])],
  json: [['{"key_value":{"path":[{"kind":"A","id":9007199254740993}]}}', { keyValue: { path: [{ kind: 'A', id: '9007199254740993' }] } }],
    ['{"entityValue":{"properties":{"id":{"timestampValue":"2024-05-31","meaning":7}}}}', { entityValue: { properties: { id: { timestampValue: '2024-05-31T00:00:00Z', meaning: 7 } } } }],
    ['{"intValue":1}', refused]],
};

test('what is typed is read exactly, or else refused in words', scripted, async (t) => {
  const page = await open(t, shared.home);
  const typed = Object.entries(cases).flatMap(([type, pairs]) => pairs.map(([text]) => [type, text]));
  const results = await page.evaluate(async (all) => {
    const { types } = await import('/console/values.js');
    return all.map(([type, text]) => {
      try {
        return { read: types[type].read(text, {}) };
      } catch (error) {
        return { thrown: error.name };
      }
    });
  }, typed);
  Object.values(cases).flat().forEach(([, want], i) => assert.deepEqual([typed[i], results[i]], [typed[i], want === refused ? { thrown: 'Error' } : { read: want }]));
});
