import assert from 'node:assert/strict';
import { test } from 'node:test';
import { follow, gone, keys, open, photograph, press, run, see, textsOf, valueOf } from './browser.js';
import { entity, shared, startDev } from './nodes.js';

const texts = ['Hello from the coast', 'Lovely site', 'First!', 'Greetings, all', 'Back again'];
const greetings = Array.from({ length: 60 }, (_, i) => entity(['Book', `book-${i % 12}`, 'Greeting', i + 1],
  { text: texts[i % 5], stars: { integerValue: String(i) }, date: { timestampValue: new Date(17e11 + i * 36e5).toISOString() } }));

test('GQL pages, explains itself and reports mistakes', async (t) => {
  await shared.load('guestbook', greetings);
  const page = await open(t, `${shared.home}#data?project=guestbook`);
  const stars = () => textsOf(page.locator('tbody tr td:nth-child(3)'));
  await see(page, 'Results 1 to 25');
  await run(page, 'SELECT * FROM Greeting ORDER BY stars DESC LIMIT 30 OFFSET 2');
  await see(page.getByRole('group', { name: 'Plan' }), '(stars');
  await see(page, 'Eventual');
  const first = await stars();
  await press(page, 'Next');
  await see(page, 'Results 26 to 30');
  const second = await stars();
  assert.deepEqual([...first, ...second], Array.from({ length: 30 }, (_, i) => String(57 - i)));
  await page.reload();
  await see(page, 'Results 26 to 30');
  assert.deepEqual(await stars(), second);
  await press(page, 'Previous');
  await see(page, 'Results 1 to 25');
  assert.deepEqual(await stars(), first);

  await run(page, "SELECT * FROM Greeting WHERE __key__ HAS ANCESTOR KEY(Book, 'book-1') ORDER BY date DESC");
  await see(page, 'Strong');
  await see(page, '5 results');
  await photograph(page, 'data');
  await run(page, 'SELECT date, stars FROM Greeting ORDER BY date LIMIT 1');
  await see(page, '1 result');
  assert.deepEqual((await textsOf(page.locator('tbody td'))).slice(1), ['2023-11-14T22:13:20Z', '0']);
  await run(page, 'SELECT SUM(stars) FROM Greeting');
  await see(page, '1770');
  await run(page, 'SELECT * FROM Greeting WHERE stars > 100');
  await see(page, 'Nothing matches');
  await run(page, 'SELECT * FORM Greeting');
  await see(page.getByRole('alert'), 'column 10');
  await run(page, 'SELECT * FROM __kind__');
  await follow(page, "__kind__, 'Greeting'");
  await see(page, 'Results 1 to 25');

  await shared.load('guestbook', [entity(['Visitor', 1])]);
  await follow(page.getByRole('list', { name: 'Kinds' }), 'Visitor');
  await see(page, 'Visitor, 1');
});

test('an empty place survives a reload, and takes the entity that is made there', async (t) => {
  await shared.load('old', [entity(['Note', 1])]);
  const page = await open(t, `${shared.home}#data?project=old`);
  await see(page, 'Note, 1');
  for (const [box, text] of [['Project', 'new'], ['Database', 'other'], ['Namespace', 'empty']]) {
    await page.getByLabel(box).fill(text);
    await keys(page, 'Tab');
    await page.reload();
    await see(page, 'This namespace is empty');
  }
  await press(page, 'New entity');
  await see(page, 'In project new, database other and namespace empty.');
  await keys(page, 'Note, 2', 'Enter');
  await see(page, 'Created Note, 2');
  const partition = { databaseId: 'other', namespaceId: 'empty' };
  assert.equal((await shared.query('new', 'SELECT *', partition)).length, 1);

  const gql = 'SELECT __key__ FROM Note';
  await shared.load('new', [{ key: { partitionId: { namespaceId: 'empty' }, path: [{ kind: 'Note', id: '3' }] } }], 'third');
  await page.getByLabel('GQL').fill(gql);
  await page.getByLabel('Database').fill('third');
  await press(page, 'Run');
  await see(page, 'Note, 3');
  assert.equal(await page.getByLabel('GQL').inputValue(), gql);
});

// In Firestore mode, so that a save shows in the very next query.
test('the page keeps its place through another page, Back and a save', async (t) => {
  const node = await startDev(t, '--mode', 'firestore');
  await node.load('a-first', [entity(['Note', 1])]);
  await node.load('place', greetings);
  const page = await open(t, `${node.home}#data?project=place`);
  for (const range of ['1 to 25', '26 to 50']) {
    await see(page, range);
    await press(page, 'Next');
  }
  await see(page, '51 to 60');
  await page.locator('tbody button').first().click();
  await valueOf(page, 'text').fill('On page three');
  await press(page, 'Save');
  await see(page.locator('tbody'), 'On page three');
  await see(page, '51 to 60');

  await page.getByLabel('GQL').fill('SELECT half');
  await follow(page, 'Consistency lab');
  await see(page, 'In Firestore mode every query is strong');
  await follow(page, 'Data');
  await see(page, '51 to 60');
  assert.equal(await page.getByLabel('GQL').inputValue(), 'SELECT half');
  await page.goBack();
  await gone(page.getByLabel('GQL'));
  await page.goBack();
  await see(page, '51 to 60');
  await page.goBack();
  await see(page, '26 to 50');
  assert.equal(await page.getByLabel('Project').inputValue(), 'place');
});
