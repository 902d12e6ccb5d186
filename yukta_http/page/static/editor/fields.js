// A control for each kind of field in a `configSchema`.
// A value that its kind's control cannot hold is edited as JSON, so no form ever flattens one.

import { h } from "../core/dom.js";
import { compact, isNumber, isObject, objectOf, pretty, tryParse } from "../core/json.js";
import { badge } from "../parts/status.js";
import { button, iconButton, prose, select } from "../parts/widgets.js";

// A browser's fields drop carriage returns, and those of one line drop line feeds too.
const isText = (value) => typeof value === "string" && !value.includes("\r");
const isOneLine = (value) => isText(value) && !value.includes("\n");
const shownDefault = ({ defaultValue }) =>
  defaultValue == null ? "" : isText(defaultValue) ? defaultValue : compact(defaultValue);

/** Tells of text that cannot go into the draft. Saving is refused while there is any. */
export function refuse(control, message = "") {
  control.setCustomValidity(message);
  control.closest(".field").dataset.refusal = message;
  return Boolean(message);
}

function text(field, value, set, props) {
  const oninput = ({ target }) => set(target.value || undefined);
  const placeholder = field.type === "SECRET" ? "decrypted:name" : shownDefault(field);
  return h("textarea.growing", {
    ...props,
    class: field.type !== "STRING" && "mono",
    rows: 1,
    spellcheck: "false",
    placeholder,
    value: value ?? "",
    oninput,
  });
}

function numeric(field, value, set, props) {
  // Any other text is kept too: it may be a placeholder, and if not, the server says so.
  const oninput = ({ target }) => {
    const typed = tryParse(target.value).value;
    set(isNumber(typed) ? typed : target.value || undefined);
  };
  return h("input.mono", {
    ...props,
    placeholder: shownDefault(field),
    value: isNumber(value) ? compact(value) : (value ?? ""),
    oninput,
  });
}

function choice(field, value, set, props) {
  const options = [
    ...new Set([
      ...(field.type === "BOOLEAN" ? [true, false] : field.options),
      ...(value === undefined ? [] : [value]),
    ]),
  ];
  const unset = field.required
    ? "Choose…"
    : shownDefault(field)
      ? `Default (${shownDefault(field)})`
      : "Default";
  const onchange = ({ target }) => set(options[target.selectedIndex - 1]);
  return select({ ...props, value: String(value ?? ""), onchange }, [
    ["", unset],
    ...options.map(String),
  ]);
}

function rows(field, value, set, props) {
  const isMap = field.type === "MAP";
  const entries = Object.entries(value ?? {});
  const store = (changed) =>
    set(changed.length ? (isMap ? objectOf(changed) : changed.map(([, item]) => item)) : undefined);
  const row = ([key, item], place) => {
    const rename = ({ target }) => {
      const isTaken = entries.some(([other], at) => at !== place && other === target.value);
      if (!refuse(target, isTaken ? "Another row has this key" : ""))
        store(entries.with(place, [target.value, item]));
    };
    const name = `${field.name} ${place + 1}`;
    return h(
      ".entry",
      { key: `${place} of ${entries.length}` },
      isMap &&
        h("input.mono", {
          "aria-label": `Key of ${name}`,
          placeholder: "key",
          value: key,
          oninput: rename,
        }),
      h("textarea.growing.mono", {
        rows: 1,
        spellcheck: "false",
        "aria-label": `Value of ${name}`,
        placeholder: "value",
        value: item,
        oninput: ({ target }) => store(entries.with(place, [key, target.value])),
      }),
      iconButton(`Remove ${name}`, "close", ({ currentTarget }) => {
        refuse(currentTarget);
        store(entries.toSpliced(place, 1));
      }),
    );
  };
  const add = ({ currentTarget: { parentNode } }) => {
    store([...entries, ["", entries.find(([key]) => key === "")?.[1] ?? ""]]);
    parentNode.querySelector(".entry:last-of-type :is(input, textarea)").focus();
  };
  return h(
    ".entries",
    { role: "group", "aria-label": field.name, id: props.id },
    entries.map(row),
    button("Add", add, { symbol: "plus", kind: "small", "aria-label": `Add to ${field.name}` }),
  );
}

function json(field, value, set, props) {
  const oninput = ({ target }) => {
    const typed = target.value.trim() ? tryParse(target.value) : {};
    if (!refuse(target, typed.error)) set(typed.value);
  };
  return h("textarea.growing.mono", {
    ...props,
    key: "json",
    rows: 2,
    spellcheck: "false",
    placeholder: "JSON",
    value: pretty(value) ?? "",
    oninput,
  });
}

const CONTROLS = {
  NUMBER: [numeric, (value) => isNumber(value) || isOneLine(value)],
  BOOLEAN: [choice, (value) => typeof value === "boolean"],
  ENUM: [choice, isOneLine],
  MAP: [
    rows,
    (value) =>
      isObject(value) && Object.keys(value).every(isOneLine) && Object.values(value).every(isText),
  ],
  LIST: [rows, (value) => Array.isArray(value) && value.every(isText)],
};

export const problemNote = ({ message, isWarning }) =>
  h("small.problem", { class: isWarning ? "warn" : "bad" }, message);

/** `asJson` is the set of names of the fields that are being edited as JSON. */
export function formField(field, value, set, problems, { asJson, redraw }) {
  const { name } = field;
  // Some maps and lists may be one text instead, such as a mapping that is a script.
  const isWhole = isText(value) && ["MAP", "LIST"].includes(field.type);
  const [usual, holds] = (!isWhole && CONTROLS[field.type]) || [text, isText];
  const fits = value === undefined || holds(value);
  if (!fits) asJson.add(name);
  const control = asJson.has(name) ? json : usual;
  const toggle = ({ currentTarget }) => {
    refuse(currentTarget);
    if (!asJson.delete(name)) asJson.add(name);
    redraw();
  };
  const id = `field-${name}`;
  const props = {
    id,
    "aria-invalid": problems.some((each) => !each.isWarning),
    "aria-describedby": `${id}-notes`,
  };
  return h(
    ".field",
    { key: name },
    h(
      ".spread",
      h(
        "span",
        h("label.label", { for: id }, field.label ?? name),
        field.required && value === undefined && badge("idle", null, "Required"),
      ),
      (usual === rows || isWhole || control === json) &&
        fits &&
        h(
          "button.link.small",
          { type: "button", onclick: toggle },
          `Edit as ${control !== json ? "JSON" : usual === rows ? "rows" : "text"}`,
        ),
    ),
    control(field, value, set, props),
    h(
      ".notes",
      { id: `${id}-notes` },
      problems.map(problemNote),
      field.description && h("small", prose(field.description)),
    ),
  );
}
