// Loaded into workers with --import, to prove the checker: a key's record never names a holder, and any write wins.
import { JetStream } from "../../dist/shared/adapters/nats/jetstream.js";

const { publish } = JetStream.prototype;
JetStream.prototype.publish = function (subject, text, options) {
  if (!subject.startsWith("leases.key.")) return publish.call(this, subject, text, options);
  return publish.call(this, subject, JSON.stringify({ ...JSON.parse(text), holder: undefined }));
};
