// The kinds of the samples. Their CRDs are among the sample objects.
const custom = (kind) => ({ apiVersion: "released.example.com/v1", kind });

export const Site = custom("Site");
/** It has no status subresource. */
export const Note = custom("Note");
export const Banner = custom("Banner");
export const Gate = custom("Gate");
export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
