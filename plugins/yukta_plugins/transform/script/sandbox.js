// Runs in each fresh context. It gives a function that starts a script, which in turn gives a
// function that writes the reply once the script's promises have run.
(() => {
  const { parse, stringify, rawJSON } = JSON;
  const evaluate = eval; // under another name, it runs in the global scope
  const MAX_LINES = 100;
  const lines = [];
  let dropped = 0;

  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };

  const exactly = (key, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
      ? BigInt(source)
      : value;

  function shown(value) {
    try {
      const isData = typeof value === "object" && !(value instanceof Error);
      return (isData ? stringify(value) : String(value)).toWellFormed();
    } catch {
      return "(a value that cannot be shown)";
    }
  }

  const writer = (isWarning) => (...values) => {
    if (lines.length < MAX_LINES) lines.push([isWarning, values.map(shown).join(" ")]);
    else dropped++;
  };
  const log = writer(false), warn = writer(true);
  globalThis.console = { log, info: log, debug: log, warn, error: warn };

  function refuse(key, what) {
    const where = key === "" ? "the result" : `'${key}' in the result`;
    throw `${where} is ${what}, which has no JSON form`;
  }

  // JSON.stringify alone would write null or {} for what it cannot express.
  function faithfully(key, value) {
    switch (typeof value) {
      case "string":
      case "boolean":
        return value;
      case "undefined":
        return null;
      case "number":
        if (!Number.isFinite(value)) refuse(key, value);
        // Written out, a large float would pass for an exact integer.
        return Math.abs(value) > Number.MAX_SAFE_INTEGER ? rawJSON(value.toExponential()) : value;
      case "object":
        break;
      default:
        refuse(key, `a ${typeof value}`);
    }
    if (value === null) return this[key] instanceof Date ? refuse(key, "an invalid Date") : null;
    if (Array.isArray(value)) return value;
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (kind === "Object") return value;
    if (kind === "Set" || (ArrayBuffer.isView(value) && kind !== "DataView")) return [...value];
    if (kind !== "Map") refuse(key, `of the type ${kind}`);
    for (const name of value.keys()) {
      if (typeof name !== "string") refuse(key, "a Map with a key that is not text");
    }
    return Object.fromEntries(value);
  }

  function failure(error) {
    if (error === null) return '"threw_null":true';
    if (error instanceof InternalError && error.message === "out of memory") {
      return '"out_of_memory":true';
    }
    const stack = error instanceof Error ? shown(error.stack) : "";
    return `"error":${stringify(shown(error))},"stack":${stringify(stack)}`;
  }

  return (request) => {
    const { source, message } = parse(request, /\d{16}/.test(request) ? exactly : undefined);
    Object.assign(globalThis, { message, payload: message.payload, metadata: message.metadata });
    let outcome = () => failure("the script gave a promise that never settles");
    const succeed = (value) => (outcome = () => `"value":${stringify(value, faithfully)}`);
    const fail = (error) => (outcome = () => failure(error));
    try {
      const value = evaluate(source);
      if (value instanceof Promise) value.then(succeed, fail);
      else succeed(value);
    } catch (error) {
      fail(error);
    }
    return () => {
      let members;
      try {
        members = outcome();
      } catch (error) {
        members = failure(error);
      }
      if (dropped) lines.push([true, `${dropped} more lines of the script were dropped`]);
      return `{${members},"lines":${stringify(lines)}}`;
    };
  };
})();
