// Calling the node that served the page, with a token if it demands one.
import { field, form, h, modal } from './dom.js';

// How long a node that hangs is waited for. A GET is soon asked afresh. A node ends any other call by itself, within a minute.
const longestWait = { GET: 10_000, POST: 65_000 };
const tokenWanted = 'This node needs a token.';
const tokenName = 'kindred-token';
const forget = document.getElementById('forget');
forget.hidden = !sessionStorage.getItem(tokenName);
forget.addEventListener('click', () => {
  sessionStorage.removeItem(tokenName);
  location.reload();
});

let asking;
let dismissed = false;

/** Resolves once a token is given, and rejects if the prompt is dismissed. Concurrent calls share one prompt. */
function askForToken(complaint) {
  asking ??= new Promise((resolve, reject) => {
    const input = h('input.mono', { type: 'password', required: '', autocomplete: 'off', pattern: '\\s*[!-~]+\\s*' });
    const prompt = new AbortController();
    const accept = () => {
      prompt.abort();
      sessionStorage.setItem(tokenName, input.value.trim());
      forget.hidden = false;
      asking = undefined;
      resolve();
      dialog.close();
    };
    const dialog = modal('', 'Token', form('.stack', accept,
      h('h1', {}, 'This node needs a token'),
      h('p.muted', {}, 'Make one with ', h('code', {}, 'kindred token create'), '. It is kept only until this tab closes.'),
      complaint && h('p.notice.bad', { role: 'alert' }, complaint),
      field('Token', input),
      h('button.primary', {}, 'Continue')));
    dialog.addEventListener('close', () => {
      dismissed = true;
      reject(Object.assign(new Error(`${tokenWanted} Reload the page, or save again, to give one.`), { status: 'UNAUTHENTICATED' }));
    }, { signal: prompt.signal });
  });
  return asking;
}

// JSON.stringify would drop the sign of a negative zero. The API takes a double as text too.
export const stringify = (value, indent) => JSON.stringify(value, (_, v) => (Object.is(v, -0) ? '-0' : v), indent);

const silence = `The node at ${location.host} does not answer.`;

/** Says why a call may be late. */
export const holdUp = () => (asking ? tokenWanted : silence);

const refusal = ({ message, status, details }) => Object.assign(new Error(message), { status, reason: details?.[0]?.reason });

/** Sends a request that ends when limit() aborts, and returns what take makes of a response that is no refusal. */
async function request(path, body, signal, limit, take) {
  for (;;) {
    const token = sessionStorage.getItem(tokenName);
    const headers = { 'Content-Type': 'application/json', ...(token && { Authorization: `Bearer ${token}` }) };
    const method = body ? 'POST' : 'GET';
    const limited = AbortSignal.any([limit(method), ...(signal ? [signal] : [])]);
    const failed = (words) => (cause) => {
      signal?.throwIfAborted();
      throw new Error(limited.aborted ? silence : words, { cause });
    };
    const response = await fetch(path, { method, body: body && stringify(body), headers, signal: limited, cache: 'no-store' }).catch(failed(silence));
    const foreign = `${location.host} answered ${response.status}, and not as a node does.`;
    if (response.ok) return take(response).catch(failed(foreign));
    const reply = await response.json().catch(failed(foreign));
    if (!reply?.error?.status) throw new Error(foreign);
    if (response.status !== 401) throw refusal(reply.error);
    if (token === sessionStorage.getItem(tokenName)) await askForToken(token && reply.error.message);
  }
}

/** GETs a path, or POSTs a body to it. A refusal is thrown as an Error that has the API's status. */
export const call = (path, body, signal) => request(path, body, signal, (method) => AbortSignal.timeout(longestWait[method]), (response) => response.json());

/** GETs JSON Lines that have no end, and yields all those that have come. It throws once they break off, or fall silent. */
export async function* lines(path, signal) {
  let connection, timer;
  const expect = () => {
    clearTimeout(timer);
    timer = setTimeout((own) => own.abort(), longestWait.GET, connection);
    return connection.signal;
  };
  const connect = () => {
    connection = new AbortController();
    return expect();
  };
  try {
    const reader = await request(path, undefined, signal, connect, async (response) => response.body.pipeThrough(new TextDecoderStream()).getReader());
    for (let rest = ''; ;) {
      expect();
      const { value } = await reader.read().catch(() => ({}));
      if (value === undefined) throw new Error(silence);
      const texts = (rest + value).split('\n');
      rest = texts.pop();
      const parsed = texts.map((text) => JSON.parse(text));
      yield parsed.filter((line) => !line.error);
      if (parsed.at(-1)?.error) throw refusal(parsed.at(-1).error);
    }
  } finally {
    clearTimeout(timer);
    connection?.abort();
  }
}

/** Calls the operator's API. */
export const operator = (name, body, signal) => call(`/kindred/v1/${name}`, body, signal);

/** Calls one of Datastore's RPCs, in a partition's database. */
export function rpc(partition, method, body, signal) {
  return call(`/v1/projects/${encodeURIComponent(partition.projectId)}:${method}`, { databaseId: partition.databaseId, ...body }, signal);
}

const refusals = ['ABORTED', 'INVALID_ARGUMENT', 'ALREADY_EXISTS', 'NOT_FOUND', 'FAILED_PRECONDITION', 'RESOURCE_EXHAUSTED', 'PERMISSION_DENIED', 'UNAUTHENTICATED'];

/** Reports whether a write that failed may have applied all the same. UNAVAILABLE may stand for a broken connection, so it is no refusal. */
export const unknownOutcome = (error) => !refusals.includes(error.status);

/** Makes one call of a write. It asks again for a token that was withheld. */
export function write(partition, method, body) {
  if (dismissed) [asking, dismissed] = [undefined, false];
  return rpc(partition, method, body);
}

/** Applies one mutation, and returns its result. */
export async function mutate(partition, mutation) {
  const reply = await write(partition, 'commit', { mode: 'NON_TRANSACTIONAL', mutations: [mutation] });
  return reply.mutationResults[0];
}

/** Returns those of some keys' entities that exist, with their versions. */
export async function lookup(partition, keys, readOptions, signal) {
  if (!keys.length) return [];
  const { found = [], deferred = [] } = await rpc(partition, 'lookup', { keys, readOptions }, signal);
  return [...found, ...await lookup(partition, deferred, readOptions, signal)];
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
