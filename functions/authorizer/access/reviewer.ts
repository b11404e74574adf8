// Asks the API server what a ServiceAccount may do.
import { NotAuthorizedError } from "../../../shared/api/errors.js";
import type { Clock } from "../../../shared/ports/clock.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { identityOf, type ServiceAccount } from "../../../shared/protocol/identity.js";
import { TokenBucket } from "../../../shared/util/token-bucket.js";

/** 300 reviews a second, for all teams together. Reviews that a change calls for are not held to it. */
const ROUTINE = new TokenBucket(30, 1000 / 300);
const RETRY_CLUSTER_REVIEWS_MS = 3000;

export interface Question {
  account: ServiceAccount;
  group: string;
  resource: string;
  /** "" asks about the whole cluster. */
  namespace: string;
}

/** An authorization webhook has failed, so the "no" of a review is no answer. */
export class UndecidedError extends Error {}

export class Reviewer {
  #clusterReviewsRefused: { at: number; error: NotAuthorizedError } | undefined;
  #routineFullAt = 0;

  constructor(
    private readonly api: KubeApi,
    private readonly clock: Clock,
  ) {}

  /** Waits for a routine review's turn. */
  async pace(signal: AbortSignal): Promise<void> {
    const now = this.clock.elapsed();
    this.#routineFullAt = ROUTINE.take(this.#routineFullAt, now);
    const waitMs = ROUTINE.waitMs(this.#routineFullAt, now);
    if (waitMs > 0) await this.clock.sleep(waitMs, signal);
  }

  /** Throws NotAuthorizedError if the forwarder itself may not ask. */
  async allows(verb: string, question: Question, signal: AbortSignal): Promise<boolean> {
    const { account, group, resource, namespace } = question;
    const spec = { ...identityOf(account), resourceAttributes: { group, resource, namespace, verb } };
    const review = async (kind: string, metadata: { namespace?: string }): Promise<boolean> => {
      const manifest = {
        apiVersion: "authorization.k8s.io/v1",
        kind,
        metadata: { name: "", ...metadata },
        spec,
      };
      const { status } = await this.api.create(manifest, { manager: "sluice", signal });
      const { allowed, denied, evaluationError } = (status ?? {}) as {
        allowed?: boolean;
        denied?: boolean;
        evaluationError?: string;
      };
      if (!allowed && !denied && evaluationError)
        throw new UndecidedError(`an authorizer of the API server is failing: ${evaluationError}`);
      return allowed === true;
    };

    let refused = this.#clusterReviewsRefused;
    if (!refused || this.clock.elapsed() - refused.at > RETRY_CLUSTER_REVIEWS_MS) {
      try {
        return await review("SubjectAccessReview", {});
      } catch (error) {
        if (!(error instanceof NotAuthorizedError)) throw error;
        refused = this.#clusterReviewsRefused = { at: this.clock.elapsed(), error };
      }
    }
    if (namespace === "") throw refused.error;
    // This kind of review needs only a Role.
    return review("LocalSubjectAccessReview", { namespace });
  }
}
