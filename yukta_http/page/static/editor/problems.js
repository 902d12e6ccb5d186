// A draft's problems: in a list, and at their lines of the JSON.

import { h } from "../core/dom.js";
import { compact } from "../core/json.js";
import { icon } from "../parts/icons.js";
import { keyOf } from "./node-form.js";

const MOST_LISTED = 100;
const toneOf = (problem) => (problem.isWarning ? "warn" : "bad");

/** The lines, from 1, of each node's id by its JSON, and of each edge's source. */
export function landmarks(lines) {
  const found = { nodes: new Map(), edges: [] };
  lines.forEach((text, index) => {
    const id = /"nodeId"\s*:\s*("(?:[^"\\]|\\.)*")/.exec(text)?.[1];
    if (id) found.nodes.set(id, index + 1);
    if (/"source"\s*:/.test(text)) found.edges.push(index + 1);
  });
  return found;
}

export function marksOf(problems, lines) {
  const { nodes, edges } = landmarks(problems.length ? lines : []);
  const lineOf = (problem) => {
    const edge = /^edges\[(\d+)\]/.exec(keyOf(problem));
    if (problem.line || edge) return problem.line ?? edges[edge[1]];
    const start = nodes.get(compact(problem.nodeId));
    const key = compact(keyOf(problem).split(/[.[]/)[0]);
    for (let line = start ?? 1; line <= lines.length; line++) {
      if (line !== start && lines[line - 1].includes('"nodeId"')) break;
      if (lines[line - 1].includes(`${key}:`)) return line;
    }
    return start;
  };
  return new Map(
    problems
      .toReversed()
      .map((problem) => [
        lineOf(problem),
        { tone: toneOf(problem), message: `${keyOf(problem)} ${problem.message}`.trim() },
      ]),
  );
}

export function problemList(problems, visit) {
  const row = (problem) =>
    h(
      "li",
      h(
        "button",
        { class: toneOf(problem), onclick: () => visit(problem) },
        icon("alert"),
        h(
          "span",
          problem.nodeId && h("b", `${problem.nodeId} `),
          keyOf(problem) && [h("code", keyOf(problem)), " "],
          problem.message,
        ),
      ),
    );
  return (
    problems.length > 0 &&
    h(
      "ul.problems",
      { "aria-label": "Problems" },
      problems.slice(0, MOST_LISTED).map(row),
      problems.length > MOST_LISTED &&
        h("li.muted.small", `And ${problems.length - MOST_LISTED} more`),
    )
  );
}
