// One forwarded port, as a stream. Each WebSocket message starts with its channel: 0 for data, and 1 for an error.
// The first message of each channel holds only the port's number.
import { Duplex } from "node:stream";
import type { WebSocket } from "undici";

export const PORT_FORWARD_PROTOCOL = "v4.channel.k8s.io";
const DATA = 0;

/** Nothing slows the sender down, so the reader must ask for a bounded amount at a time. */
export function forwardedPort(socket: WebSocket): Duplex {
  const stream = new Duplex({
    read() {},
    write(chunk: Buffer, _, done) {
      socket.send(Buffer.concat([Buffer.of(DATA), chunk]));
      done();
    },
    destroy(error, done) {
      socket.close();
      done(error);
    },
  });
  const begun = new Set<number | undefined>();
  socket.addEventListener("message", ({ data }) => {
    const message = Buffer.from(data as ArrayBuffer);
    const [channel, content] = [message[0], message.subarray(1)];
    if (!begun.has(channel)) begun.add(channel);
    else if (channel === DATA) stream.push(content);
    else stream.destroy(new Error(content.toString()));
  });
  socket.addEventListener("close", () => stream.push(null));
  return stream;
}
