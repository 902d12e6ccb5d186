// The inbox of open approvals.

import { getPage } from "../core/api.js";
import { h } from "../core/dom.js";
import { approvalCard } from "../parts/approval-card.js";
import { Pager } from "../parts/pager.js";
import { empty, heading } from "../parts/widgets.js";

const PAGE_SIZE = 20;

export async function showApprovals(screen) {
  const pager = new Pager();
  const live = await screen.poll(
    async () => ({
      cursor: pager.cursor,
      ...(await getPage("api/approvals", { limit: PAGE_SIZE, cursor: pager.cursor })),
    }),
    2,
  );
  // An answered card keeps its place, or a second click would answer the one that moved up.
  const answered = new Map();
  const card = (approval) => {
    const keep = screen.changing((decision) =>
      answered.set(approval.approvalId, { approval, decision, cursor: live.data.cursor }),
    );
    return approvalCard(approval, keep, answered.get(approval.approvalId)?.decision);
  };
  const place = ({ since, approvalId }) => `${new Date(since).toISOString()} ${approvalId}`;
  screen.show("Approvals", () => {
    const kept = [...answered.values()]
      .filter(({ cursor }) => cursor === live.data.cursor)
      .map(({ approval }) => approval);
    const open = live.data.items.filter(({ approvalId }) => !answered.has(approvalId));
    const shown = [...kept, ...open].sort((a, b) => (place(a) < place(b) ? -1 : 1));
    return h(
      ".page.narrow",
      heading({ title: "Approvals", about: "Messages that wait for an answer, the oldest first" }),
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
