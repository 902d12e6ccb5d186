// Calling the REST API with the key. The key travels in a header, and never in an address.

import { parse } from "./json.js";

export const ROOT = new URL("../../../", import.meta.url);
const KEY_NAME = `yukta key for ${ROOT.pathname}`;
const PATIENCE_MS = 70_000; // the server gives up on a change after 60 s

/** Its message is for people. The status is 0 if the server was not reached. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const storedKey = () => sessionStorage.getItem(KEY_NAME) ?? localStorage.getItem(KEY_NAME);

export function storeKey(key, remember = false) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY_NAME);
  if (key) (remember ? localStorage : sessionStorage).setItem(KEY_NAME, key);
}

/** A template tag that encodes what is put into a path. */
export function path(texts, ...parts) {
  // A browser resolves these even when they are encoded, which would lead to another route.
  const dots = parts.find((part) => part === "." || part === "..");
  if (dots) throw new ApiError(400, `The id "${dots}" cannot be a part of an address`);
  return String.raw(texts, ...parts.map(encodeURIComponent));
}

export const queryOf = (values) => {
  const text = String(
    new URLSearchParams(Object.entries(values).filter(([, value]) => value != null)),
  );
  return text && `?${text}`;
};

export const unreachable = () => new ApiError(0, "The server cannot be reached");

/** The response, if it is a success. `body` is JSON text. */
export async function send(
  method,
  address,
  { query = {}, body, headers = {}, signal, key = storedKey() } = {},
) {
  const own = {};
  // A header holds bytes, and the server compares those of the key's UTF-8.
  if (key) own["X-API-Key"] = String.fromCharCode(...new TextEncoder().encode(key));
  if (body !== undefined) own["Content-Type"] = "application/json";
  const options = {
    method,
    body,
    headers: { ...own, ...headers },
    cache: "no-store",
    redirect: "error",
  };
  options.signal = signal ?? AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(new URL(address + queryOf(query), ROOT), options).catch(() => {
    throw unreachable();
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("keyrefused"));
  const { message } = await response.json().catch(() => ({}));
  throw new ApiError(
    response.status,
    message ?? `The server answered with the status ${response.status}`,
  );
}

async function dataOf(response) {
  try {
    return response.status === 204 ? null : parse(await response.text()).data;
  } catch {
    throw new ApiError(0, "The server's reply could not be read");
  }
}

export const call = async (method, address, options) =>
  dataOf(await send(method, address, options));
export const get = (address, query) => call("GET", address, { query });
export const post = (address, query, body) => call("POST", address, { query, body });
export const remove = (address, query) => call("DELETE", address, { query });

/** For one of many calls, whose refusal must not take the others' answers off the screen. */
export const orRefusal = (error) =>
  [400, 404].includes(error.status) ? error : Promise.reject(error);

export async function getPage(address, query) {
  const response = await send("GET", address, { query });
  return { items: await dataOf(response), next: response.headers.get("X-Next-Cursor") };
}

export async function getAll(address, query) {
  const all = [];
  let cursor;
  do {
    const { items, next } = await getPage(address, { ...query, limit: 1000, cursor });
    all.push(...items);
    cursor = next;
  } while (cursor);
  return all;
}
