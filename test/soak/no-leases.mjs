// Loaded into workers with --import, to prove the checker: a key's record never names a holder, and any write wins.
import { Bus } from "../../dist/shared/adapters/nats/jetstream.js";

const { publish } = Bus.prototype;
Bus.prototype.publish = function (subject, text, options) {
  if (!subject.startsWith("leases.key.")) return publish.call(this, subject, text, options);
  return publish.call(this, subject, JSON.stringify({ ...JSON.parse(text), holder: undefined }));
};
