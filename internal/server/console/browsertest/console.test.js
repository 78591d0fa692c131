import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { dir, eventually, kindred, open, photograph, start } from './harness.js';

const addr = await start(['dev', '--data-dir', 'dev']);
const home = `http://${addr}/console`;
const cli = (project, ...args) => kindred([...args, '--addr', addr, '--project', project]);
const load = (project, entities) => kindred(['put', '-', '--addr', addr, '--project', project], entities.map((e) => JSON.stringify(e)).join('\n'));
const settle = (project, kind, n) => eventually(() => assert.match(cli(project, 'query', `SELECT COUNT(*) FROM ${kind}`), new RegExp(`^${n}$`, 'm')));
const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
const see = (scope, text) => scope.getByText(text).first().waitFor();
const valueOf = (page, name) => page.getByRole('group', { name, exact: true }).getByLabel('Value');

async function run(page, gql) {
  await page.getByLabel('GQL').fill(gql);
  await page.keyboard.press('Enter');
}

test('an empty cluster gets its first entity by keyboard alone', async (t) => {
  const page = await open(t, home);
  const keys = async (...steps) => { for (const step of steps) await (/^(Tab|Enter|Shift\+Tab)$/.test(step) ? page.keyboard.press(step) : page.keyboard.type(step)); };
  await see(page, 'Type the name of a project');
  await photograph(page, 'empty');
  await keys('Tab', 'Tab', 'Tab', 'Tab', 'first', 'Tab');
  await see(page, 'This namespace is empty');
  await keys('Tab', 'Tab', 'Tab', 'Tab', 'Enter', "Book, 'it''s', Note", 'Tab', 'n', 'Tab', 'int', 'Tab', '9223372036854775808', 'Shift+Tab', 'Shift+Tab', 'Enter');
  await see(page.getByRole('alert'), /9223372036854775808/);
  await keys('Tab', 'Tab');
  await page.keyboard.press('Control+A');
  await keys('9223372036854775807', 'Shift+Tab', 'Shift+Tab', 'Enter');
  await see(page, "Created Book, 'it''s', Note, ");
  assert.match(cli('first', 'query', "SELECT * FROM Note WHERE __key__ HAS ANCESTOR KEY(Book, 'it''s')"), / 9223372036854775807\n/);
});

test('GQL pages, explains itself and reports mistakes', async (t) => {
  const names = ['Hello from the coast', 'Lovely site', 'First!', 'Greetings, all', 'Back again'];
  load('guestbook', Array.from({ length: 60 }, (_, i) => ({
    key: { path: [{ kind: 'Book', name: `book-${i % 12}` }, { kind: 'Greeting', id: String(i + 1) }] },
    properties: { text: { stringValue: names[i % 5] }, stars: { integerValue: String(i) }, date: { timestampValue: new Date(17e11 + i * 36e5).toISOString() } },
  })));
  await settle('guestbook', 'Greeting', 60);
  const page = await open(t, `${home}#data?project=guestbook`);
  const stars = () => page.locator('tbody tr td:nth-child(3)').allTextContents();
  await see(page, 'Results 1 to 25');
  await run(page, 'SELECT * FROM Greeting ORDER BY stars DESC LIMIT 30 OFFSET 2');
  await see(page.getByRole('group', { name: 'Plan' }), '(stars');
  await see(page, 'Eventual');
  const first = await stars();
  await press(page, 'Next');
  await see(page, 'Results 26 to 30');
  assert.deepEqual([...first, ...await stars()], Array.from({ length: 30 }, (_, i) => String(57 - i)));
  await press(page, 'Previous');
  await see(page, 'Results 1 to 25');
  assert.deepEqual(await stars(), first);

  await run(page, "SELECT * FROM Greeting WHERE __key__ HAS ANCESTOR KEY(Book, 'book-1') ORDER BY date DESC");
  await see(page, 'Strong');
  await page.reload();
  await see(page, '5 results');
  await photograph(page, 'data');
  await run(page, 'SELECT SUM(stars) FROM Greeting');
  await see(page, '1770');
  await run(page, 'SELECT * FROM Greeting WHERE stars > 100');
  await see(page, 'Nothing matches');
  await run(page, 'SELECT * FORM Greeting');
  await see(page.getByRole('alert'), 'column 10');
});

test('an edit keeps every other value exactly, and stored text stays text', async (t) => {
  const markup = '<img src=x onerror=alert(1)>';
  const key = { path: [{ kind: 'Thing', id: '9223372036854775807' }, { kind: markup, name: `'\\\n${markup}` }] };
  const properties = {
    big: { integerValue: '-9223372036854775807' }, zero: { doubleValue: '-0' }, nan: { doubleValue: 'NaN' }, whole: { doubleValue: 4 },
    lines: { stringValue: 'a\r\nb' }, [markup]: { stringValue: markup, excludeFromIndexes: true, meaning: 15 }, none: { nullValue: null },
    when: { timestampValue: '0001-01-01T00:00:00.000001Z' }, blob: { blobValue: 'AP8=' }, point: { geoPointValue: { longitude: -1.5 } },
    link: { keyValue: { partitionId: { projectId: 'other', namespaceId: 'n' }, ...key } }, flag: { booleanValue: false },
    list: { arrayValue: { values: [{ doubleValue: '-0' }, { integerValue: '9007199254740993', excludeFromIndexes: true }] } },
    nested: { entityValue: { properties: { constructor: { arrayValue: {} } } } }, note: { stringValue: 'before' },
  };
  load('exact', [{ key, properties }]);
  const stored = () => cli('exact', 'query', 'SELECT * WHERE __key__ HAS ANCESTOR KEY(Thing, 9223372036854775807)', '--json');
  const original = stored();
  await settle('exact', `\`${markup}\``, 1);
  const page = await open(t, `${home}#data?project=exact`);

  // The second time, every value is made to go through its text.
  for (const [note, touch] of [['after', false], ['again', true]]) {
    await page.locator('tbody button').click();
    await valueOf(page, 'note').fill(note);
    for (const name of touch ? Object.keys(properties).filter((n) => !['note', 'none', markup].includes(n)) : []) {
      await valueOf(page, name).fill(`${await valueOf(page, name).inputValue()} `);
    }
    await see(page.getByRole('complementary', { name: 'Entity group' }), markup);
    assert.equal(await page.locator('img[src=x]').count(), 0);
    await press(page, 'Save');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    await see(page, 'Saved Thing');
    assert.equal(stored(), original.replace('before', note));
  }
});

test('neither an edit nor a delete overwrites a version that was not seen', async (t) => {
  const key = "List, 'home', Task, 1";
  cli('race', 'put', "List, 'home'", 'owner=me');
  cli('race', 'put', key, 'text=original', 'done:=FALSE', "due:=DATE('2024-05-31')");
  cli('race', 'put', `${key}, Step, 1`, 'text=step');
  await settle('race', 'Step', 1);
  const page = await open(t, `${home}#data?project=race`);
  await press(page, "List, 'home'");
  await press(page.getByRole('dialog'), 'Task, 1');
  await valueOf(page, 'text').fill('mine');
  await photograph(page, 'editor');
  cli('race', 'put', key, 'text=theirs');
  await press(page, 'Save');
  await see(page, '"theirs"');
  await photograph(page, 'conflict');
  await press(page, 'Delete');
  await press(page, 'Yes, delete');
  await see(page, 'changed since you opened it');
  assert.match(cli('race', 'get', key), /'theirs'/);

  cli('race', 'delete', key);
  await press(page, 'Save');
  await see(page, 'deleted since you opened it');
  assert.throws(() => cli('race', 'get', key), /does not exist/);
  await press(page, 'Write mine anyway');
  await see(page, `Created ${key}`);
  assert.match(cli('race', 'get', key), /'mine'/);

  await press(page, "List, 'home'");
  await press(page, 'Delete');
  await press(page, 'Yes, delete');
  await see(page, "Deleted List, 'home'");
  assert.throws(() => cli('race', 'get', "List, 'home'"), /does not exist/);
});

test('the lab shows a stale replica beside a refusal, and the cluster page sees it too', async (t) => {
  const page = await open(t, `${home}#lab`, { viewport: { width: 1280, height: 660 } });
  const cluster = await open(t, `${home}#cluster`);
  const node = (n) => page.getByRole('region', { name: `Node ${n}` });
  const answer = (n, name) => node(n).getByRole('group', { name });
  const row = (n, name, text) => answer(n, name).getByRole('listitem').filter({ hasText: text }).waitFor();
  cli('traffic', 'put', 'Note, 1');
  await see(cluster, /^Healthy/);
  await press(page, 'Write under the book');
  await row(2, 'Ancestor query', /Hello 1book/);
  await row(2, 'Global query', /Hello 1book/);

  await node(2).getByLabel('Delay').selectOption('1000');
  await see(node(2), 'delayed');
  await press(page, 'Write as a root');
  await row(2, 'Global query', /Hello 2root/);
  await node(2).getByLabel('Delay').selectOption('0');
  await see(node(2), 'connected');

  await press(node(2), 'Cut off');
  await see(node(2), /^cut off/);
  for (const [n, where] of [[3, 'under the book'], [4, 'as a root'], [5, 'under the book']]) {
    await press(page, `Write ${where}`);
    await row(2, 'Global query', `Hello ${n}missing`);
  }
  for (const n of [0, 1]) for (const query of ['Ancestor query', 'Global query']) await row(n, query, /Hello 5book/);
  await see(answer(2, 'Ancestor query'), 'Refused');
  await photograph(page, 'lab');
  await see(cluster, /is down/);
  await press(page, 'Flood the book');
  await see(page, 'Of 16 commits to one group');
  await see(cluster.getByRole('region', { name: 'Hottest groups' }), "Book, 'lab'");
  await see(cluster.getByRole('region', { name: 'Composite indexes' }), 'ancestor, order desc');
  await see(cluster.getByRole('region', { name: 'Nodes' }), /in \d+ groups/);
  await eventually(async () => {
    cli('traffic', 'get', 'Note, 1');
    assert.match(await cluster.getByRole('main').textContent(), /Lookups (?!0Q)[\d.]+Queries.*Median [\d.]+ ms/);
  });
  await photograph(cluster, 'cluster');

  await press(node(2), 'Reconnect');
  await answer(2, 'Global query').getByText('missing').first().waitFor({ state: 'detached' });
  await press(node(1), 'Stop');
  await see(answer(1, 'Global query'), 'the node is stopped');
  await press(node(1), 'Start');
  await see(answer(1, 'Ancestor query'), 'Hello');
  await see(cluster, /^Healthy/);
  assert.ok(await node(0).getByRole('button', { name: 'Stop' }).isDisabled());
});

test('a secured node asks for a token, and holds the console to its role', async (t) => {
  kindred(['certs', '127.0.0.1']);
  const ca = ['--ca', 'certs/ca.crt'];
  const secured = await start(['serve', '--data-dir', 'secured', '--certs-dir', 'certs/127.0.0.1', '--bootstrap-expect', '1', '--peer-listen', '127.0.0.1:0'], ca);
  const token = (role) => kindred(['token', 'create', role, '--role', role, '--addr', secured, '--cluster-key', 'certs/cluster.key', ...ca]).trim();
  writeFileSync(join(dir, 'writer.token'), token('writer'));
  kindred(['put', 'Secret, 1', 'text=hidden', '--project', 'p', '--addr', secured, '--token-file', 'writer.token', ...ca]);

  // The browser does not know the authority that was made just now.
  const page = await open(t, `https://${secured}/console`, { ignoreHTTPSErrors: true });
  const give = async (text) => {
    await page.getByRole('dialog').last().getByLabel('Token').fill(text);
    await page.keyboard.press('Enter');
  };
  await give('wrong');
  await see(page, 'has been revoked');
  await photograph(page, 'token');
  await give(token('reader'));
  await press(page, 'Secret, 1');
  await press(page, 'Save');
  await see(page.getByRole('alert'), 'has the role reader');
  await page.keyboard.press('Escape');
  await page.getByRole('link', { name: 'Consistency lab' }).click();
  await see(page, 'The lab needs a development cluster');
  await press(page, 'Forget token');
  await see(page, 'This node needs a token');
});
