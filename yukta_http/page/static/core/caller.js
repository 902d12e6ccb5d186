// Who is at the page. The server enforces all of this; the page only hides what would be refused.

import { call } from "./api.js";

const ROLES = ["ANYONE", "VIEWER", "OPERATOR", "ADMIN"];

export const caller = { role: "ANYONE", name: null, sessions: null, needsKey: false };
export const identify = (key) => call("GET", "whoami", { key });

const has = (role) => ROLES.indexOf(caller.role) >= ROLES.indexOf(role);

export const may = {
  read: () => has("VIEWER"),
  steer: () => has("OPERATOR"),
  administer: () => has("ADMIN"),
  seeServer: () => caller.sessions === null,
  edit: () => has("ADMIN") && caller.sessions === null,
};
