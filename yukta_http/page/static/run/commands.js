// The buttons that steer a run and its nodes.

import { call, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, links } from "../core/links.js";
import { confirm, openForm } from "../parts/dialogs.js";
import { toast } from "../parts/notices.js";
import { button, checkbox, labelled, select } from "../parts/widgets.js";

const STOP_MODES = [
  ["DRAIN", "Drain: take no new input, and let messages flow out"],
  ["CANCEL", "Cancel: end every node now"],
];

export const askHowToStop = (title, stop) =>
  openForm({
    title,
    verb: "Stop",
    kind: "danger",
    fields: () => [
      labelled("How", select({ name: "mode" }, STOP_MODES)),
      labelled(
        "Reason",
        h("input", { name: "reason", placeholder: "Optional", autocomplete: "off" }),
      ),
    ],
    submit: stop,
  });

export class Commands {
  #live;

  /** `live` is the poll of the run. */
  constructor(live) {
    this.#live = live;
  }

  get #run() {
    return this.#live.data.progress;
  }

  /** A command that makes a new run leads to it. */
  async #send(command, query, method = "POST") {
    const { executionId } = this.#run;
    const answer = await call(method, path`api/executions/${executionId}/` + command, { query });
    if (answer.executionId === executionId) await this.#live.refresh();
    else go(links.run(answer.executionId));
  }

  #sendTo({ nodeId }, command, query, method) {
    return this.#send(path`nodes/${nodeId}/` + command, query, method);
  }

  #askToRestart(title, what, command) {
    const cancels = this.#run.endTime ? "" : " This run is cancelled.";
    return confirm(
      title,
      `${what} Work that has effects is done a second time.${cancels}`,
      "Restart",
      () => this.#send(command),
      "primary",
    );
  }

  ofRun() {
    const { status, endTime, paused, continuedAs } = this.#run;
    const askForPriority = () =>
      openForm({
        title: "Change the priority",
        verb: "Change",
        fields: () =>
          labelled(
            "Priority",
            h("input", { name: "priority", type: "number", required: true }),
            "Higher runs first",
          ),
        submit: (query) =>
          this.#send("priority", query).then(() => toast(`The priority is ${query.priority}`)),
      });
    return [
      status === "QUEUED" && button("Priority", askForPriority),
      !endTime &&
        button(
          paused ? "Resume" : "Pause",
          () => this.#send(paused ? "resume" : "pause"),
          paused ? { symbol: "play", kind: "primary" } : { symbol: "pause" },
        ),
      !endTime &&
        button("Stop", () => askHowToStop("Stop this run?", (query) => this.#send("stop", query)), {
          symbol: "stop",
        }),
      status === "ABORTED" &&
        !continuedAs &&
        button("Recover", () => this.#send("recover"), { symbol: "play", kind: "primary" }),
      button(
        "Restart",
        () =>
          this.#askToRestart(
            "Restart this run?",
            "A new run does everything again, on the same payload.",
            "restart",
          ),
        { symbol: "restart" },
      ),
    ];
  }

  retry(task) {
    const mayRetry = ["FAILURE", "TIMED_OUT"].includes(task.status) && !this.#run.continuedAs;
    return (
      mayRetry &&
      button("Retry", () => this.#sendTo(task, "retry"), {
        symbol: "restart",
        kind: "primary",
        title: "A new run redoes only what had not succeeded",
      })
    );
  }

  /** For a node that holds a message. */
  release(task) {
    const step = async () => {
      if (!task.gate.stepMode) await this.#sendTo(task, "step/enable");
      await this.#sendTo(task, "step");
    };
    return [
      button("Step", step, { symbol: "step", title: "Let this one message in" }),
      (task.gate.paused || task.gate.stepMode) &&
        button("Continue", () => this.#sendTo(task, "resume"), { symbol: "play", kind: "primary" }),
    ];
  }

  ofNode(task, category) {
    const { paused, stepMode, skipping, breakpoint } = task.gate ?? {};
    const isLive = !this.#run.endTime && !task.endTime;
    const small = (label, symbol, action) => button(label, action, { symbol, kind: "small" });
    const restart = () =>
      this.#askToRestart(
        `Restart from ${task.nodeId}?`,
        "In a new run, this node and those after it get what the others had sent.",
        path`restart/${task.nodeId}`,
      );
    return [
      isLive && [
        small(paused ? "Resume node" : "Pause node", paused ? "play" : "pause", () =>
          this.#sendTo(task, paused ? "resume" : "pause"),
        ),
        small(stepMode ? "Leave step mode" : "Step mode", "step", () =>
          this.#sendTo(task, stepMode ? "step/disable" : "step/enable"),
        ),
        breakpoint
          ? small("Clear breakpoint", "breakpoint", () =>
              this.#sendTo(task, "breakpoint", {}, "DELETE"),
            )
          : small("Breakpoint", "breakpoint", () => this.#askForBreakpoint(task)),
        category === "PROCESSOR" &&
          small(skipping ? "Stop skipping" : "Skip", "skip", () =>
            this.#sendTo(task, "skip", { skip: !skipping }),
          ),
        small("Stop node", "stop", () => this.#askToStopNode(task)),
      ],
      small("Restart from here", "restart", restart),
    ];
  }

  #askForBreakpoint(task) {
    return openForm({
      title: `Breakpoint at ${task.nodeId}`,
      verb: "Set breakpoint",
      fields: () => [
        h("p.muted", "The node pauses before each message that matches."),
        labelled(
          "Field",
          h("input.mono", { name: "field", value: "payload", required: true }),
          "payload, payload.order.id or metadata.key",
        ),
        labelled(
          "Equals",
          h("input.mono", { name: "equals", autocomplete: "off" }),
          "Compared as text, so without quotes",
        ),
      ],
      submit: (query) => this.#sendTo(task, "breakpoint", query),
    });
  }

  #askToStopNode(task) {
    return openForm({
      title: `Stop ${task.nodeId}?`,
      verb: "Stop",
      kind: "danger",
      fields: () => [
        h("p", "It takes no more input, and the nodes after it see a normal end."),
        checkbox("Cancel its current work too", { name: "immediate" }),
      ],
      submit: ({ immediate }) =>
        this.#sendTo(task, "stop", { immediate, reason: "Stopped from the web page" }),
    });
  }
}
