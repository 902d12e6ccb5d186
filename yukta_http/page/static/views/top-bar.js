// The bar above every screen: the sections, the count of open approvals, the theme and the key.

import { get, ROOT, storeKey } from "../core/api.js";
import { caller, may } from "../core/caller.js";
import { h } from "../core/dom.js";
import { number, words } from "../core/format.js";
import { here, links } from "../core/links.js";
import { icon } from "../parts/icons.js";
import { button, iconButton } from "../parts/widgets.js";

export const LOGO = new URL("../logo.svg", import.meta.url).href;
const THEME = "yukta theme";
const SECTIONS = [
  ["Workflows", ""],
  ["Runs", "runs"],
  ["Approvals", "approvals"],
  ["Schedules", "schedules"],
  ["Plugins", "plugins", may.seeServer],
  ["System", "system", may.seeServer],
  ["Audit", "audit"],
];

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

/** Going back to the system's theme forgets the choice, so that the page follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

export async function showTopBar(screen, { main, start, mayLeave }) {
  let open = { data: 0 };
  const signOut = async () => {
    if (!(await mayLeave())) return;
    storeKey(null);
    await start();
  };
  const section = ([name, part, isAllowed = () => true]) => {
    const [first = ""] = here().parts;
    const isCurrent = part === (["sessions", "new"].includes(first) ? "" : first);
    const waiting = part === "approvals" && open.data > 0 && h("span.count", number(open.data));
    return (
      isAllowed() &&
      h("a", { href: `#/${part}`, "aria-current": isCurrent ? "page" : null }, name, waiting)
    );
  };
  screen.show(
    null,
    () =>
      may.read() && [
        h("button.button.skip-link", { onclick: () => main.focus() }, "Skip to content"),
        h("a.brand", { href: links.home }, h("img", { src: LOGO, alt: "" }), "Yukta"),
        h("nav", { "aria-label": "Sections" }, SECTIONS.map(section)),
        h(
          ".actions",
          h("a.api-link", { href: new URL("swagger-ui.html", ROOT).href }, "API"),
          iconButton("Switch between light and dark", "theme", switchTheme),
          caller.needsKey && [
            h("span.caller", icon("key"), caller.name, h("span.muted", words(caller.role))),
            button("Sign out", signOut, { kind: "ghost" }),
          ],
        ),
      ],
  );
  if (!may.read()) return;
  // The screen below tells of any trouble, so the count just keeps what it had.
  open = await screen.poll(() => get("api/approvals/count").catch(() => open.data), 4);
  addEventListener("approvalanswered", open.refresh, { signal: screen.signal });
  screen.redraw();
}
