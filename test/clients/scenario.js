// A scenario for Google's Node client. scripts/clients runs it.
'use strict';
const assert = require('node:assert/strict');
const {beforeEach, test} = require('node:test');
const {Datastore, PropertyFilter, or} = require('@google-cloud/datastore');

const host = process.env.DATASTORE_EMULATOR_HOST;
assert.ok(host, 'set DATASTORE_EMULATOR_HOST');
const project = 'node-scenario';
const db = new Datastore({projectId: project});
const codes = {INVALID_ARGUMENT: 3, NOT_FOUND: 5, ALREADY_EXISTS: 6, ABORTED: 10};

async function control(name, body) {
  const response = await fetch(`http://${host}/kindred/v1/test/${name}`, {method: 'POST', body: JSON.stringify({project, ...body})});
  assert.equal(response.status, 200, await response.text());
}

const task = name => db.key(['Task', name]);
const saveTasks = n => db.save(Array.from({length: n}, (_, i) => ({key: task(`t${i}`), data: {rank: i, done: i % 2 === 0}})));

beforeEach(() => control('reset'));

test('values read back unchanged', async () => {
  const key = db.key(['List', 'home', 'Task']);
  const data = {
    text: 'héllo', whole: 7, half: 0.5, yes: true, nothing: null, when: new Date(1700000000123),
    bytes: Buffer.from([0, 255]), tags: ['a', 'b'], inner: {depth: 1}, long: 'x'.repeat(2000),
  };
  await db.save({key, data, excludeFromIndexes: ['long']});
  assert.ok(key.id, 'the key was given an ID');
  const [got] = await db.get(key);
  assert.deepEqual(Object.fromEntries(Object.entries(got)), data);
  await db.delete(key);
  assert.deepEqual(await db.get(key), [undefined]);
});

test('paging visits each entity once', async () => {
  await saveTasks(25);
  const ranks = [];
  for (let cursor, more = true; more; ) {
    const query = db.createQuery('Task').order('rank', {descending: true}).limit(10);
    const [page, info] = await db.runQuery(cursor ? query.start(cursor) : query);
    ranks.push(...page.map(t => t.rank));
    [cursor, more] = [info.endCursor, info.moreResults !== Datastore.NO_MORE_RESULTS && page.length > 0];
  }
  assert.deepEqual(ranks, Array.from({length: 25}, (_, i) => 24 - i));
});

test('filters and aggregations', async () => {
  await saveTasks(10);
  const [ends] = await db.runQuery(db.createQuery('Task').filter(or([new PropertyFilter('rank', '=', 0), new PropertyFilter('rank', '>', 8)])));
  assert.deepEqual(ends.map(t => t.rank), [0, 9]);
  const done = db.createQuery('Task').filter(new PropertyFilter('done', '=', true));
  const [[totals]] = await db.runAggregationQuery(db.createAggregationQuery(done).count('n').sum('rank', 'sum').average('rank', 'mean'));
  assert.deepEqual({...totals}, {n: 5, sum: 20, mean: 4});
});

test('transactions commit, roll back and conflict', async () => {
  await saveTasks(2);
  const swap = async () => {
    const tx = db.transaction();
    await tx.run();
    const [[a], [b]] = [await tx.get(task('t0')), await tx.get(task('t1'))];
    tx.save([{key: task('t0'), data: {rank: b.rank}}, {key: task('t1'), data: {rank: a.rank}}]);
    return tx;
  };
  const [winner, loser, dropped] = [await swap(), await swap(), await swap()];
  await dropped.rollback();
  await winner.commit();
  await assert.rejects(loser.commit(), {code: codes.ABORTED, message: /too much contention/});
  assert.equal((await db.get(task('t0')))[0].rank, 1);
});

test('errors have their codes', async () => {
  await saveTasks(1);
  await assert.rejects(db.insert({key: task('t0'), data: {}}), {code: codes.ALREADY_EXISTS});
  await assert.rejects(db.update({key: task('none'), data: {}}), {code: codes.NOT_FOUND});
  await assert.rejects(db.save({key: task('big'), data: {text: 'x'.repeat(1501)}}), {code: codes.INVALID_ARGUMENT, message: /longer than 1500 bytes/});
});

test('a held replica is stale for queries and not for lookups', async () => {
  await control('hold');
  await saveTasks(1);
  assert.equal((await db.runQuery(db.createQuery('Task')))[0].length, 0);
  assert.equal((await db.get(task('t0')))[0].rank, 0);
  await control('release');
  assert.equal((await db.runQuery(db.createQuery('Task')))[0].length, 1);
});
