// Guarantee 2: two runs of a key overlap only if a fault has cost the earlier run its lease.
import type { Fault, Run } from "./history.js";

const LEASE_MS = 5000;
const RENEW_MS = 1000;
/** After NATS nodes are back, they may take this long to elect leaders. */
const ELECTION_MS = 10_000;
/** A client gives up a silent connection after this long. */
const DEAD_LINK_MS = 8000;

/** Whether `fault` cost `first` its lease by the time that `second` began. */
function excuses(fault: Fault, first: Run, second: Run): boolean {
  if (fault.begin > second.begin) return false;
  // The record itself is gone, and a short run ends before it finds that out.
  if (fault.kind === "wipe NATS" && first.begin < fault.end) return true;
  // A run that was killed as it thawed has said nothing, so it must be old enough for its lease to have run out.
  if (!(first.lostLease ?? second.begin - first.begin > LEASE_MS - RENEW_MS)) return false;
  const own = fault.pid === first.pid;
  if (fault.kind === "freeze a worker") return own && first.begin < fault.end + LEASE_MS;
  if (fault.kind === "black-hole NATS") return own && first.begin < fault.end + DEAD_LINK_MS;
  return (
    /^(restart NATS|kill a NATS node|fill the account)$/.test(fault.kind) &&
    first.begin < fault.end + ELECTION_MS
  );
}

export function overlaps(runs: Run[], faults: Fault[]): { excused: number; violations: string[] } {
  const kills = faults.filter(({ kind }) => kind === "kill a worker");
  const endOf = ({ end, pid, begin }: Run) =>
    end ?? kills.find((kill) => kill.pid === pid && kill.end > begin)?.begin ?? Infinity;
  const result = { excused: 0, violations: [] as string[] };
  const open = new Map<string, Run[]>();
  for (const second of runs.toSorted((a, b) => a.begin - b.begin)) {
    const going = (open.get(second.key) ?? []).filter((run) => endOf(run) > second.begin);
    open.set(second.key, [...going, second]);
    for (const first of going) {
      if (faults.some((fault) => excuses(fault, first, second))) result.excused++;
      else
        result.violations.push(
          `${second.key} ran twice at once: in ${first.pid} from ${first.begin}, and in ${second.pid} from ${second.begin}`,
        );
    }
  }
  return result;
}
