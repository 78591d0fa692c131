import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { follow, gone, keys, open, photograph, press, see, valueOf } from './browser.js';
import { dir, kindred, start, startDev } from './nodes.js';

test('an empty cluster gets its first entity, and an edit, by keyboard alone', async (t) => {
  const node = await startDev(t);
  const page = await open(t, node.home);
  const tabTo = async (locator) => {
    for (let tabs = 0; !await locator.and(page.locator(':focus')).count(); tabs++) {
      assert.ok(tabs < 20, `Tab does not reach ${locator}`);
      await keys(page, 'Tab');
    }
  };
  await see(page, 'Type the name of a project');
  await photograph(page, 'empty');
  await tabTo(page.getByLabel('Project'));
  await keys(page, 'first', 'Tab');
  await see(page, 'This namespace is empty');
  await tabTo(page.getByRole('button', { name: 'New entity' }));
  await keys(page, 'Enter', "Book, 'it''s', Note", 'Tab', 'n', 'Tab', 'int', 'Tab', '9223372036854775808', 'Shift+Tab', 'Shift+Tab', 'Enter');
  await see(page, 'An integer is from');
  await keys(page, 'Control+a', '9223372036854775807', 'Shift+Tab', 'Shift+Tab', 'Enter');
  await see(page, "Created Book, 'it''s', Note, ");
  const stored = async () => (await node.query('first', 'SELECT * FROM Note')).map(({ properties }) => properties.n.integerValue);
  assert.deepEqual(await stored(), ['9223372036854775807']);

  await page.reload();
  await see(page, '1 result');
  await tabTo(page.locator('tbody button'));
  await keys(page, 'Enter');
  await page.locator('[aria-label=Value]:focus').waitFor();
  await keys(page, 'Control+a', '5', 'Escape');
  await see(page, 'Discard your changes?');
  await keys(page, 'Enter', '6', 'Shift+Tab', 'Shift+Tab', 'Enter');
  await see(page, 'Saved Book');
  assert.deepEqual(await stored(), ['56']);
  await page.locator('tbody button:focus').waitFor();
});

test('a secured node asks for a token, and holds the console to its role', async (t) => {
  kindred(['certs', '127.0.0.1']);
  const ca = ['--ca', 'certs/ca.crt'];
  const { addr } = await start(t, ['serve', '--data-dir', 'secured', '--certs-dir', 'certs/127.0.0.1', '--bootstrap-expect', '1', '--peer-listen', '127.0.0.1:0'], ca);
  const tokens = (...args) => kindred(['token', ...args, '--addr', addr, '--cluster-key', 'certs/cluster.key', ...ca]).trim();
  const token = (role) => tokens('create', role, '--role', role);
  const writer = token('writer');
  writeFileSync(join(dir, 'writer.token'), writer);
  const cli = (...args) => kindred([...args, '--project', 'p', '--addr', addr, '--token-file', 'writer.token', ...ca]);
  cli('put', 'Secret, 1', 'text=hidden');

  // The browser does not know the authority that was made just now.
  const page = await open(t, `https://${addr}/console`, { ignoreHTTPSErrors: true });
  const prompt = page.getByRole('dialog', { name: 'Token' });
  const give = async (text) => {
    await prompt.getByLabel('Token').fill(text);
    await keys(page, 'Enter');
  };
  await give('wrong');
  await see(page, 'has been revoked');
  await photograph(page, 'token');
  await give(token('reader'));
  await press(page, 'Secret, 1');
  await valueOf(page, 'text').fill('shown');
  await press(page, 'Save');
  await see(page.getByRole('alert'), 'has the role reader');

  // An edit outlives its token, and a prompt that is dismissed.
  tokens('revoke', 'reader');
  await prompt.waitFor();
  await keys(page, 'Escape');
  await gone(prompt);
  await press(page, 'Save');
  await give(writer);
  await see(page, 'Saved Secret, 1');
  assert.match(cli('get', 'Secret, 1'), /'shown'/);

  await follow(page, 'Changes');
  await page.locator('#projects option').waitFor({ state: 'attached' });
  await press(page, 'Follow');
  await see(page, 'Complete up to');
  cli('put', 'Secret, 2', 'text=followed');
  await see(page, 'text: "followed"');

  await follow(page, 'Cluster');
  await see(page, /^Healthy/);
  await follow(page, 'Consistency lab');
  await see(page, 'The lab needs a development cluster');
  await press(page, 'Forget token');
  await see(page, 'This node needs a token');
});
