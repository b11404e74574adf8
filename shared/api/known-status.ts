// Makes an unknown field in a returned status a compile error. TypeScript does not look for such fields in what a
// callback returns, so the callback's own type is inferred and searched. Only a kind from `typedKind` asks for this:
// with any other kind, a status with a field too many has always compiled.

/** Infers a definition's `Status` from its kind, and the types of its two handlers. */
export interface Handlers<Status, Reconcile, Finalize> {
  for: { readonly "~status"?: Status } | object;
  reconcile?: Inferring<Reconcile>;
  finalize?: Inferring<Finalize>;
}

/** Infers `T`, and is then `unknown`. Against an intersection of two types, any Promise would pass for a result. */
type Inferring<T> = unknown extends T ? T : unknown;

/** As the type of `this`, it admits a call whose handlers return only fields of `Status`, and else names the others. */
export type OnlyKnownStatus<Status, Reconcile, Finalize> = NoInfer<
  unknown extends Status
    ? unknown
    : Complaint<UnknownFields<StatusIn<ResultOf<Reconcile> | ResultOf<Finalize>>, Status, "status">>
>;

type Complaint<Path extends string> = [Path] extends [never] ? unknown : `the kind has no field ${Path}`;

type ResultOf<Handler> = Handler extends (...args: never) => infer Result ? Awaited<Result> : never;

type StatusIn<Result> = Result extends { status?: infer Status } ? Status : never;

/** The paths of the fields that `Given` has and `Known` lacks. The search ends at `unknown` and `any`. */
type UnknownFields<Given, Known, Path extends string> = unknown extends Given | Known
  ? never
  : Given extends readonly (infer Item)[]
    ? UnknownFields<Item, Extract<Known, readonly unknown[]>[number], `${Path}[]`>
    : Given extends object
      ? {
          [Field in keyof Given & string]: UnknownIn<
            Given[Field],
            NonNullable<Known>,
            Field,
            `${Path}.${Field}`
          >;
        }[keyof Given & string]
      : never;

type UnknownIn<Value, Parent, Field, Path extends string> = Field extends keyof Parent
  ? UnknownFields<Value, Parent[Field], Path>
  : string extends Field
    ? never
    : Path;
