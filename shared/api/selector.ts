// Label selectors, read as the API server reads them, so that a worker and a list agree on what matches.
import { UsageError } from "./errors.js";
import { isDnsSubdomain } from "./names.js";

/** A selector as Kubernetes objects hold it. */
interface LabelSelector {
  readonly matchLabels?: Readonly<Record<string, string>> | undefined;
  readonly matchExpressions?: readonly Expression[] | undefined;
}

interface Expression {
  readonly key: string;
  /** "In", "NotIn", "Exists" or "DoesNotExist". */
  readonly operator: string;
  readonly values?: readonly string[] | undefined;
}

/** Text such as `tier=web,env in (qa,prod)`, labels that must all be present, or a Kubernetes LabelSelector. */
export type Selector = string | Readonly<Record<string, string>> | LabelSelector;

type Labels = Record<string, string> | undefined;
type Refuse = (why: string) => never;

const WORD = String.raw`[^\s!=<>(),]`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*(${WORD}+)$`);
const COMPARISON = new RegExp(String.raw`^(${WORD}+)\s*(==?|!=|<|>)\s*(${WORD}*)$`);
const MEMBERSHIP = new RegExp(String.raw`^(${WORD}+)\s+(in|notin)\s*\(([^()]*)\)$`);
const COMMA_OUTSIDE_PARENTHESES = /,(?![^()]*\))/;
const NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const NAME_RULE = 'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

/** The text form of a selector. Throws if Kubernetes would refuse it. */
export function selectorText(selector: Selector): string {
  if (typeof selector === "string") {
    compileSelector(selector);
    return selector.trim();
  }
  const refuse = refusing(selector);
  if (!isMap(selector)) refuse("it must be text, a map of labels, or a LabelSelector");
  // "matchLabels" is a valid label too, but a label's value is a string.
  const isPart = ([key, value]: [string, unknown]): boolean =>
    (key === "matchLabels" || key === "matchExpressions") && typeof value !== "string";
  if (!Object.entries(selector).some(isPart)) return labelTerms(selector, refuse).sort().join(",");

  const stray = Object.entries(selector).find((entry) => !isPart(entry));
  if (stray) refuse(`${JSON.stringify(stray[0])} belongs under matchLabels`);
  const { matchLabels, matchExpressions } = selector as LabelSelector;
  if (!isMap(matchLabels ?? {})) refuse("matchLabels must be a map of labels");
  if (!Array.isArray(matchExpressions ?? [])) refuse("matchExpressions must be an array");
  const expressions = (matchExpressions ?? []).map((expression) => expressionTerm(expression, refuse));
  return [...labelTerms(matchLabels ?? {}, refuse), ...expressions].sort().join(",");
}

function isMap(value: unknown): boolean {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function labelTerms(labels: object, refuse: Refuse): string[] {
  return Object.entries(labels).map(([key, value]: [string, unknown]) => {
    if (typeof value !== "string") refuse(`the value of ${JSON.stringify(key)} must be a string`);
    return `${checkedKey(key, refuse)}=${checkedValue(value, refuse)}`;
  });
}

function expressionTerm(expression: Expression, refuse: Refuse): string {
  if (typeof expression?.key !== "string") refuse("each of matchExpressions needs a key");
  const key = checkedKey(expression.key, refuse);
  const { operator } = expression;
  const values = expression.values ?? [];
  if (!Array.isArray(values) || values.some((value) => typeof value !== "string"))
    refuse(`the values of ${JSON.stringify(key)} must be an array of strings`);
  if (operator === "Exists" || operator === "DoesNotExist") {
    if (values.length > 0) refuse(`${operator} takes no values`);
    return operator === "Exists" ? key : `!${key}`;
  }
  if (operator !== "In" && operator !== "NotIn")
    refuse(`the operator of ${JSON.stringify(key)} must be In, NotIn, Exists or DoesNotExist`);
  if (values.length === 0) refuse(`${operator} needs at least one value`);
  const distinct = new Set(values.map((value: string) => checkedValue(value, refuse)));
  return `${key} ${operator.toLowerCase()} (${[...distinct].sort().join(",")})`;
}

/** A test for labels. "" matches everything. */
export function compileSelector(text: string): (labels: Labels) => boolean {
  const requirements = requirementsOf(text);
  return (labels = {}) =>
    requirements.every(({ key, holds }) => holds(Object.hasOwn(labels, key) ? labels[key] : undefined));
}

/** The labels that every match has, by key. With `values`, the label has one of those. */
export function demandedLabels(text: string): Pick<Requirement, "key" | "values">[] {
  const demands = requirementsOf(text).filter(({ holds }) => !holds(undefined));
  return demands.sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key));
}

/** As a LabelSelector's `matchExpressions`, which have no `<` or `>`. */
export function matchExpressions(text: string): { key: string; operator: string; values?: string[] }[] {
  return termsOf(text).map((term) => {
    const [, not, present] = PRESENCE.exec(term) ?? [];
    if (present) return { key: present, operator: not ? "DoesNotExist" : "Exists" };
    const [, key = "", operator, operand = ""] = COMPARISON.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
    if (operator === "<" || operator === ">") refusing(text)(`a webhook cannot select by ${operator}`);
    const values = operand.split(",").map((value) => value.trim());
    return { key, operator: operator === "!=" || operator === "notin" ? "NotIn" : "In", values };
  });
}

interface Requirement {
  key: string;
  /** Those that an equality or a set names. */
  values?: string[];
  holds: (value?: string) => boolean;
}

function termsOf(text: string): string[] {
  return text.trim() === "" ? [] : text.split(COMMA_OUTSIDE_PARENTHESES).map((term) => term.trim());
}

function requirementsOf(text: string): Requirement[] {
  return termsOf(text).map((term) => requirement(term, refusing(text)));
}

function requirement(term: string, refuse: Refuse): Requirement {
  const [, not, present] = PRESENCE.exec(term) ?? [];
  if (present) return { key: checkedKey(present, refuse), holds: (value) => (value === undefined) === !!not };

  const [, name, operator, operand = ""] = COMPARISON.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!name) refuse(`expected key, !key, key=value, key!=value or key in (a,b), not ${JSON.stringify(term)}`);
  const key = checkedKey(name, refuse);
  const values = new Set(operand.split(",").map((value) => checkedValue(value.trim(), refuse)));
  if (operator === "<" || operator === ">") {
    const bound = int64(operand) ?? refuse(`${operator} needs an integer, not ${JSON.stringify(operand)}`);
    const holds = (value = ""): boolean => {
      const number = int64(value);
      return number !== undefined && (operator === "<" ? number < bound : number > bound);
    };
    return { key, holds };
  }
  const wanted = operator !== "!=" && operator !== "notin";
  return {
    key,
    values: [...values],
    holds: (value) => (value !== undefined && values.has(value)) === wanted,
  };
}

function int64(text: string): bigint | undefined {
  return /^\d+$/.test(text) && BigInt(text) < 2n ** 63n ? BigInt(text) : undefined;
}

function checkedKey(key: string, refuse: Refuse): string {
  const slash = key.indexOf("/");
  if (NAME.test(key.slice(slash + 1)) && (slash < 0 || isDnsSubdomain(key.slice(0, slash)))) return key;
  refuse(`${JSON.stringify(key)} is not a label key (an optional "dns.prefix/", then ${NAME_RULE})`);
}

function checkedValue(value: string, refuse: Refuse): string {
  if (value === "" || NAME.test(value)) return value;
  refuse(`${JSON.stringify(value)} is not a label value (${NAME_RULE})`);
}

function refusing(selector: Selector): Refuse {
  return (why) => {
    throw new UsageError(`bad label selector ${JSON.stringify(selector)}: ${why}`);
  };
}
