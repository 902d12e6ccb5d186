// A workflow that is being edited: its text, its history, and what the server makes of it.

import { post } from "../core/api.js";
import { isObject, pretty, tryParse } from "../core/json.js";
import { showTrouble } from "../parts/notices.js";

const CHECK_AFTER_MS = 150;
const RETRY_MS = 2000;
const MOST_UNDONE = 200;

const allHave = (items, names) =>
  Array.isArray(items) &&
  items.every((item) => isObject(item) && names.every((name) => typeof item[name] === "string"));
const fitsForms = (value) =>
  isObject(value) &&
  allHave(value.nodes, ["nodeId", "type"]) &&
  allHave(value.edges ?? [], ["source", "target"]);

export class Draft {
  text;
  /** The last one that the text held. While the text holds none, `isReadable` is false. */
  workflow;
  isReadable = true;
  drawing = { boxes: [], lines: [] };
  /** Each has a `message`, and may have `nodeId`, `field`, `line` and `isWarning`. */
  problems = [];
  #savedText;
  #checkedText;
  #syntaxError;
  #past = [];
  #future = [];
  #burst;
  #timer;
  #screen;
  #sessionId;

  constructor(screen, sessionId, workflow) {
    this.#screen = screen;
    this.#sessionId = sessionId;
    this.workflow = workflow;
    this.text = this.#savedText = pretty(workflow);
    screen.signal.addEventListener("abort", () => {
      clearTimeout(this.#timer);
      showTrouble(this, null);
    });
  }

  get isChanged() {
    return this.text !== this.#savedText;
  }

  get faults() {
    return this.problems.filter((problem) => !problem.isWarning);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  markSaved(text) {
    this.#savedText = text;
  }

  /** Changes that follow one another under the same `burst`, as typing does, are undone as one. */
  type(text, burst) {
    if (text === this.text) return;
    if (burst === undefined || burst !== this.#burst)
      this.#past = [...this.#past.slice(-MOST_UNDONE), this.text];
    this.#future = [];
    this.#adopt(text, burst);
  }

  /** Never while the text is unreadable, because that would write over what is being typed. */
  edit(change, burst) {
    if (this.isReadable) this.type(pretty(change(this.workflow)), burst);
  }

  undo = () => this.#travel(this.#past, this.#future);
  redo = () => this.#travel(this.#future, this.#past);

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.text);
    this.#adopt(from.pop());
  }

  #adopt(text, burst) {
    const { value, error, line } = tryParse(text);
    this.text = text;
    this.#burst = burst;
    this.#syntaxError = error
      ? { message: error, line }
      : !isObject(value) && { message: "A workflow is a JSON object" };
    this.isReadable = fitsForms(value);
    if (this.isReadable) this.workflow = value;
    this.#checkIn(CHECK_AFTER_MS);
    this.#screen.redraw();
  }

  #checkIn(ms) {
    clearTimeout(this.#timer);
    const tell = (error) => {
      if (this.#screen.signal.aborted) return;
      showTrouble(this, error);
      this.#checkIn(RETRY_MS);
    };
    this.#timer = setTimeout(() => this.#check().catch(tell), ms);
  }

  /** Returns once the problems and the drawing are those of the text as it is. */
  async settled() {
    while (this.text !== this.#checkedText) await this.#check();
  }

  async #check() {
    clearTimeout(this.#timer);
    const { text } = this;
    const {
      problems,
      warnings = [],
      drawing,
    } = this.#syntaxError ? { problems: [this.#syntaxError] } : await this.#ask(text);
    if (text !== this.text) return;
    showTrouble(this, null);
    this.#checkedText = text;
    this.problems = [...problems, ...warnings.map((warning) => ({ ...warning, isWarning: true }))];
    this.drawing = drawing ?? this.drawing;
    this.#screen.redraw();
  }

  async #ask(text) {
    try {
      return await post("api/drafts/check", { sessionId: this.#sessionId }, text);
    } catch (error) {
      if (error.status !== 400 && error.status !== 413) throw error;
      return { problems: [{ message: error.message }] }; // such as a key that appears twice
    }
  }
}
