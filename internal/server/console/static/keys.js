// Keys as people read and type them, in GQL's notation. IDs stay text, since they have 64 bits.

const escapes = { '\\': '\\\\', '\0': '\\0', '\b': '\\b', '\n': '\\n', '\r': '\\r', '\t': '\\t', '\x1a': '\\Z' };
const unescapes = Object.fromEntries(Object.entries(escapes).map(([plain, escaped]) => [escaped, plain]));
const scopes = { PROJECT: 'projectId', DATABASE: 'databaseId', NAMESPACE: 'namespaceId' };

export const quote = (text, mark = "'") => mark + [...text].map((c) => (c === mark ? c + c : escapes[c] ?? c)).join('') + mark;

function unquote(quoted) {
  const mark = quoted[0];
  return quoted.slice(1, -1).replace(/\\.|''|""|``/gs, (pair) => (pair[0] === '\\' ? unescapes[pair] ?? pair[1] : pair[0] === mark ? mark : pair));
}

const bareKind = /^[\p{L}_$][\p{L}\p{N}_$]*$/u;
const kindText = (kind) => (bareKind.test(kind) ? kind : quote(kind, '`'));

/** Writes one element of a path. An incomplete one is its kind alone. */
export function elementText({ kind, id, name }, writeKind = kindText) {
  return [writeKind(kind), id ?? (name && quote(name))].filter(Boolean).join(', ');
}

/** Writes a key, naming only those parts of its partition that differ from the usual one. */
export function keyText(key, usual, writeKind) {
  const own = key.partitionId ?? {};
  const differing = Object.entries(scopes).filter(([, part]) => (own[part] ?? '') !== (usual[part] ?? ''));
  return [...differing.map(([scope, part]) => `${scope}(${quote(own[part] ?? '')})`), ...(key.path ?? []).map((e) => elementText(e, writeKind))].join(', ');
}

/** Writes a key for the node to read, with nothing left to assume. */
export const keyLiteral = (key) => `KEY(${keyText(key, {}, (kind) => quote(kind, '`'))})`;

/** Reports whether a kind is one that the node makes up, such as __kind__, and does not store. */
export const isReserved = (kind) => /^__.*__$/s.test(kind) && !kind.startsWith('__bytes');

export function partitionText({ projectId, databaseId, namespaceId }) {
  const named = (what, name) => (name ? `${what} ${name}` : `the default ${what}`);
  return `project ${projectId}, ${named('database', databaseId)} and ${named('namespace', namespaceId)}`;
}

const quoted = String.raw`'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|\x60(?:[^\x60\\]|\\.|\x60\x60)*\x60`;
const part = String.raw`\s*(?:(PROJECT|DATABASE|NAMESPACE)\((${quoted})\)|(${quoted})|([^\s,'"\x60()]+))\s*(?:,|$)`;

const form = "A key is kinds, each followed by an ID or a name in quotes: Book, 'default', Greeting, 7";

function readKind(word, string) {
  if (word && !bareKind.test(word)) throw new Error(`${word} is not a kind, unless it is put in backquotes. ${form}`);
  return word ?? unquote(string);
}

function readIdentifier(word, string) {
  if (string && string.length > 2 && string[0] !== '`') return { name: unquote(string) };
  const id = /^-?\d+$/.test(word) && BigInt(word);
  if (!id || BigInt.asIntN(64, id) !== id) throw new Error(`${word ?? string} is neither an ID nor a name. ${form}`);
  return { id: String(id) };
}

/** Reads what keyText wrote, with or without KEY( ) round it. */
export function parseKey(text, usual) {
  const inner = text.trim().replace(/^KEY\((.*)\)$/is, '$1').trim();
  const key = { partitionId: { ...usual }, path: [] };
  const parts = [...inner.matchAll(new RegExp(part, 'gsy'))];
  let open;
  for (const [, scope, scoped, string, word] of parts) {
    if (scope) key.partitionId[scopes[scope]] = unquote(scoped);
    else if (open) {
      Object.assign(open, readIdentifier(word, string));
      open = undefined;
    } else {
      open = { kind: readKind(word, string) };
      key.path.push(open);
    }
  }
  const unread = parts.map(([whole]) => whole).join('') !== inner;
  // A last kind in a name's quotes is more likely a name that has lost its kind.
  if (unread || key.path.length === 0 || inner.endsWith(',') || (open && /['"]$/.test(inner))) throw new Error(form);
  return key;
}
