// Access reviews. They are sent by `create`, but are answered and never stored.
import type { KubeObject, Manifest } from "../../../api/objects.js";
import { wireCopy } from "../../../util/json.js";

/** `group` is "" for the core group, and `namespace` is "" for all namespaces. */
export interface Access {
  verb: string;
  group: string;
  resource: string;
  namespace: string;
}

export type Authorize = (user: string, access: Access) => boolean;

export function isAccessReview({ apiVersion, kind }: Manifest): boolean {
  return (
    apiVersion === "authorization.k8s.io/v1" &&
    (kind === "SubjectAccessReview" || kind === "LocalSubjectAccessReview")
  );
}

export function reviewed(review: Manifest, authorize: Authorize = () => true): KubeObject {
  const { user = "", resourceAttributes } = review.spec as {
    user?: string;
    resourceAttributes?: Partial<Access>;
  };
  const { verb = "", group = "", resource = "", namespace = "" } = resourceAttributes ?? {};
  const allowed = authorize(user, { verb, group, resource, namespace });
  return { ...(wireCopy(review) as KubeObject), status: { allowed } };
}
