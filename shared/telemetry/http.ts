// The plain HTTP port of metrics and probes.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

export interface Address {
  /** Undefined for every interface. */
  host: string | undefined;
  port: number;
}

export interface Answer {
  status: number;
  body: string;
  type?: string;
}

/** Serves until the process ends, and resolves to the host and port that it has bound. `answer` never rejects. */
export type Listen = (address: Address, answer: (path: string) => Promise<Answer>) => Promise<string>;

export const listenHere: Listen = async (address, answer) => {
  const server = createServer(({ url = "" }, response) => {
    void answer(url.split("?")[0]!).then(({ status, body, type = "text/plain; charset=utf-8" }) =>
      response.writeHead(status, { "content-type": type }).end(body),
    );
  });
  await once(server.listen(address).unref(), "listening");
  // Such as running out of file descriptors. The probe that is refused shows it.
  server.on("error", () => {});
  const { address: host, family, port } = server.address() as AddressInfo;
  return `${family === "IPv6" ? `[${host}]` : host}:${port}`;
};
