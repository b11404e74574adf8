// Puts a check in front of a method of Node's own. Code that has no guard passes straight through.
import { currentGuard, type Guard } from "../util/guarded.js";

type Check<Self> = (call: { self: Self; args: unknown[]; guard: Guard; proceed: () => unknown }) => unknown;

export function intercept<Self extends object>(owner: Self, method: string, check: Check<Self>): void {
  const original = Reflect.get(owner, method) as (...args: unknown[]) => unknown;
  Reflect.set(owner, method, function (this: Self, ...args: unknown[]): unknown {
    const guard = currentGuard();
    if (!guard) return original.apply(this, args);
    return check({ self: this, args, guard, proceed: () => original.apply(this, args) });
  });
}

/** As `intercept`, for a method that may refuse by throwing. */
export function interceptByThrowing<Self extends object>(
  owner: Self,
  method: string,
  targetOf: (args: unknown[], self: Self) => string | undefined,
): void {
  intercept(owner, method, ({ self, args, guard, proceed }) => {
    const target = targetOf(args, self);
    const refusal = target === undefined ? undefined : guard(target);
    if (refusal) throw refusal;
    return proceed();
  });
}
