// Times, lengths of time and counts, as people read them.

const whole = new Intl.NumberFormat();
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clocked = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
});
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

export const number = (value) => whole.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const dateTime = (time) => dated.format(new Date(time));
export const clock = (time) => clocked.format(new Date(time));
export const words = (constant) =>
  constant[0] + constant.slice(1).toLowerCase().replaceAll("_", " ");
/** Ids begin with the time, so it is their ends that differ. */
export const shortId = (id) => id.slice(-8);
export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

export function fromNow(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  if (seconds > -10 && seconds < 1) return "just now";
  const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= each);
  return relative.format(Math.trunc(seconds / size), unit);
}

export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  const place = UNITS.findIndex(([, size]) => ms / 1000 >= size);
  const [large, small] = UNITS.slice(place).map(([, size]) => size * 1000);
  const names = ["d", "h", "min", "s"];
  const rest = Math.floor((ms % large) / small);
  return `${Math.floor(ms / large)} ${names[place]}${rest ? ` ${rest} ${names[place + 1]}` : ""}`;
}

export const elapsed = ({ startTime, endTime }) =>
  startTime ? duration(new Date(endTime ?? Date.now()) - new Date(startTime)) : "";
