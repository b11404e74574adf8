// Faults that Sluice once had, each as an edit of the source. `npm run sim -- --mutant NAME` puts one back, which shows
// that the checker can fail, and how soon. test/unit/sim.test.ts keeps each edit in step with the source.
export const MUTANTS: Record<string, { file: string; from: string; to: string }> = {
  "deletes-restored-child": {
    file: "shared/protocol/marks",
    from: "if (annotations?.[BINDING] !== undefined)",
    to: "if (owner) return true; if (annotations?.[BINDING] !== undefined)",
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
    file: "shared/runtime/writes",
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
  "ignores-leases": {
    file: "shared/records/lease",
    from: "const heldFor = taken ?",
    to: "const heldFor = false ?",
  },
};
