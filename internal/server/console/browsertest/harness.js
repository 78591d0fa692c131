// Starts nodes on loopback, and a browser that reports whatever goes wrong on a page.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { chromium } from 'playwright-core';

const { KINDRED: binary, CHROMIUM: executablePath, SCREENSHOTS: screenshots } = process.env;
export const dir = mkdtempSync(join(tmpdir(), 'kindred-console-'));
const running = [];

const browser = await chromium.launch({
  executablePath,
  chromiumSandbox: process.getuid() !== 0,
  args: ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-first-run', '--disable-quic'],
});

after(async () => {
  await browser.close();
  await Promise.all(running.filter((node) => node.exitCode === null && node.kill()).map((node) => once(node, 'exit')));
  rmSync(dir, { recursive: true });
});

export const kindred = (args, input) => execFileSync(binary, args, { cwd: dir, input, encoding: 'utf8', stdio: 'pipe' });

/** Runs kindred dev or serve on free ports, and returns its address once it is ready. */
export async function start(args, readyArgs = []) {
  const node = spawn(binary, [...args, '--listen', '127.0.0.1:0'], { cwd: dir, stdio: ['ignore', 'pipe', 'pipe'] });
  running.push(node);
  let output = '';
  for (const stream of [node.stdout, node.stderr]) stream.on('data', (text) => { output += text; });
  const addr = await eventually(() => output.match(/(?:ready on |clients=)(127[\d.:]+)[, ]/)?.[1] ?? assert.fail(output));
  await eventually(() => kindred(['ready', '--addr', addr, ...readyArgs]));
  return addr;
}

export async function eventually(check) {
  for (const deadline = Date.now() + 30_000; ;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  }
}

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

/** Saves the page in light and dark, if SCREENSHOTS names a directory. */
export async function photograph(page, name) {
  for (const colorScheme of screenshots ? ['dark', 'light'] : []) {
    mkdirSync(screenshots, { recursive: true });
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(screenshots, `${name}-${colorScheme}.png`), fullPage: true });
  }
}
