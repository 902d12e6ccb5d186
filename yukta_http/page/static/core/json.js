// JSON that is written back as it was read. JavaScript would round a 64-bit id, turn 1.0 into 1,
// and sort keys such as "404" to the front, and each of those can change what a workflow does.

const MARK = "\uf8ff#";
const NUMERIC_KEY = /([{,]\s*")(\d+"\s*:)/g;
// Most texts have only short whole numbers, and are read several times faster without a reviver.
const MAY_BE_INEXACT = /(^|[\s[,]|":|\s:)(-0|-?\d{16}|-?\d+[.eE])/;

export function parse(text) {
  const marked = text.replace(NUMERIC_KEY, `$1${MARK}$2`);
  if (marked === text) return JSON.parse(text, MAY_BE_INEXACT.test(text) ? keepNumber : undefined);
  JSON.parse(text); // so that an error names a position in the text as it was given
  return JSON.parse(marked, (key, value, context) => {
    if (!isObject(value)) return keepNumber(key, value, context);
    const unmarked = (name) => (name.startsWith(MARK) ? name.slice(MARK.length) : name);
    return objectOf(Object.entries(value).map(([name, item]) => [unmarked(name), item]));
  });
}

function keepNumber(_, value, { source }) {
  return typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value;
}

/** An object whose keys stay in the order of `entries`. Never spread or change it. */
export function objectOf(entries) {
  const object = Object.fromEntries(entries);
  const keys = [...new Set(entries.map(([key]) => key))];
  return keys.some((key) => /^\d+$/.test(key))
    ? new Proxy(object, { ownKeys: () => keys })
    : object;
}

/** A copy with `value` at `path`. Undefined removes the key, and any object that it leaves empty. */
export function withValue(object, [key, ...deeper], value) {
  const entries = Object.entries(isObject(object) ? object : {});
  let item = deeper.length ? withValue(object?.[key], deeper, value) : value;
  if (deeper.length && !Object.keys(item).length) item = undefined;
  const kept = objectOf([...entries, [key, item]]);
  return objectOf(Object.entries(kept).filter(([, each]) => each !== undefined));
}

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
export const isNumber = (value) => typeof value === "number" || JSON.isRawJSON(value);
export const compact = (value) => JSON.stringify(value);
export const pretty = (value) => JSON.stringify(value, null, 2);

/** `{value}`, or `{error, line}` if the text is not JSON. */
export function tryParse(text) {
  try {
    return { value: parse(text) };
  } catch ({ message }) {
    const line = Number(/line (\d+)/.exec(message)?.[1]) || undefined;
    return { error: message.replace(/ (in JSON )?at position \d+/, ""), line };
  }
}
