import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertWhole, follow, gone, keys, open, phone, photograph, press, scripted, see, textsOf, valueOf } from './browser.js';
import { entity, relay, shared } from './nodes.js';

/** Returns the strings of each entity of a kind. */
async function stored(project, kind) {
  const strings = ({ properties = {} }) => Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, value.stringValue]));
  return (await shared.query(project, `SELECT * FROM ${kind}`)).map(strings);
}

async function edit(t, project, key, { home = shared.home, ...options } = {}) {
  const page = await open(t, `${home}#data?project=${project}`, options);
  await press(page, key);
  await page.getByRole('button', { name: 'Save' }).waitFor();
  return page;
}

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
  await shared.load('exact', [{ key, properties }]);
  const [original] = await shared.query('exact', 'SELECT *');
  const page = await open(t, `${shared.home}#data?project=exact`);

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
    await gone(page.getByRole('dialog'));
    await see(page, 'Saved Thing');
    original.properties.note.stringValue = note;
    assert.deepEqual(await shared.query('exact', 'SELECT *'), [original]);
  }
});

test('two edits are merged, with a choice only where they clash', async (t) => {
  const long = (word) => `${'All work and no play. '.repeat(20)}${word}${' And so on.'.repeat(20)}`;
  await shared.load('merge', [entity(['Note', 1], { a: 'a', b: 'b', dropped: 'c', text: long('first') })]);
  const [one, two] = [await edit(t, 'merge', 'Note, 1'), await edit(t, 'merge', 'Note, 1')];
  await valueOf(one, 'a').fill('one');
  await press(one.getByRole('group', { name: 'dropped' }), 'Remove');
  await valueOf(two, 'b').fill('two');
  await press(one, 'Save');
  await see(one, 'Saved Note, 1.');
  await press(two, 'Save');
  await see(two, /kept another's change to (a, dropped|dropped, a)/);
  assert.deepEqual(await stored('merge', 'Note'), [{ a: 'one', b: 'two', text: long('first') }]);

  await press(two, 'Note, 1');
  await valueOf(two, 'text').fill(long('mine'));
  await valueOf(two, 'a').fill('lost');
  const theirs = { a: 'won', b: 'newer', text: long('<b>other</b>') };
  await shared.load('merge', [entity(['Note', 1], theirs)]);
  await press(two, 'Save');
  const clash = (name) => two.getByRole('group', { name: `Clash in ${name}` });
  await clash('text').waitFor();
  assert.deepEqual(await textsOf(clash('text').locator('mark')), ['mine', '<b>other</b>']);
  assert.equal(await clash('').count(), 2);
  await photograph(two, 'clash');
  await press(clash('a'), 'Take theirs');
  await press(two, 'Save');
  await see(two, 'Choose a value for each property that clashes');
  assert.deepEqual(await stored('merge', 'Note'), [theirs]);
  await press(clash('text'), 'Keep mine');
  await press(two, 'Save');
  await see(two, 'Saved Note, 1.');
  assert.deepEqual(await stored('merge', 'Note'), [{ ...theirs, text: long('mine') }]);
});

test('nothing replaces, deletes or revives an entity unseen', async (t) => {
  await shared.load('race', [entity(['Task', 1], { text: 'original' })]);
  const page = await edit(t, 'race', 'Task, 1');
  const remove = async () => {
    await press(page, 'Delete');
    await press(page, 'Yes, delete');
  };
  await shared.load('race', [entity(['Task', 1], { text: 'theirs' })]);
  await remove();
  await see(page, 'Nothing was deleted');
  assert.equal(await valueOf(page, 'text').inputValue(), 'theirs');

  await shared.call('/v1/projects/race:commit', { mode: 'NON_TRANSACTIONAL', mutations: [{ delete: entity(['Task', 1]).key }] });
  await valueOf(page, 'text').fill('mine');
  await press(page, 'Save');
  await see(page, 'deleted since you opened it');
  assert.deepEqual(await stored('race', 'Task'), []);
  await press(page, 'Create it again');
  await see(page, 'Created Task, 1');

  await press(page, 'New entity');
  await page.getByLabel(/^Key/).fill('Task, 1');
  await press(page, 'Save');
  await see(page, 'already exists');
  assert.deepEqual(await stored('race', 'Task'), [{ text: 'mine' }]);
  await press(page, 'Cancel');
  await press(page, 'Discard');

  await press(page, 'Run');
  await press(page, 'Task, 1');
  await remove();
  await see(page, 'Deleted Task, 1');
  assert.deepEqual(await stored('race', 'Task'), []);
});

test('saving again after a lost reply stores one entity, as it was last typed', async (t) => {
  const link = await relay(t, shared);
  const page = await open(t, `${link.home}#data?project=lost`);
  const saveUnanswered = async () => {
    link.loseReply();
    await press(page, 'Save');
    await see(page, 'may or may not have been saved');
  };
  await press(page, 'New entity');
  await keys(page, 'Note', 'Tab', 'text', 'Tab', 'Tab', 'first');
  await saveUnanswered();
  await page.getByLabel('Value').fill('second');
  await press(page, 'Save');
  await see(page, 'Created Note, ');
  assert.deepEqual(await stored('lost', 'Note'), [{ text: 'second' }]);

  // Going back to the first value is an edit too.
  await page.reload();
  await page.locator('tbody button').click();
  await valueOf(page, 'text').fill('third');
  await saveUnanswered();
  await valueOf(page, 'text').fill('second');
  await press(page, 'Save');
  await see(page, 'Saved Note, ');
  assert.deepEqual(await stored('lost', 'Note'), [{ text: 'second' }]);
});

test('a slow save shows, and so does its failure after the dialog has closed', async (t) => {
  await shared.load('slow', [entity(['Note', 1], { text: 'old' })]);
  const link = await relay(t, shared);
  const page = await edit(t, 'slow', 'Note, 1', link);
  await press(page, 'Save');
  await see(page, 'Saved Note, 1');
  await press(page, 'Note, 1');
  await valueOf(page, 'text').fill('new');
  const release = link.hold();
  await press(page, 'Save');
  await see(page.getByRole('dialog'), 'Saving…');
  assert.equal(await page.getByText('Saved Note').count(), 0);
  await press(page, 'Cancel');
  await follow(page, 'Cluster');
  await see(page, 'Note, 1: Saving…');
  await shared.control('fail-commits', { project: 'slow' });
  release();
  await see(page, 'Note, 1: a test asked for this failure');
  await photograph(page, 'reminder');
  await press(page, 'Back to the edit');
  await press(page, 'Save');
  await gone(page.getByRole('dialog'));
  assert.deepEqual(await stored('slow', 'Note'), [{ text: 'new' }]);
});

test('an edit is not dropped without a question', async (t) => {
  await shared.load('keep', [entity(['List', 1], { text: 'list' }), entity(['List', 1, 'Task', 1], { text: 'task' })]);
  const page = await edit(t, 'keep', 'List, 1');
  const questions = [];
  page.on('dialog', (dialog) => {
    questions.push(dialog.type());
    return dialog.dismiss();
  });
  await valueOf(page, 'text').fill('edited');
  await t.test('by a reload', scripted, async () => {
    await Promise.all([page.waitForEvent('dialog'), page.evaluate(() => { setTimeout(() => location.reload()); })]);
    assert.deepEqual(questions.splice(0), ['beforeunload']);
  });
  for (const leave of [() => press(page, 'Task, 1'), () => press(page, 'New child'), () => press(page, 'Cancel'), () => keys(page, 'Escape', 'Escape', 'Escape')]) {
    await leave();
    await press(page, 'Keep editing');
    assert.equal(await valueOf(page, 'text').inputValue(), 'edited');
  }
  await press(page, 'Task, 1');
  await photograph(page, 'editor');
  await press(page, 'Discard');
  await see(page.getByRole('heading'), 'List, 1, Task, 1');
  await page.reload();
  assert.deepEqual(questions, []);
});

test('at phone width, mistakes are marked where they are, and long names can be told apart', async (t) => {
  const parent = '123e4567-e89b-12d3-a456-426614174000';
  const names = ['shipping_address_verification_status_before', 'shipping_address_verification_status_after'];
  const when = { timestampValue: '2000-01-01T00:00:00Z' };
  await shared.load('phone', [1, 2].map((id) => entity(['Customer', parent, 'Order', id], { [names[0]]: 'a', [names[1]]: { integerValue: '1' }, list: { arrayValue: {} }, when })));
  const page = await open(t, `${shared.home}#data?project=phone`, phone);
  await t.test('in the results', scripted, () => assertWhole(page.locator('tbody button')));
  await photograph(page, 'data-phone');
  await press(page, `Customer, '${parent}', Order, 2`);
  await t.test('in the editor', scripted, () => assertWhole(page.getByLabel('Name', { exact: true })));
  await t.test('in the tree', scripted, () => assertWhole(page.locator('.tree .whole')));

  await valueOf(page, names[1]).fill('.5');
  await valueOf(page, 'list').fill('{"values":[{"integerValue":1234567890123456789}]}');
  await press(page, 'Save');
  await see(page.getByRole('group', { name: names[1] }), 'An integer is a whole number');
  assert.equal(await valueOf(page, names[1]).getAttribute('aria-invalid'), 'true');
  await photograph(page, 'editor-phone');
  await valueOf(page, names[1]).fill('1,000');
  await valueOf(page, 'when').fill('2024-05-31');
  await press(page, 'Save');
  await see(page, 'Saved Customer');
  const [, { properties }] = await shared.query('phone', 'SELECT * FROM `Order`');
  assert.equal(properties.when.timestampValue, '2024-05-31T00:00:00Z');
  assert.deepEqual([properties[names[1]], properties.list.arrayValue.values], [{ integerValue: '1000' }, [{ integerValue: '1234567890123456789' }]]);

  await press(page, 'New entity');
  await keys(page, 'Control+a', 'Book:7', 'Enter');
  await see(page, 'Book:7 is not a kind');
});
