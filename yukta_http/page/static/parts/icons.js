// Line icons on a grid of 16.

import { h } from "../core/dom.js";

const RING = "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8z";
const PATHS = {
  play: "M4.5 2.8v10.4L13 8z",
  pause: "M5.5 3v10M10.5 3v10",
  stop: "M3.5 3.5h9v9h-9z",
  step: "M3.5 3.2v9.6L10 8zM12.8 3v10",
  skip: "M2 10c1.5-6 9-7 11.5-1.5M14 5v3.8h-3.8M8 12.5v.1",
  restart: "M2.8 6.5a5.4 5.4 0 1 1 .3 3.8M2.5 2.8v3.8h3.8",
  check: "M3 8.5l3.3 3.3L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  edit: "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8zM9.5 4.2l2.3 2.3",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  undo: "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 0 0 0 7h3",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.4 10.4L14 14",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  download: "M8 2.5v8M4.5 7.2L8 10.7l3.5-3.5M3 13.5h10",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  alert: "M8 2.2l6.3 11.3H1.7zM8 6.5v3M8 11.6v.1",
  clock: `${RING}M8 4.5V8l2.3 1.5`,
  ring: RING,
  spinner: "M8 1.8A6.2 6.2 0 1 1 1.8 8",
  breakpoint: "M2 4h8.5L14 8l-3.5 4H2z",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.8h3l1-1.8H14",
  flow: "M5.5 1.8h5v3.7h-5zM1.8 10.5h5v3.7h-5zM9.2 10.5h5v3.7h-5zM8 5.5V8M4.3 10.5V8h7.4v2.5",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  key: "M5 7.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.2 8.3L13 2.5M11 4.5l2 2",
  theme: "M13.6 9.6A6 6 0 1 1 6.4 2.4a4.8 4.8 0 0 0 7.2 7.2z",
  server: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.8v.1M4.5 11.3v.1",
  TRIGGER: "M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z",
  PROCESSOR: "M8 1.8l5.5 3v6.4L8 14.2l-5.5-3V4.8zM2.7 5L8 7.8 13.3 5M8 7.8V14",
  TERMINAL: "M3.5 14V2.5h9l-2 3 2 3h-9",
};

export const icon = (name) =>
  h(
    "svg.icon",
    { class: `icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
