// The soak's account has a limit, so that a fault can fill it.
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { FullError } from "../../shared/ports/bus.js";
import { eventually } from "../support/wait.js";

/** Each of the three copies counts. */
export const LIMITED_ACCOUNT = `
  accounts { soak { jetstream { max_file: 96Mi }, users: [{ user: soak, password: soak }] } }
  no_auth_user: soak`;

/** Leaves no room for even a lease while `outage` lasts. */
export async function fillAccount(url: string, outage: () => Promise<unknown>): Promise<void> {
  const bus = await connectNats({ url }, "filler");
  // An earlier fault may have left NATS without its streams or their leaders.
  const patiently = <T>(request: () => Promise<T>) => eventually(async () => [await request()], 60_000);
  const isStored = (subject: string, bytes: number) =>
    bus.publish(subject, "x".repeat(bytes)).then(
      () => true,
      (error) => (error instanceof FullError ? false : Promise.reject(error)),
    );
  try {
    for (const bytes of [500_000, 5000, 1])
      for (
        let index = 0;
        (await patiently(() => isStored(`readers.filler.${bytes}.${index}`, bytes)))[0];
        index++
      );
    await outage();
    await patiently(() => bus.purge("READERS", "readers.filler.>"));
  } finally {
    await bus.close();
  }
}
