// Changes to a workflow. Each gives a new one, and keeps all that it does not know about.

import { withValue } from "../core/json.js";

export const edgesOf = (workflow) => workflow.edges ?? [];

export const starter = (workflowId) => ({
  workflowId,
  nodes: [
    { nodeId: "input", type: "API_TRIGGER" },
    { nodeId: "output", type: "RESULT_TERMINAL" },
  ],
  edges: [{ source: "input", target: "output" }],
});

export function freeId(workflow, type) {
  const taken = new Set(workflow.nodes.map((node) => node.nodeId));
  const name = type.toLowerCase().replaceAll("_", "-");
  let id = name;
  for (let number = 2; taken.has(id); number++) id = `${name}-${number}`;
  return id;
}

export const setInNode = (workflow, id, path, value) => ({
  ...workflow,
  nodes: workflow.nodes.map((node) => (node.nodeId === id ? withValue(node, path, value) : node)),
});

export function rename(workflow, id, newId) {
  const renamed = (end) => (end === id ? newId : end);
  const edges = edgesOf(workflow).map((edge) => ({
    ...edge,
    source: renamed(edge.source),
    target: renamed(edge.target),
  }));
  return { ...setInNode(workflow, id, ["nodeId"], newId), edges };
}

/** An edge that names no port takes `default`, or all ports of a node that has no `default`. */
export const isOn = (edge, port) =>
  edge.sourcePort ? edge.sourcePort === port : port === "default" || port === "*";

export function connect(workflow, source, port, target) {
  const edges = edgesOf(workflow);
  if (edges.some((edge) => edge.source === source && edge.target === target && isOn(edge, port)))
    return workflow;
  return {
    ...workflow,
    edges: [
      ...edges,
      port === "default" ? { source, target } : { source, target, sourcePort: port },
    ],
  };
}

export const disconnect = (workflow, edge) => ({
  ...workflow,
  edges: edgesOf(workflow).filter((each) => each !== edge),
});

export const replaceEdge = (workflow, edge, other) => ({
  ...workflow,
  edges: edgesOf(workflow).map((each) => (each === edge ? other : each)),
});

export const addNode = (workflow, node) => ({ ...workflow, nodes: [...workflow.nodes, node] });

export const insertInto = (workflow, edge, node) =>
  connect(
    addNode(replaceEdge(workflow, edge, { ...edge, target: node.nodeId }), node),
    node.nodeId,
    "default",
    edge.target,
  );

/** A node in the middle of a chain leaves its neighbours connected. */
export function removeNode(workflow, id) {
  const [into, out] = ["target", "source"].map((end) =>
    edgesOf(workflow).filter((edge) => edge[end] === id),
  );
  const without = {
    ...workflow,
    nodes: workflow.nodes.filter((node) => node.nodeId !== id),
    edges: edgesOf(workflow).filter((edge) => edge.source !== id && edge.target !== id),
  };
  if (into.length !== 1 || out.length !== 1) return without;
  return connect(without, into[0].source, into[0].sourcePort ?? "default", out[0].target);
}
