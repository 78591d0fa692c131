import assert from 'node:assert/strict';
import { test } from 'node:test';
import { follow, gone, open, photograph, press, region, see, textsOf } from './browser.js';
import { entity, eventually, startDev } from './nodes.js';

test('changes appear as they are committed, and a gap is marked', async (t) => {
  const node = await startDev(t, '--group-commit-rate', '0');
  await node.load('shop', [entity(['Order', 1], { state: 'new', note: 'same' })]);
  const page = await open(t, node.home);
  await follow(page, 'Changes');
  await eventually(async () => assert.equal(await page.getByLabel('Project').inputValue(), 'shop'));
  await press(page, 'Follow');
  await see(page, 'Complete up to');
  const rows = async () => (await textsOf(region(page, 'Changes').locator('tbody tr'))).map((text) => text.replace(/^[\d:.]+/, 'TIME '));
  const expectRows = (...want) => eventually(async () => assert.deepEqual((await rows()).slice(0, want.length), want));

  const mutations = [{ upsert: entity(['Order', 1], { state: '<b>paid</b>', note: 'same' }) }, { upsert: entity(['Receipt', 'a'], { n: { integerValue: '5' } }) }];
  await node.call('/v1/projects/shop:commit', { mode: 'TRANSACTIONAL', singleUseTransaction: {}, mutations });
  await expectRows("TIME CreatedReceipt, 'a'n: 5", 'UpdatedOrder, 1state: "new" → "<b>paid</b>"');
  await photograph(page, 'changes');

  node.hang();
  await see(page, 'Out of date');
  node.resume();
  await gone(page.getByText('Out of date'));
  await press(page, 'Pause');
  await node.call('/v1/projects/shop:commit', { mode: 'NON_TRANSACTIONAL', mutations: [{ delete: entity(['Receipt', 'a']).key }] });
  await press(page, 'Resume');
  await expectRows("TIME DeletedReceipt, 'a'n: 5");
  assert.equal((await rows()).length, 3);

  await fetch(`http://${node.addr}/reset`, { method: 'POST' });
  await see(page, 'The data was replaced');
});
