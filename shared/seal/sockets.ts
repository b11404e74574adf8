// Asks the guard before code opens a socket, or writes to one that is open already, as a keep-alive pool does.
// `fetch`, HTTP, TLS, WebSockets and drivers all end up in `net.Socket`. Only UDP and HTTP/2's writes go around it.
import dgram from "node:dgram";
import http2, { type ClientHttp2Session } from "node:http2";
import { Server, Socket } from "node:net";
import { PassThrough } from "node:stream";
import { intercept, interceptByThrowing } from "./intercept.js";
import { addressName, connectionName } from "./targets.js";

/** Holds what a socket leads to, in the words of the code that opened it. */
export const TARGET = Symbol("target");

function nameOf(socket: Socket & { [TARGET]?: string }): string {
  return (
    socket[TARGET] ??
    (socket.remotePort ? addressName(socket.remoteAddress, socket.remotePort) : "an open socket")
  );
}

/** Libraries are ready for a socket that fails, but not for one that throws. */
function fail(socket: Socket, refusal: Error): void {
  socket.on("error", () => {}).destroy(refusal);
}

export function interceptSockets(): void {
  intercept(Socket.prototype, "connect", ({ self, args, guard, proceed }) => {
    Object.assign(self, { [TARGET]: connectionName(args) });
    const refusal = guard(nameOf(self));
    if (!refusal) return proceed();
    // The caller goes on setting the socket up, as it does while any connection is under way.
    process.nextTick(fail, Object.assign(self, { connecting: true }), refusal);
    return self;
  });
  for (const method of ["write", "end"]) {
    intercept(Socket.prototype, method, ({ self, args: [data], guard, proceed }) => {
      const sendsData = typeof data === "string" || ArrayBuffer.isView(data);
      const isOutput = self === process.stdout || self === process.stderr;
      const refusal = sendsData && !isOutput ? guard(nameOf(self)) : undefined;
      if (refusal) fail(self, refusal);
      return proceed();
    });
  }
  interceptByThrowing(Server.prototype, "listen", () => "a port to listen on");
  interceptByThrowing(http2SessionPrototype(), "request", (_, session) =>
    session.destroyed ? undefined : nameOf(session.socket),
  );
  interceptDatagrams();
}

/** Node does not export the class. This session runs over a stream in memory. */
function http2SessionPrototype(): ClientHttp2Session {
  const session = http2.connect("http://localhost", { createConnection: () => new PassThrough() });
  session.on("error", () => {}).destroy();
  return Object.getPrototypeOf(session) as ClientHttp2Session;
}

function interceptDatagrams(): void {
  const { prototype } = dgram.Socket;
  interceptByThrowing(prototype, "connect", ([port, host]) => addressName(host, port));
  interceptByThrowing(prototype, "send", (args, self) => {
    try {
      const { address, port } = self.remoteAddress();
      return addressName(address, port);
    } catch {
      // The socket is not connected, so the call names a port and a host, perhaps after an offset and a length.
      const [port, host] = args.slice(typeof args[3] === "number" ? 3 : 1);
      return addressName(host, port);
    }
  });
}
