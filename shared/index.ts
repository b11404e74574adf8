// All that the author of a function imports.
export { z } from "zod";
export { ApiError, NotAuthorizedError, NotCapturedError, TerminalError } from "./api/errors.js";
export { defineFunction } from "./api/function.js";
export { defineKind } from "./api/kind.js";
export { childName } from "./api/names.js";
export { typedKind } from "./api/typed-kind.js";
export { defineExternalFunction } from "./external/define.js";
export type { AdmissionRequest } from "./api/admission.js";
export type { Context } from "./api/context.js";
export type { SluiceFunction, StandaloneFunction } from "./api/function.js";
export type { ObjectOf, TypedKind } from "./api/infer.js";
export type { DefinedKind } from "./api/kind.js";
export type { KubeObject } from "./api/objects.js";
