// A port on loopback that leads to a NATS Pod through the API server, as `kubectl port-forward` makes one.
// What passes through is TLS, and NATS asks for a login, so the port gives other local users nothing.
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import type { KubeClient } from "../../shared/adapters/kube/client.js";
import { abortable } from "../../shared/adapters/kube/exchange.js";
import type { podsIn } from "../../shared/protocol/login.js";

const POD_DEADLINE_MS = 5000;

type Pods = ReturnType<typeof podsIn>;

export class Tunnel {
  #server: Server | undefined;
  #pods: Pods = [];
  /** The Pod that answered last. */
  #current = 0;

  constructor(
    private readonly api: KubeClient,
    private readonly namespace: string,
  ) {}

  /** Throws, in the API server's words, if no Pod can be reached. Every Pod's certificate names all of them. */
  async toAnyOf(pods: Pods): Promise<{ url: string; serverName: string }> {
    this.#pods = pods;
    (await this.#open()).destroy();
    if (!this.#server) {
      this.#server = createServer({ noDelay: true }, (socket) => {
        const close = (): void => void socket.destroy();
        socket.on("error", close);
        this.#open().then((far) => pipeline(socket, far, socket, () => far.destroy()), close);
      });
      await once(this.#server.listen(0, "127.0.0.1"), "listening");
    }
    const { port } = this.#server.address() as AddressInfo;
    return { url: `tls://127.0.0.1:${port}`, serverName: pods[0]!.host };
  }

  async #open(): Promise<Duplex> {
    for (let left = this.#pods.length; ; this.#current++) {
      const { pod, port } = this.#pods[this.#current % this.#pods.length]!;
      const deadline = AbortSignal.timeout(POD_DEADLINE_MS);
      const opening = this.api.portForward({ namespace: this.namespace, name: pod }, port);
      try {
        const far = await abortable(opening, deadline);
        // NATS speaks first. A Pod that is still starting does not.
        await once(far, "readable", { signal: deadline });
        if (far.readableLength === 0) throw new Error(`NATS does not listen in the Pod ${pod}`);
        return far;
      } catch (error) {
        opening.then((far) => far.destroy()).catch(() => {});
        if (--left === 0)
          throw deadline.aborted ? new Error(`NATS in the Pod ${pod} did not answer in time`) : error;
      }
    }
  }
}
