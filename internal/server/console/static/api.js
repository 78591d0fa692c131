// Calling the node that served the page, with a token if it demands one.
import { field, form, h, modal } from './dom.js';

const tokenName = 'kindred-token';
const forget = document.getElementById('forget');
forget.hidden = !sessionStorage.getItem(tokenName);
forget.addEventListener('click', () => {
  sessionStorage.removeItem(tokenName);
  location.reload();
});

let asking;

/** Resolves once a token is given, and rejects if the prompt is dismissed. Concurrent calls share one prompt. */
function askForToken(refusal) {
  asking ??= new Promise((resolve, reject) => {
    const input = h('input.mono', { type: 'password', required: '', autocomplete: 'off', pattern: '\\s*[!-~]+\\s*' });
    const accept = () => {
      sessionStorage.setItem(tokenName, input.value.trim());
      forget.hidden = false;
      asking = undefined;
      resolve();
      dialog.close();
    };
    const dialog = modal('', 'Token', form('.stack', accept,
      h('h1', {}, 'This node needs a token'),
      h('p.muted', {}, 'Make one with ', h('code', {}, 'kindred token create'), '. It is kept only until this tab closes.'),
      refusal && h('p.notice.bad', { role: 'alert' }, refusal),
      field('Token', input),
      h('button.primary', {}, 'Continue')));
    dialog.addEventListener('close', () => reject(new Error('This node needs a token. Reload the page to give one.')));
  });
  return asking;
}

// JSON.stringify would drop the sign of a negative zero. The API takes a double as text too.
export const stringify = (value, indent) => JSON.stringify(value, (_, v) => (Object.is(v, -0) ? '-0' : v), indent);

/** GETs a path, or POSTs a body to it. A refusal is thrown as an Error that has the API's status. */
export async function call(path, body, signal) {
  for (;;) {
    const token = sessionStorage.getItem(tokenName);
    const headers = { 'Content-Type': 'application/json', ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(path, { method: body ? 'POST' : 'GET', body: body && stringify(body), headers, signal }).catch((error) => {
      signal?.throwIfAborted();
      throw new Error(`The node at ${location.host} does not answer.`, { cause: error });
    });
    const reply = await response.json().catch((error) => {
      signal?.throwIfAborted();
      throw new Error(`${location.host} answered ${response.status}, and not as a node does.`, { cause: error });
    });
    if (response.ok) return reply;
    if (response.status !== 401) throw Object.assign(new Error(reply.error.message), { status: reply.error.status });
    if (token === sessionStorage.getItem(tokenName)) await askForToken(token && reply.error.message);
  }
}

/** Calls the operator's API. */
export const operator = (name, body, signal) => call(`/kindred/v1/${name}`, body, signal);

/** Calls one of Datastore's RPCs, in a partition's database. */
export function rpc(partition, method, body, signal) {
  return call(`/v1/projects/${encodeURIComponent(partition.projectId)}:${method}`, { databaseId: partition.databaseId, ...body }, signal);
}

/** Applies one mutation, and returns its result. */
export async function mutate(partition, mutation) {
  const reply = await rpc(partition, 'commit', { mode: 'NON_TRANSACTIONAL', mutations: [mutation] });
  return reply.mutationResults[0];
}

/** Runs a structured query, which has a limit, through as many batches as it takes. */
export async function runQuery(partitionId, query, options, signal) {
  const results = [];
  for (let rest = query; ;) {
    const { batch, explainMetrics } = await rpc(partitionId, 'runQuery', { partitionId, query: rest, ...options }, signal);
    results.push(...(batch.entityResults ?? []));
    if (batch.moreResults !== 'NOT_FINISHED') {
      return { results, explainMetrics, cursor: batch.endCursor, more: batch.moreResults === 'MORE_RESULTS_AFTER_LIMIT', strong: 'readTime' in batch };
    }
    rest = { ...rest, startCursor: batch.endCursor, limit: query.limit - results.length, offset: (rest.offset ?? 0) - (batch.skippedResults ?? 0) };
  }
}

/** Returns the keys that a query finds. */
export async function listKeys(partition, query, signal) {
  const { results, more } = await runQuery(partition, { ...query, projection: [{ property: { name: '__key__' } }] }, {}, signal);
  return { keys: results.map((result) => result.entity.key), more };
}
