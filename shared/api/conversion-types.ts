// What a version's `toStored` and `fromStored` are given, and what they return.
import type { Metadata } from "./objects.js";

/**
 * `T`, in which any field may be undefined. For a server-side apply, the API server converts the part of an object
 * that one manager owns. A required field stays required, so that a conversion cannot forget it.
 */
type Sparse<T> = T extends readonly (infer Item)[]
  ? Sparse<Item>[]
  : T extends object
    ? { [Field in keyof T]: Sparse<T[Field]> | undefined }
    : T;

/** The fields of one version. */
export interface Content {
  spec: unknown;
  status: unknown;
}

type TextMap = Record<string, string | undefined>;

/** Turns one version of an object into another. It must be pure, and cannot wait. */
export type Conversion<From extends Content = Content, To extends Content = Content> = (object: {
  metadata: Partial<Metadata>;
  spec: Sparse<From["spec"]>;
  status: Sparse<From["status"]>;
}) => {
  spec: Sparse<To["spec"]>;
  /** Left out, it stays as it is. `conditions` and `observedGeneration` always do. */
  status?: Sparse<To["status"]>;
  /** Each of the two that is given replaces the object's. An annotation can keep what a version has no field for. */
  metadata?: { labels?: TextMap; annotations?: TextMap };
};
