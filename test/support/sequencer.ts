// The slowest files go first, so that none of them runs alone at the end.
import { BaseSequencer, type TestSpecification } from "vitest/node";

const SLOW =
  /\/(soak|seeds|dev|nats-cluster|story-association|story-soft-ownership|admission|ownership|record)\.test\.ts$/;

export class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification) => (SLOW.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}
