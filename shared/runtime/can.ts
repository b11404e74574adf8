// `ctx.can`: an access review on behalf of a ServiceAccount.
import type { AccessQuestion } from "../api/context.js";
import { kindId } from "../api/objects.js";
import { identityOf } from "../protocol/identity.js";
import type { Session } from "./session.js";

interface Verdict {
  allowed: boolean;
  denied?: boolean;
  evaluationError?: string;
}

export async function can(session: Session, question: AccessQuestion, signal: AbortSignal): Promise<boolean> {
  const { serviceAccount: account, verb, kind, name } = question;
  if (!account?.namespace || !account.name || !verb || !kind?.apiVersion || !kind.kind)
    throw new TypeError("ctx.can needs a serviceAccount with a namespace and a name, a verb and a kind");

  const asked = question.namespace || session.ref.namespace;
  const target = `${account.namespace}/${account.name} ${verb} ${kindId(kind)} ${asked}/${name ?? "*"}`;
  return session.noted({ verb: "can", target, keep: "result" }, () =>
    review(session, question, asked, signal),
  );
}

async function review(
  session: Session,
  { serviceAccount: account, verb, kind, name }: AccessQuestion,
  asked: string,
  signal: AbortSignal,
): Promise<boolean> {
  const { api } = session.env;
  const { plural: resource, namespaced } = await api.resource(kind, signal);
  const namespace = namespaced && asked !== "*" ? asked : "";
  const [version, group = ""] = kind.apiVersion.split("/").reverse();
  const { user, groups } = identityOf(account);
  const { status } = await api.create(
    {
      apiVersion: "authorization.k8s.io/v1",
      // A namespaced Role is enough for the local kind.
      kind: namespace ? "LocalSubjectAccessReview" : "SubjectAccessReview",
      metadata: { name: "", namespace },
      spec: { user, groups, resourceAttributes: { verb, group, version, resource, namespace, name } },
    },
    { manager: session.fn.name, signal },
  );

  const { allowed, denied, evaluationError } = status as Verdict;
  if (!allowed && !denied && evaluationError)
    throw new Error(`cannot tell whether ${user} may ${verb} ${resource}: ${evaluationError}`);
  return allowed;
}
