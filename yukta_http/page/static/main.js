// Starting the page, and showing the screen that the address names.

import { ApiError } from "./core/api.js";
import { caller, identify, may } from "./core/caller.js";
import { create, h, render } from "./core/dom.js";
import { here, links } from "./core/links.js";
import { Screen } from "./core/screen.js";
import { confirm } from "./parts/dialogs.js";
import { noticeAreas } from "./parts/notices.js";
import { button, empty, linkButton } from "./parts/widgets.js";
import { viewAt } from "./routes.js";
import { applyTheme, showTopBar } from "./views/top-bar.js";
import { askForKeyAgain, showSignIn } from "./views/sign-in.js";

const RETRY_MS = 3000;
const top = create(h("header.top"));
const main = create(h("main", { tabindex: -1 }));
let screen = new Screen(main);
let bar = new Screen(top);
let isIdentified = false;

async function start() {
  isIdentified = false;
  await navigate();
}

async function navigate() {
  screen.end();
  const root = create(h(".screen"));
  const own = (screen = new Screen(root));
  main.ariaBusy = "true";
  main.inert = true; // the old screen stays in sight until the new one has its data
  try {
    if (!isIdentified) await meetCaller();
    bar.redraw();
    await (may.read() ? viewAt(here())(own) : showSignIn(own, start));
  } catch (error) {
    showFailure(own, error);
  }
  if (own !== screen) return;
  main.ariaBusy = null;
  main.inert = false;
  render(main, root);
  (root.querySelector("[data-first-focus]") ?? main).focus();
}

async function meetCaller() {
  Object.assign(caller, await identify());
  isIdentified = true;
  bar.end();
  showTopBar((bar = new Screen(top)), { main, start, mayLeave });
}

function showFailure(own, error) {
  if (!(error instanceof ApiError)) reportError(error);
  const title =
    { 0: "No connection", 401: "The key is refused", 403: "Not allowed", 404: "Not found" }[
      error.status
    ] ?? "This could not be shown";
  const ways = h(
    ".actions",
    button("Try again", start, { symbol: "restart" }),
    linkButton("All workflows", links.home),
  );
  own.show(title, () =>
    h(
      ".page",
      { role: "alert" },
      empty(error.status === 404 ? "search" : "alert", title, error.message, ways),
    ),
  );
  if (error.mayPass) setTimeout(() => own.signal.aborted || navigate(), RETRY_MS);
}

const mayLeave = async () =>
  !screen.hasUnsavedWork() ||
  confirm(
    "Leave without saving?",
    "Your changes to this workflow will be lost.",
    "Discard changes",
  );

addEventListener("hashchange", async ({ oldURL, newURL }) => {
  if (screen.hasUnsavedWork()) {
    history.replaceState(null, "", oldURL);
    if (!(await mayLeave())) return;
    history.replaceState(null, "", newURL);
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  navigate();
});
addEventListener("beforeunload", (event) => screen.hasUnsavedWork() && event.preventDefault());
// Work that is not saved stays on the screen, behind a dialog that asks for the key.
addEventListener("keyrefused", () =>
  screen.hasUnsavedWork() ? askForKeyAgain() : isIdentified && may.read() && start(),
);

// Without these the page could not keep numbers exact, so the plain notice in index.html stays.
if (JSON.rawJSON) {
  applyTheme();
  document.body.replaceChildren(top, ...noticeAreas, main);
  start();
}
