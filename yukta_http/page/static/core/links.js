// The page's own addresses. They follow a `#`, so the server needs no route for them.

import { queryOf } from "./api.js";

const link = (parts, query = {}) => `#/${parts.map(encodeURIComponent).join("/")}${queryOf(query)}`;

export const links = {
  home: "#/",
  session: (session) => link(["sessions", session]),
  workflow: (session, workflow, ...tab) =>
    link(["sessions", session, "workflows", workflow, ...tab]),
  newWorkflow: (session, workflow) => link(["new"], { session, workflow }),
  runs: (query) => link(["runs"], query),
  run: (id) => link(["runs", id]),
  plugin: (type) => link(["plugins", type]),
};

export function go(address) {
  location.hash = address;
}

export function here() {
  const [path, query] = location.hash.slice(2).split("?");
  return {
    parts: path.split("/").filter(Boolean),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Keeps a screen's filters in its address, without leaving the screen. */
export function rememberQuery(query) {
  const given = Object.fromEntries(Object.entries(query).filter(([, value]) => value));
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + queryOf(given));
}
