// Faults that Sluice once had, each as an edit of the source. `npm run sim -- --mutant NAME` puts one back, which shows
// that the checker can fail, and how soon. test/unit/sim.test.ts keeps each edit in step with the source.
export const MUTANTS: Record<string, { file: string; from: string; to: string }> = {
  "deletes-restored-child": {
    file: "shared/protocol/marks",
    from: "if (annotations?.[BINDING] !== undefined)",
    to: "if (owner) return true; if (annotations?.[BINDING] !== undefined)",
  },
  "resume-forgets-new-keys": {
    file: "shared/worker/periodic/resume",
    from: 'await enqueueAll(context, { why: "resync" }, namespace, queued);',
    to: "",
  },
  "leaving-is-silent": {
    file: "functions/watch-forwarder/publish/narrow",
    from: 'isBusy || stored?.state === "live"',
    to: "false",
  },
  "takes-rivals-child": { file: "shared/runtime/adoption", from: "if (rival)", to: "if (false)" },
  "readopts-orphan": {
    file: "shared/runtime/adoption",
    from: "(live.deletionTimestamp && !isFinalizing)",
    to: "false",
  },
  "keys-share-a-manager": {
    file: "shared/runtime/apply",
    from: 'owner === "none" && !isPrimary',
    to: "false",
  },
  "own-delete-is-an-echo": {
    file: "shared/runtime/removal",
    from: "if (isNewlyDeleted &&",
    to: "if (false &&",
  },
  "patch-hides-an-edit": {
    file: "shared/runtime/writes",
    from: "const precondition = guarded ?",
    to: "const precondition = false ?",
  },
  "generation-stays-behind": {
    file: "shared/runtime/primary",
    from: "await generationAfterOwnEdit(session, primary)",
    to: "undefined",
  },
  "past-deadline-is-terminal": {
    file: "shared/runtime/invoke",
    from: "requeueAfterMs === undefined",
    to: "!(requeueAfterMs >= 0)",
  },
  "drops-rivals-condition": {
    file: "shared/runtime/status-plan",
    from: "...before.filter(isOthers), ",
    to: "",
  },
  "compares-clocks": {
    file: "shared/worker/check",
    from: 'const delayMs = before === "rate-limited" ? 0 : rateLimitDelay(memo, now);',
    to: "const delayMs = Math.max(0, (stored?.paced ?? 0) - now - 10_000);",
  },
  "early-return-prunes": { file: "shared/runtime/primary", from: "returned.prune === false", to: "false" },
  "takes-what-exists": {
    file: "shared/runtime/adoption",
    from: "if (job.refusesExisting &&",
    to: "if (false &&",
  },
  "keeps-old-fields": {
    file: "shared/runtime/takeover",
    from: "old.length === 0",
    to: "true",
  },

  // The simulation found these.
  "forgets-children": {
    file: "shared/worker/periodic/audit",
    from: "await findForgottenChildren(context);",
    to: "",
  },
  "trusts-former-owner": {
    file: "shared/runtime/children",
    from: "session.applied.has(objectId(ref)) ?",
    to: "session.applied.has(objectId(ref)) || session.view.known(ref).child.owner !== uid ?",
  },
  "misses-restored-status": {
    file: "shared/worker/periodic/audit",
    from: "return isUndone ?",
    to: "return false ?",
  },
  "misses-unseen-state": {
    file: "shared/worker/periodic/audit",
    from: "if (!mayBeMissed &&",
    to: "if (true &&",
  },
  "misses-unseen-deletion": {
    file: "shared/worker/periodic/orphans",
    from: "last.listed !== listed",
    to: "false",
  },
  "resumes-across-restore": {
    file: "functions/watch-forwarder/watch/watcher",
    from: "> MAX_GAP_MS",
    to: "> Infinity",
  },
  "replaces-restored-password": {
    file: "shared/runtime/adoption",
    from: "session.missed.has(objectId(ref))",
    to: "false",
  },
  "trusts-reused-version": {
    file: "shared/runtime/view",
    from: "fingerprints(a).whole === fingerprints(b).whole",
    to: "true",
  },
  "misses-late-publish": {
    file: "functions/watch-forwarder/publisher",
    from: "this.feeds.checkForOtherWriters();",
    to: "",
  },
  "forgets-uncached-primary": { file: "shared/runtime/run", from: "!mayYetBeCached(request)", to: "true" },
  "loses-child-in-backoff": { file: "shared/worker/commit", from: "await afterBackoff(context);", to: ";" },
  "keeps-lost-readers": { file: "shared/runtime/session", from: " && !this.isResync", to: "" },

  "ignores-former-labels": {
    file: "shared/worker/readers",
    from: "[envelope.object.metadata, ...envelope.former]",
    to: "[]",
  },
  "runs-after-departing": {
    file: "shared/worker/heartbeat",
    from: "< ALIVE_MS - HEARTBEAT_MS",
    to: "< Infinity",
  },
  "never-backs-off-a-crash": {
    file: "shared/worker/crashes",
    from: "if (!isBlamed(crashes))",
    to: "if (true)",
  },
  "keeps-no-slot": { file: "shared/worker/slots", from: "Math.floor(size / KEPT_ONE_IN)", to: "0" },
  "block-loses-lease": { file: "shared/worker/watchdog/blocking", from: "void this.#renew();", to: "" },
  "uses-a-late-turn": {
    file: "shared/records/rate",
    from: "until: sentAt + waitMs + TURN_VALID_MS",
    to: "until: Infinity",
  },
  "books-over-another-replica": {
    file: "shared/records/rate",
    from: "last ? freeAt(last, intervalMs) : 0",
    to: "0",
  },
  "abandons-a-successors-lease": {
    file: "shared/records/lease",
    from: "if (isInDoubt &&",
    to: "if (false &&",
  },
  "adopts-for-a-deleted-primary": {
    file: "shared/runtime/adoption",
    from: 'job.owner === "soft" && !wasWrittenFor',
    to: "false && !wasWrittenFor",
  },
  "ignores-leases": {
    file: "shared/records/lease",
    from: "const heldFor = taken ?",
    to: "const heldFor = false ?",
  },
};
