// The times that processes must agree on, also across releases. Together they give the guarantee that a dead replica
// delays its keys by 6 s at most.

/** Others may take a lease this long after its last renewal, by NATS's clock. */
export const LEASE_MS = 5000;
/** Its holder gives it up a little sooner, by its own clock. */
export const LEASE_VALID_MS = 4500;
export const LEASE_RENEW_MS = 1000;

/** A message whose holder has not answered for this long goes to another replica. */
export const ACK_WAIT_MS = 4000;
/** Nothing waits for an ack, so a client gathers them, and sends them this often. */
export const ACKS_EVERY_MS = 200;
/** How long the server holds a pull. Less than the wait for an ack, so a frozen replica is not sent a message again. */
export const PULL_EXPIRES_MS = 2000;
/** How much longer a client waits for the end of a pull. */
export const PULL_GRACE_MS = 1000;
/** How often a holder says that it is still at work. */
export const IN_PROGRESS_MS = 1000;

/** How often the workers of a revision show that they are alive, and how long that counts. */
export const HEARTBEAT_MS = 2000;
export const ALIVE_MS = 3 * HEARTBEAT_MS;
