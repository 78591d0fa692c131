// The browser that BROWSER names, and pages that report whatever goes wrong on them.
import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { after } from 'node:test';

const { BROWSER: name, CHROMIUM, FIREFOX, SCREENSHOTS: screenshots } = process.env;

const launchers = {
  chromium: async () => (await import('playwright-core')).chromium.launch({
    executablePath: CHROMIUM,
    chromiumSandbox: process.getuid() !== 0,
    args: ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-first-run', '--disable-quic'],
  }),
  // An ordinary Firefox is driven through WebDriver BiDi. Later versions of Playwright use commands that Firefox 140 lacks.
  firefox: async () => (await import('playwright-for-firefox')).default._bidiFirefox.launch({ channel: 'moz-firefox', executablePath: FIREFOX }),
};

const browser = await launchers[name]();
after(() => browser.close());

/** Options of a test that runs its own script in a page, as measuring the layout does. */
export const scripted = { skip: name === 'firefox' && "in Firefox, the console's security policy refuses a test's scripts too" };

export const phone = { viewport: { width: 440, height: 800 } };

/** Opens a page. The test fails if the page throws, breaks its security policy, or calls another origin. */
export async function open(t, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 760 }, ...options });
  const page = await context.newPage();
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.stack));
  page.on('console', (message) => message.type() === 'error' && !message.text().startsWith('Failed to load resource') && problems.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && problems.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(url);
  return page;
}

/** Saves the page as Chromium shows it, in light and dark, if SCREENSHOTS names a directory. */
export async function photograph(page, subject) {
  for (const colorScheme of screenshots && name === 'chromium' ? ['dark', 'light'] : []) {
    mkdirSync(screenshots, { recursive: true });
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(screenshots, `${subject}-${colorScheme}.png`), fullPage: true });
  }
}

export const press = (scope, text) => scope.getByRole('button', { name: text, exact: true }).click();
export const follow = (scope, text) => scope.getByRole('link', { name: text, exact: true }).click();
export const see = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
export const gone = (locator) => locator.first().waitFor({ state: 'hidden' });
export const textsOf = async (locator) => Promise.all((await locator.all()).map((one) => one.textContent()));
export const region = (page, label) => page.getByRole('region', { name: label });
export const valueOf = (page, property) => page.getByRole('group', { name: property, exact: true }).getByLabel('Value');

export async function run(page, gql) {
  await page.getByLabel('GQL').fill(gql);
  await page.keyboard.press('Enter');
}

/** Presses the steps that name keys, and types the rest. */
export async function keys(page, ...steps) {
  for (const step of steps) await (/^(Tab|Enter|Escape|\w+\+\w+)$/.test(step) ? page.keyboard.press(step) : page.keyboard.type(step));
}

/** Fails if any of some elements holds more than it shows, or is cut by one that it is in, short of one that scrolls. */
export async function assertWhole(locator) {
  await locator.first().waitFor();
  const clipped = await locator.evaluateAll((elements) => elements.filter((element) => {
    if (element.matches('textarea')) return element.scrollHeight > element.clientHeight + 1;
    for (let box = element; box && !box.matches('.scroll'); box = box.parentElement) if (box.scrollWidth > box.clientWidth + 1 && box.clientWidth) return true;
    return false;
  }).map((element) => element.value || element.textContent));
  assert.deepEqual(clipped, []);
}
