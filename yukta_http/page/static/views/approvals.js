// The inbox of open approvals.

import { getAll, getPage, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { here, rememberQuery } from "../core/links.js";
import { approvalCard } from "../parts/approval-card.js";
import { Pager } from "../parts/pager.js";
import { empty, heading, select } from "../parts/widgets.js";

const PAGE_SIZE = 20;

export async function showApprovals(screen) {
  const pager = new Pager();
  let { sessionId = "" } = here().query;
  const load = async () => {
    const address = sessionId ? path`api/sessions/${sessionId}/approvals` : "api/approvals";
    const { cursor } = pager;
    return {
      page: `${address} ${cursor}`,
      ...(await getPage(address, { limit: PAGE_SIZE, cursor })),
    };
  };
  const [live, sessions] = await Promise.all([screen.poll(load, 2), getAll("api/sessions")]);
  const oninput = ({ target }) => {
    sessionId = target.value;
    rememberQuery({ sessionId });
    pager.reset();
    live.refresh();
  };
  // An answered card keeps its place, or a second click would answer the one that moved up.
  const answered = new Map();
  const card = (approval) => {
    const keep = screen.changing((decision) =>
      answered.set(approval.approvalId, { approval, decision, page: live.data.page }),
    );
    return approvalCard(approval, keep, answered.get(approval.approvalId)?.decision);
  };
  // The server's order. It counts microseconds, which a Date would drop.
  const place = ({ since, approvalId }) => `${since.replace("Z", "")} ${approvalId}`;
  screen.show("Approvals", () => {
    const kept = [...answered.values()]
      .filter(({ page }) => page === live.data.page)
      .map(({ approval }) => approval);
    const open = live.data.items.filter(({ approvalId }) => !answered.has(approvalId));
    const shown = [...kept, ...open].sort((a, b) => (place(a) < place(b) ? -1 : 1));
    return h(
      ".page.narrow",
      heading({
        title: "Approvals",
        about: "Messages that wait for an answer, the oldest first",
        actions:
          sessions.length > 1 &&
          select({ "aria-label": "Session", value: sessionId, oninput }, [
            ["", "Any session"],
            ...sessions,
          ]),
      }),
      shown.length
        ? shown.map(card)
        : empty(
            "inbox",
            "Nothing waits for you",
            "When a run asks for an approval, it shows here with its payload.",
          ),
      pager.controls(live),
    );
  });
}
