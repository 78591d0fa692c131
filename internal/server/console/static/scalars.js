// Reading what is typed for a simple value. Each reader returns the form that the node would send back,
// or throws an error that names the form it takes. None guesses.

const grouped = /^[+-]?[1-9]\d{0,2}(,\d{3})+$/;

export function readInteger(text) {
  const digits = grouped.test(text) ? text.replaceAll(',', '') : text;
  if (!/^[+-]?\d+$/.test(digits)) throw new Error('An integer is a whole number, such as 42 or -1000.');
  const n = BigInt(digits);
  if (BigInt.asIntN(64, n) !== n) throw new Error('An integer is from -9223372036854775808 to 9223372036854775807.');
  return String(n);
}

export function readDouble(text) {
  if (/^(NaN|-?Infinity)$/.test(text)) return text;
  // A lone comma, as in 1,000, is a decimal point in half the world.
  const [whole, fraction] = text.split('.');
  const plain = grouped.test(whole) && (fraction || whole.split(',').length > 2) ? whole.replaceAll(',', '') + text.slice(whole.length) : text;
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(plain)) throw new Error('A double has a point and no comma, such as 1000.5, 1e-3, NaN or Infinity.');
  const n = Number(plain);
  if (!Number.isFinite(n) || (n === 0 && /^[^e]*[1-9]/i.test(plain))) throw new Error('A double that is not 0 has a size from 5e-324 to 1.79e308.');
  return n;
}

export function readBoolean(text) {
  if (!/^(true|false)$/i.test(text)) throw new Error('A boolean is true or false.');
  return text.toLowerCase() === 'true';
}

/** Writes a BigInt of microseconds since 1970. */
export function timestampText(micros) {
  const fraction = (micros % 1_000_000n + 1_000_000n) % 1_000_000n;
  const seconds = new Date(Number((micros - fraction) / 1000n)).toISOString().slice(0, -5);
  return `${seconds}${`.${String(fraction).padStart(6, '0')}`.replace(/(\.000)?000$/, '')}Z`;
}

/** A date alone is its midnight in UTC. A time of day must give its zone. */
export function readTimestamp(text) {
  const [, date, minute = '00:00', second = ':00', fraction = '', zone = 'Z'] =
    text.toUpperCase().match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:\.(\d{1,6})0*)?)? ?(Z|UTC|[+-]\d\d:\d\d))?$/) ?? [];
  const instant = new Date(`${date}T${minute}${second}${zone.replace('UTC', 'Z')}`);
  // Date would take 30 February for a day in March.
  const real = new Date(`${date}T00:00Z`).toJSON()?.startsWith(date) && instant.getUTCFullYear() >= 1 && instant.getUTCFullYear() <= 9999;
  if (!real) throw new Error('A timestamp is a date, such as 2024-05-31, or a time with its zone, such as 2024-05-31T12:00:00Z. It keeps six decimals.');
  return timestampText(BigInt(instant.getTime()) * 1000n + BigInt(fraction.padEnd(6, '0')));
}

export function readBlob(text) {
  try {
    return btoa(atob(text.replaceAll('-', '+').replaceAll('_', '/')));
  } catch {
    throw new Error('A blob is written in Base64, such as aGk=.');
  }
}

export function readPoint(text) {
  const [latitude, longitude, ...rest] = text.split(',').map((part) => (/^[\d\s.e+-]*\d[\s.]*$/i.test(part) ? Number(part) : NaN));
  if (Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180 && !rest.length) return { latitude, longitude };
  throw new Error('A point is a latitude within ±90, a comma and a longitude within ±180, such as 51.5, -0.12.');
}
