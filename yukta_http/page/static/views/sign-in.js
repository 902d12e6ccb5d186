// Asking for an API key.

import { storedKey, storeKey } from "../core/api.js";
import { identify } from "../core/caller.js";
import { h } from "../core/dom.js";
import { openForm } from "../parts/dialogs.js";
import { callout, checkbox, guarded, labelled } from "../parts/widgets.js";
import { LOGO } from "./top-bar.js";

let isAsking = false;

const fields = () => [
  labelled(
    "API key",
    h("input", {
      type: "password",
      name: "key",
      required: true,
      "data-first-focus": true,
      autocomplete: "current-password",
    }),
  ),
  checkbox("Remember it in this browser", { name: "remember" }),
];

async function adopt({ key, remember }) {
  const { role } = await identify(key.trim());
  if (role === "ANYONE") throw new Error("The server does not know this key");
  storeKey(key.trim(), Boolean(remember));
}

export function showSignIn(screen, signedIn) {
  let failure = storedKey() && "The server no longer accepts the key that you gave";
  storeKey(null);
  const onsubmit = guarded(({ target }) =>
    adopt(Object.fromEntries(new FormData(target))).then(
      signedIn,
      screen.changing((error) => (failure = error.message)),
    ),
  );
  screen.show("Sign in", () =>
    h(
      ".sign-in",
      h(
        "form.card.stack",
        { onsubmit },
        h("img", { src: LOGO, alt: "" }),
        h(
          "div",
          h("h1", "Sign in to Yukta"),
          h("p.muted", "This server needs an API key. Whoever runs it can give you one."),
        ),
        fields(),
        failure && h("div", { role: "alert" }, callout("bad", "alert", failure)),
        h("button.button.primary", "Sign in"),
      ),
    ),
  );
}

export async function askForKeyAgain() {
  if (isAsking) return;
  isAsking = true;
  const why = h("p", "The server no longer accepts your key. Your changes are still here.");
  await openForm({
    title: "Sign in again",
    verb: "Sign in",
    fields: () => [why, fields()],
    submit: adopt,
  });
  isAsking = false;
}
