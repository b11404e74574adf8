// The little that field ownership needs of a kind's schema, as a cursor that walks down an object.
import { type Fields, fieldsOf } from "./fields.js";

/**
 * "defined" is a kind from `defineKind`, whose conditions are merged by type. Any other custom kind is taken to be
 * "schemaless": its spec and status preserve unknown fields, so all their lists are replaced whole.
 */
export type Flavour = "built-in" | "defined" | "schemaless";

export class Schema {
  constructor(
    readonly flavour: Flavour,
    private readonly name = "",
    private readonly parent?: Schema,
    /** Whether the schema names this field, as it does not name a list's item or an unknown field. */
    readonly isDeclared = true,
  ) {}

  /** Whether this field is in a custom resource, and outside its metadata. */
  get isCustomContent(): boolean {
    return this.parent?.parent
      ? this.parent.isCustomContent
      : this.flavour !== "built-in" && this.name !== "metadata";
  }

  /** Undefined if the value is only ever replaced whole. */
  fieldsOf(value: unknown): Fields | undefined {
    if (typeof value !== "object" || this.parent?.name === "ownerReferences") return undefined;
    if (Array.isArray(value) && this.flavour === "schemaless" && !this.isDeclared) return undefined;
    return fieldsOf(value, this.name, this.flavour !== "built-in");
  }

  inner(name: string, isListItem: boolean): Schema {
    const isMetadata = this.name === "metadata" && this.isDeclared;
    const isUnknown = this.flavour === "schemaless" && this.parent !== undefined && !isMetadata;
    return new Schema(this.flavour, name, this, !isUnknown && !isListItem);
  }
}
