// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { create, h, render } from "../core/dom.js";
import { button, callout, iconButton } from "./widgets.js";

/** `describe(close, redraw)` gives the content. The promise has what `close` was called with. */
export function openDialog(title, describe, kind) {
  const { promise, resolve } = Promise.withResolvers();
  const dialog = create(h("dialog", { class: kind, "aria-label": title }));
  const close = (outcome) => {
    resolve(outcome);
    dialog.close();
    dialog.remove();
  };
  dialog.onclose = () => close();
  const redraw = () =>
    render(
      dialog,
      h("h2", title),
      describe(close, redraw),
      iconButton("Close", "close", () => close()),
    );
  redraw();
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

/** `submit` gets the named fields. If it fails, the form stays open with its message. */
export function openForm({ title, fields, verb, kind = "primary", size, submit = () => {} }) {
  let failure = null;
  let isBusy = false;
  return openDialog(
    title,
    (close, redraw) => {
      const onsubmit = async (event) => {
        event.preventDefault();
        if (isBusy) return;
        isBusy = true;
        try {
          close((await submit(Object.fromEntries(new FormData(event.target)))) ?? true);
        } catch (error) {
          failure = error.message;
          redraw();
        }
        isBusy = false;
      };
      const onkeydown = (event) => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
          event.currentTarget.requestSubmit();
      };
      return h(
        "form.stack",
        { onsubmit, onkeydown, onchange: redraw },
        fields(),
        failure && h("div", { role: "alert" }, callout("bad", "alert", failure)),
        h(
          ".actions.end",
          button("Cancel", () => close()),
          h("button.button", { class: kind }, verb),
        ),
      );
    },
    size,
  );
}

export const confirm = (title, text, verb, submit, kind = "danger") =>
  openForm({ title, verb, kind, submit, fields: () => h("p", text) });
