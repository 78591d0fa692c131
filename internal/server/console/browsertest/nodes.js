// Nodes on loopback, and ways to fill and to upset them.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
// The browser starts first: if it cannot, no hook runs, and a node would be left behind.
import './browser.js';

export const dir = mkdtempSync(join(tmpdir(), 'kindred-console-'));
export const kindred = (args, input) => execFileSync(process.env.KINDRED, args, { cwd: dir, input, encoding: 'utf8', stdio: 'pipe' });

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

/** Runs kindred dev or serve on free ports until scope ends, and returns once it is ready. */
export async function start(scope, args, readyArgs = []) {
  const child = spawn(process.env.KINDRED, [...args, '--listen', '127.0.0.1:0'], { cwd: dir, stdio: ['ignore', 'pipe', 'pipe'] });
  const exited = once(child, 'exit');
  const kill = () => child.kill('SIGKILL') && exited;
  scope.after(kill);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => { output += text; });
  const addr = await eventually(() => output.match(/(?:ready on |clients=)(127[\d.:]+)[, ]/)?.[1] ?? assert.fail(output));
  await eventually(() => kindred(['ready', '--addr', addr, ...readyArgs]));

  async function call(path, body) {
    const response = await fetch(`http://${addr}${path}`, body && { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
    const reply = await response.json();
    assert.ok(response.ok, JSON.stringify(reply));
    return reply;
  }
  const control = (name, body) => call(`/kindred/v1/test/${name}`, body);
  return {
    addr, home: `http://${addr}/console`, call, control, kill,
    hang: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    /** Stores entities, and waits until every replica has them. */
    async load(project, entities, databaseId) {
      await call(`/v1/projects/${project}:commit`, { databaseId, mode: 'NON_TRANSACTIONAL', mutations: entities.map((upsert) => ({ upsert })) });
      await control('catch-up', { project });
    },
    /** Returns the entities that a query finds, once every replica has every commit. */
    async query(project, queryString, partitionId = {}) {
      await control('catch-up', { project });
      const { batch } = await call(`/v1/projects/${project}:runQuery`, { databaseId: partitionId.databaseId, partitionId, gqlQuery: { queryString, allowLiterals: true } });
      return (batch.entityResults ?? []).map(({ entity }) => entity);
    },
  };
}

export const startDev = (scope, ...flags) => start(scope, ['dev', '--in-memory', ...flags]);

/** A cluster for the tests that harm none. Each has a project of its own. */
export const shared = await startDev({ after }, '--group-commit-rate', '0');
after(() => rmSync(dir, { recursive: true }));

/** Makes an entity from a path such as ['Book', 'a', 'Page', 1]. A property that is a string stands for its value. */
export function entity(path, properties = {}) {
  const element = (kind, id) => (typeof id === 'number' ? { kind, id: String(id) } : { kind, name: id });
  return {
    key: { path: path.flatMap((kind, i) => (i % 2 ? [] : [element(kind, path[i + 1])])) },
    properties: Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, typeof value === 'string' ? { stringValue: value } : value])),
  };
}

/** Stands between a browser and a node, to upset commits. */
export async function relay(t, node) {
  const faults = [];
  const server = createServer(async (request, response) => {
    const fault = (request.url.endsWith(':commit') && faults.shift()) || {};
    await fault.held;
    request.pipe(forward(`http://${node.addr}${request.url}`, { method: request.method, headers: request.headers }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers);
      if (fault.cut) response.write('{', () => response.destroy());
      else reply.pipe(response);
    }).on('error', () => response.destroy()));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return {
    home: `http://127.0.0.1:${server.address().port}/console`,
    /** The next commit is applied, and its reply breaks off. */
    loseReply: () => faults.push({ cut: true }),
    /** The next commit waits until the function that is returned is called. */
    hold() {
      let release;
      faults.push({ held: new Promise((resolve) => { release = resolve; }) });
      return release;
    },
  };
}
