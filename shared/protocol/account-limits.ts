// What one team's NATS account may have, beside its storage.
export const ACCOUNT_LIMITS = {
  connections: 256,
  /** Sluice has seven. */
  streams: 16,
  consumers: 2000,
};
