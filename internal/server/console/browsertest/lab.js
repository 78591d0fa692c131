import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertWhole, follow, gone, open, phone, photograph, press, region, scripted, see } from './browser.js';
import { startDev } from './nodes.js';

async function openLab(t, node, options) {
  const addrs = (await node.control('nodes')).map(({ addr }) => addr);
  const page = await open(t, `${node.home}#lab`, options);
  const card = (n) => region(page, addrs[n]);
  const answer = (n, name) => card(n).getByRole('group', { name });
  return { page, addrs, card, answer, row: (n, name, text) => answer(n, name).getByRole('listitem').filter({ hasText: text }).waitFor() };
}

test('the lab shows a stale replica beside a refusal, and outlasts a look at the cluster', async (t) => {
  const node = await startDev(t);
  const { page, addrs, card, answer, row } = await openLab(t, node, { viewport: { width: 1280, height: 660 } });
  await press(page, 'Write under the book');
  await row(2, 'Ancestor query', /Hello 1book/);
  await row(2, 'Global query', /Hello 1book/);

  await press(card(2), 'Cut off');
  await see(card(2), /^cut off/);
  for (const [n, where] of [[2, 'under the book'], [3, 'as a root'], [4, 'under the book']]) {
    await press(page, `Write ${where}`);
    await row(2, 'Global query', `Hello ${n}missing`);
  }
  for (const n of [0, 1]) for (const query of ['Ancestor query', 'Global query']) await row(n, query, /Hello 4book/);
  await see(answer(2, 'Ancestor query'), 'Refused');
  await photograph(page, 'lab');
  await press(page, 'Flood the book');
  await see(page, /Of 16 commits to one group, \d+ were stored/);

  await follow(page, 'Cluster');
  for (const addr of addrs) await see(region(page, 'Nodes'), addr);
  await see(region(page, 'Nodes'), /in \d+ groups/);
  await see(region(page, 'Hottest groups'), "Book, 'lab'");
  await follow(page, 'Consistency lab');
  await see(answer(2, 'Global query'), 'missing');
  await page.reload();
  await see(answer(2, 'Global query'), 'missing');

  await press(card(2), 'Reconnect');
  await gone(answer(2, 'Global query').getByText('missing'));
  assert.deepEqual(await node.call('/kindred/v1/indexes/suggestions') ?? [], []);
  await press(card(1), 'Stop');
  await see(answer(1, 'Global query'), 'the node is stopped');
  await press(card(1), 'Start');
  await see(answer(1, 'Ancestor query'), 'Hello');
  assert.ok(await card(0).getByRole('button', { name: 'Stop' }).isDisabled());
  await press(page, 'Start again');
  await see(answer(0, 'Global query'), 'No greetings');
});

test('two tabs of the lab follow the cluster, and call an unknown outcome unknown', async (t) => {
  const node = await startDev(t);
  const [one, two] = [await openLab(t, node, phone), await openLab(t, node)];
  const outcome = one.page.getByRole('status');
  await see(outcome, 'Try it');
  await t.test('with room for its controls at phone width', scripted, async () => {
    assert.ok((await one.page.getByLabel('Greeting').boundingBox()).width > 150);
    await assertWhole(one.page.locator('main button'));
  });

  await node.control('fail-commits', { project: 'kindred-lab' });
  await press(one.page, 'Write as a root');
  await see(outcome, '"Hello 1" was refused');
  await node.control('fail-commits', { project: 'kindred-lab', code: 'UNKNOWN' });
  await press(one.page, 'Write as a root');
  await see(outcome, 'The outcome of "Hello 2" is unknown');
  await node.control('lose-replies', { project: 'kindred-lab' });
  await press(one.page, 'Write as a root');
  await see(outcome, '"Hello 3" was not acknowledged, but a query has found it');

  await one.card(1).getByLabel('Delay').selectOption('200');
  await see(two.card(1), 'delayed');
  assert.equal(await two.card(1).getByLabel('Delay').inputValue(), '200');
  await photograph(one.page, 'lab-phone');
  await press(one.card(1), 'Cut off');
  await press(two.card(2), 'Cut off');
  for (const { card } of [one, two]) for (const [n, state] of [/^alone/, /^cut off/, /^cut off/].entries()) await see(card(n), state);
  // Together the two would be a majority.
  for (const n of [1, 2]) await see(two.answer(n, 'Ancestor query'), 'Refused');

  await node.control('partition', { nodes: [1, 2] });
  await see(one.card(1), `split off with ${one.addrs[2]}`);
  await node.control('heal', {});
  await node.control('ceiling', { rate: 0 });
  await see(one.page, 'The commit ceiling is lifted');
});
