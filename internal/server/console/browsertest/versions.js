import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertWhole, gone, keys, open, phone, photograph, press, region, scripted, see, textsOf, valueOf } from './browser.js';
import { entity, shared } from './nodes.js';

const markup = '<img src=x onerror=alert(1)>';

/** Writes an entity with each set of properties in turn, and opens it. */
async function openAfter(t, project, versions, options) {
  for (const properties of versions) await shared.load(project, [entity(['Note', 'n'], properties)]);
  const page = await open(t, `${shared.home}#data?project=${project}`, options);
  await press(page, "Note, 'n'");
  return [page, region(page, 'Earlier versions')];
}

test('earlier versions are listed back to the creation, and one can be brought back', async (t) => {
  const later = Array.from({ length: 11 }, (_, n) => ({ text: `draft ${n}`, same: 'always' }));
  const [page, versions] = await openAfter(t, 'versions', [{ text: 'first', same: 'always', [markup]: markup }, ...later]);
  const cards = versions.getByRole('group');
  await press(versions, 'Show earlier versions');
  await cards.nth(9).waitFor();
  await gone(versions.getByText('Reading…'));
  assert.equal(await cards.count(), 10);
  await keys(page, 'Enter');
  await see(versions, 'It was created at');
  assert.deepEqual(await textsOf(cards.first().locator('pre')), ['draft 9', 'draft 10']);
  assert.deepEqual(await textsOf(cards.nth(10).locator('pre')), [markup, '', 'first', 'draft 0']);
  assert.equal(await page.locator('img[src=x]').count(), 0);

  await valueOf(page, 'text').fill('an edit');
  await press(cards.nth(10), 'Use these values');
  await press(page, 'Discard');
  await see(page, 'Save to bring them back');
  assert.equal((await shared.query('versions', 'SELECT *'))[0].properties.text.stringValue, 'draft 10');
  await keys(page, 'Enter');
  await see(page, 'Saved Note');
  assert.deepEqual((await shared.query('versions', 'SELECT *'))[0].properties, entity([], { text: 'first', same: 'always', [markup]: markup }).properties);
});

test('earlier versions fit a phone', scripted, async (t) => {
  const long = (end) => ({ ['name'.repeat(30)]: 'x'.repeat(300) + end });
  const [page, versions] = await openAfter(t, 'narrow-versions', [long('old'), long('new')], phone);
  await press(versions, 'Show earlier versions');
  await see(versions, 'It was created at');
  assert.deepEqual(await textsOf(versions.locator('mark')), ['old', 'new']);
  await assertWhole(versions.locator('pre, strong, p'));
  await photograph(page, 'versions');
});
