import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertWhole, gone, open, phone, photograph, press, region, scripted, see, valueOf } from './browser.js';
import { entity, eventually, startDev } from './nodes.js';

test('the cluster page claims only what it knows', async (t) => {
  const node = await startDev(t, '--group-commit-rate', '0.001', '--group-commit-burst', '1');
  const page = await open(t, `${node.home}#cluster`, phone);
  const hot = region(page, 'Hottest groups');
  await see(page, /^Healthy/);
  await see(hot, 'No group has hit its ceiling');
  assert.equal(await page.getByText('Waits for locks').isVisible(), false);
  await node.control('stop', { node: 2 });
  await see(page, /is down/);
  await see(hot, `What ${(await node.control('nodes'))[2].addr} saw is unknown`);
  assert.equal(await page.getByText('No group has hit').count(), 0);
  await node.control('restart', { node: 2 });

  const name = 'a-rather-long-name-123e4567-e89b-12d3-a456-426614174000';
  const write = () => node.load('hot', [entity(['Customer', name])]);
  await write();
  await assert.rejects(write, /ABORTED/);
  await see(hot, name);
  await node.query('hot', 'SELECT * FROM Customer WHERE a = 1 ORDER BY b DESC');
  await see(region(page, 'Composite indexes'), 'a, b desc');

  await eventually(async () => {
    await node.query('hot', 'SELECT *');
    assert.match(await page.getByRole('main').textContent(), /Queries (?!0C)[\d.]+Commits.*Median [\d.]+ ms/);
  });

  await t.test('and shows a whole name, and keeps focus, selection and scroll', scripted, async () => {
    await assertWhole(hot.getByText(name));
    const scroller = region(page, 'Nodes').locator('.scroll').first();
    await scroller.evaluate((element) => {
      element.focus();
      element.scrollLeft = 120;
    });
    await hot.getByText(name).evaluate((element) => getSelection().selectAllChildren(element));
    await assert.rejects(write, /ABORTED/);
    await see(hot.locator('td:nth-child(3)'), /^2$/);
    // Only a group's leader counts its refusals, and the first node serves the page.
    const { Leader } = await node.call(`/kindred/v1/group?key=${encodeURIComponent(`KEY(PROJECT('hot'), Customer, '${name}')`)}`);
    const spare = (await node.control('nodes')).find(({ addr }) => ![node.addr, Leader.Addr].includes(addr));
    await node.control('stop', { node: spare.node });
    await see(scroller, 'down');
    const kept = await scroller.evaluate((element) => [element === document.activeElement, Math.round(element.scrollLeft), getSelection().toString()]);
    assert.deepEqual(kept.slice(0, 2), [true, 120]);
    assert.match(kept[2], new RegExp(name));
  });
  await photograph(page, 'cluster-phone');
});

test('the cluster page shows who waits for whose lock', async (t) => {
  const node = await startDev(t, '--mode', 'firestore');
  const page = await open(t, `${node.home}#cluster`, phone);
  const waits = region(page, 'Waits for locks');
  await see(waits, 'No call is waiting');

  const counter = entity(['Counter', '<b>hits</b>']);
  const { transaction } = await node.call('/v1/projects/p:lookup', { keys: [counter.key], readOptions: { newTransaction: {} } });
  let held = true;
  // A write gives up after five seconds, so it is sent for as long as the page may need.
  const writing = (async () => {
    while (held) await node.load('p', [counter]).catch((error) => assert.match(error.message, /ABORTED/));
  })();
  await see(waits, "Counter, '<b>hits</b>'");
  await see(waits.locator('td:nth-child(2)'), /^plain write at 127/);
  await see(waits.locator('td:nth-child(5)'), /^transaction [0-9a-f]{6} at 127/);
  await photograph(page, 'cluster-waits');

  held = false;
  await node.call('/v1/projects/p:rollback', { transaction });
  await writing;
  await see(waits, 'No call is waiting');
  await node.control('stop', { node: 2 });
  await see(waits, `The waits at ${(await node.control('nodes'))[2].addr} are unknown`);
});

test('every page says so when its node hangs or dies, and an edit outlasts the hang', async (t) => {
  const node = await startDev(t);
  await node.load('p', [entity(['Note', 1], { text: 'old' })]);
  const [cluster, lab, data] = [await open(t, `${node.home}#cluster`), await open(t, `${node.home}#lab`), await open(t, `${node.home}#data`)];
  const live = () => Promise.all([see(cluster, /^Healthy/), see(lab, /^connected/), ...[cluster, lab, data].map((page) => gone(page.getByText('Out of date')))]);
  async function stale() {
    for (const page of [cluster, lab, data]) await see(page, /^Out of date since .* does not answer/);
    await see(cluster, /^Unknown/);
    for (const part of ['Hottest groups', 'Composite indexes']) await see(region(cluster, part), 'Out of date');
    assert.equal(await cluster.getByText(/^Healthy/).count() + await lab.getByText(/^connected/).count(), 0);
  }
  await press(data, 'Note, 1');
  await valueOf(data, 'text').fill('new');
  await live();
  await see(cluster, 'No composite index');
  await photograph(cluster, 'cluster');

  node.hang();
  await press(data, 'Save');
  await stale();
  await see(data, 'Saving…');
  await photograph(cluster, 'cluster-stale');
  node.resume();
  await see(data, 'Saved Note, 1');
  await live();

  await press(data, 'Note, 1');
  await valueOf(data, 'text').fill('newer');
  await node.kill();
  await press(data, 'Save');
  await press(lab, 'Write as a root');
  await stale();
  await see(data, 'may or may not have been saved');
  await see(lab, 'The outcome of "Hello 1" is unknown');
  assert.equal(await valueOf(data, 'text').inputValue(), 'newer');
});

test('the cluster page lists TTL policies, as text', async (t) => {
  const node = await startDev(t);
  const policies = region(await open(t, `${node.home}#cluster`), 'TTL policies');
  await see(policies, 'No kind has a TTL policy');
  await node.call('/kindred/v1/ttl', { Kind: '<b>Session</b>', Property: 'ends', OffsetSeconds: 90000 });
  for (const text of ['<b>Session</b>', 'ends', '90,000 s', 'ready']) await see(policies, text);
});
