// Keys as people read and type them, in GQL's notation. IDs stay text, since they have 64 bits.

const escapes = { '\\': '\\\\', '\0': '\\0', '\b': '\\b', '\n': '\\n', '\r': '\\r', '\t': '\\t', '\x1a': '\\Z' };
const unescapes = Object.fromEntries(Object.entries(escapes).map(([plain, escaped]) => [escaped, plain]));
const scopes = { PROJECT: 'projectId', DATABASE: 'databaseId', NAMESPACE: 'namespaceId' };

export const quote = (text, mark = "'") => mark + [...text].map((c) => (c === mark ? c + c : escapes[c] ?? c)).join('') + mark;

function unquote(quoted) {
  const mark = quoted[0];
  return quoted.slice(1, -1).replace(/\\.|''|""|``/gs, (pair) => (pair[0] === '\\' ? unescapes[pair] ?? pair[1] : pair[0] === mark ? mark : pair));
}

const kindText = (kind) => (/^[A-Za-z_]\w*$/.test(kind) ? kind : quote(kind, '`'));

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

const quoted = String.raw`'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|\x60(?:[^\x60\\]|\\.|\x60\x60)*\x60`;
const part = String.raw`\s*(?:(PROJECT|DATABASE|NAMESPACE)\((${quoted})\)|(${quoted})|([^\s,'"\x60()]+))\s*(?:,|$)`;

/** Reads what keyText wrote, with or without KEY( ) round it. */
export function parseKey(text, usual) {
  const inner = text.trim().replace(/^KEY\((.*)\)$/is, '$1');
  const key = { partitionId: { ...usual }, path: [] };
  const malformed = new Error("A key is kinds, each followed by an ID or a name in quotes: Book, 'default', Greeting, 7");
  let read = 0;
  let open;
  for (const [whole, scope, scoped, string, word] of inner.matchAll(new RegExp(part, 'gsy'))) {
    read += whole.length;
    if (scope) key.partitionId[scopes[scope]] = unquote(scoped);
    else if (!open) key.path.push(open = { kind: word ?? unquote(string) });
    else if (word && !/^-?\d+$/.test(word)) throw malformed;
    else {
      Object.assign(open, word ? { id: word } : { name: unquote(string) });
      open = undefined;
    }
  }
  if (read < inner.length || key.path.length === 0) throw malformed;
  return key;
}
