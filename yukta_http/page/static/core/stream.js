// Following server-sent events. EventSource cannot send a key in a header, so this uses fetch.

import { send, unreachable } from "./api.js";

/** Gives `receive` batches of `{id, data}` with the data unparsed, until the server ends the stream. */
export async function readEvents(address, lastId, signal, receive) {
  const headers = { Accept: "text/event-stream", "Last-Event-ID": lastId ?? "" };
  const response = await send("GET", address, { headers, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => {
      throw unreachable();
    });
    if (done) return;
    rest += value;
    if (!value.includes("\n")) continue; // or a long event would be searched once for each part
    const frames = rest.split("\n\n");
    rest = frames.pop();
    receive(frames.filter((frame) => frame.startsWith("id: ")).map(eventOf));
  }
}

function eventOf(frame) {
  const end = frame.indexOf("\n");
  return { id: frame.slice("id: ".length, end), data: frame.slice(end + "\ndata: ".length) };
}
