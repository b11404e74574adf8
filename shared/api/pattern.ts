// The API server reads a CRD's patterns with Go's regexp, which lacks some of JavaScript's syntax and gives some
// another meaning. A translated pattern matches every text that the original does.

const TOKEN =
  /\\u\{\w+\}|\\u[\dA-Fa-f]{4}|\\x[\dA-Fa-f]{2}|\\[pP]\{[^}]*\}|\\.|\(\?<?[=!]|\(\?<[^>]+>|\[\^?\]?|\{\d+,?\d*\}|./gsu;
const SHARED_ESCAPE = /^\\([dDwWsSbBfnrtv]|x..|[^A-Za-z\d\P{ASCII}])$/su;
const CATEGORY = /^\\[pP]\{[A-Z][a-z]?\}$/;
const MAX_REPEAT = 1000;
/** Go's own \s has only five ASCII characters. */
const SPACES = String.raw`\v\x{FEFF}\p{Z}\s`;

/** `regex` in Go's syntax, or the part of it that Go cannot read. */
export function goPattern(regex: RegExp): { pattern: string } | { unsupported: string } {
  const [flag] = /[vy]/.exec(regex.flags) ?? [];
  if (flag) return { unsupported: `the flag ${flag}` };
  let pattern = "";
  let inClass = false;
  for (const { 0: token, index } of regex.source.matchAll(TOKEN)) {
    const translated = token.startsWith("\\")
      ? escape(token, inClass, regex.unicode)
      : inClass
        ? member(token, regex.source.slice(index + token.length))
        : syntax(token);
    if (translated === undefined) return { unsupported: token };
    pattern += translated;
    if (!token.startsWith("\\")) inClass = inClass ? !token.endsWith("]") : token.startsWith("[");
  }
  const flags = regex.flags.replace(/[^ims]/g, "");
  return { pattern: [flags ? `(?${flags}:${pattern})` : pattern, ...disputed(regex)].join("|") };
}

function escape(token: string, inClass: boolean, unicode: boolean): string | undefined {
  if (/^\\u./.test(token)) {
    // Go sees whole characters, never the halves of a surrogate pair.
    const isForeign = /^\\ud[89a-f]/i.test(token) || (token.includes("{") && !unicode);
    return isForeign ? undefined : `\\x{${token.replace(/^\\u|[{}]/g, "")}}`;
  }
  if (token === "\\s") return inClass ? SPACES : `[${SPACES}]`;
  if (inClass && /^\\b$/i.test(token)) return undefined;
  return SHARED_ESCAPE.test(token) || (unicode && CATEGORY.test(token)) ? token : undefined;
}

/** A token inside [...]. To JavaScript, the dash in [a-\d] is no range. */
function member(token: string, rest: string): string {
  return token === "-" && /^\\[dsw]/i.test(rest) ? "\\-" : token.replace("[", "\\[");
}

function syntax(token: string): string | undefined {
  if (/^\(\?<?[=!]$|^\[\^?\]$/.test(token)) return undefined;
  if (token.startsWith("(?<")) return "(?:";
  const counts = token.startsWith("{") ? (token.match(/\d+/g) ?? []) : [];
  return counts.some((count) => Number(count) > MAX_REPEAT) ? undefined : token.replace(/\b0+\B/g, "");
}

/** Patterns for the texts that Go might refuse though JavaScript accepts them. The CRD admits those, for zod to judge. */
function disputed({ source, unicode, ignoreCase, multiline }: RegExp): string[] {
  const foldsOtherwise = ignoreCase && (unicode ? /\\[bB]/ : /\[\^|\\W/).test(source);
  const cases: [boolean, string][] = [
    // JavaScript has more characters that end a line.
    [multiline, String.raw`[\r\x{2028}\x{2029}]`],
    // It does not take the Kelvin sign for a "k", unless it has the flag u; and [^\S] holds its further spaces.
    [foldsOtherwise || /\[\^(\\.|[^\]])*\\S/.test(source), String.raw`\v|[^\x00-\x7F]`],
    // It folds case after it negates a category, and Go before.
    [ignoreCase && source.includes("\\P"), String.raw`[\pL\pM]`],
    // The API server may have an older Unicode, in which a character is not yet assigned.
    [/\\p/i.test(source), String.raw`[^\pL\pM\pN\pP\pS\pZ\p{Cc}\p{Cf}\p{Co}]`],
    [!unicode && maySplitPair(source), String.raw`[\x{10000}-\x{10FFFF}]`],
  ];
  return cases.flatMap(([applies, pattern]) => (applies ? [pattern] : []));
}

/** Without the flag u, an emoji is two characters to JavaScript: /^..$/ matches one. */
function maySplitPair(source: string): boolean {
  if (/[\ud800-\uffff]|\\u[d-fD-F]|\\B/.test(source)) return true;
  // How many characters must be matched by parts that take half an emoji.
  let needed = 0;
  for (const [, part, optional, least = 1] of source.matchAll(
    /(\\.|\[(?:\\.|[^\]])*\]|.)(?:([*?])|\{(\d+))?/gs,
  ))
    if (/^\.$|^\[\^|\\[DSW]/.test(part!) && !optional) needed += Number(least);
  return needed > (source.includes("){") ? 0 : 1);
}
