// The script of the page that `sluice replay --html` writes. It lays out the report that the page carries.
// The report holds other people's text, so all of it enters the page through `element`, as text nodes.

/** @import { Report, Row, Section, Side } from "../cli/replay/html/model.js" */

const ROW_HEIGHT = 26;
/** Rows drawn beyond each edge of the timeline, so that scrolling shows no gap. */
const SPARE_ROWS = 10;
/** @type {Record<string, string>} */
const LINE_CLASSES = { "+ ": "added", "- ": "removed", "~ ": "changed" };

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const button = (/** @type {string} */ id) => /** @type {HTMLButtonElement} */ (byId(id));
const keyFilter = /** @type {HTMLInputElement} */ (byId("key"));
const outcomeFilter = /** @type {HTMLSelectElement} */ (byId("outcome"));
const timeline = byId("timeline");

/** @type {Report} */
const report = JSON.parse(byId("report").textContent);
/** The rows that pass the filters. */
let listed = report.rows;
/** An index into `listed`. */
let selected = 0;

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children) made.append(child);
  return made;
}

/** @param {Row} row */
const isProblem = (row) => row.marks.length > 0;
/** @param {Row | undefined} row */
const keyOf = (row) => (row?.type === "run" || row?.type === "unsettled" ? row.subject : undefined);
/** @param {Row} row */
const typeOf = (row) => (row.type === "event" ? `event ${row.event}` : row.type);
/** @param {Row} row */
const outcomesOf = (row) => new Set([...(row.after ? [row.after.outcome] : []), ...row.marks]);

// The timeline. Only the rows in view exist as elements, so its length costs nothing.

/** @param {number} index */
function rowElement(index) {
  const row = /** @type {Row} */ (listed[index]);
  const outcome = row.after?.outcome ?? (row.before ? "no longer runs" : "");
  const made = element("div", `row ${row.type}`, [
    element("span", "time", [row.time.slice(-13, -1)]),
    element("span", "type", [typeOf(row)]),
    element("span", "subject", [row.subject]),
    element("span", "text", [row.text]),
    element("span", "dim", row.marks.includes("failed") ? [] : [outcome]),
    ...row.marks.map((mark) => element("span", "mark", [mark === "failed" ? outcome : mark])),
  ]);
  made.id = `row-${index}`;
  made.setAttribute("role", "option");
  made.setAttribute("aria-selected", String(index === selected));
  made.setAttribute("aria-posinset", String(index + 1));
  made.setAttribute("aria-setsize", String(listed.length));
  made.style.top = `${index * ROW_HEIGHT}px`;
  made.style.height = `${ROW_HEIGHT}px`;
  made.addEventListener("click", () => select(index));
  return made;
}

function drawTimeline() {
  const first = Math.max(0, Math.floor(timeline.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const end = Math.min(listed.length, first + Math.ceil(timeline.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
  byId("rows").replaceChildren(...Array.from({ length: end - first }, (_, at) => rowElement(first + at)));
  timeline.setAttribute(
    "aria-activedescendant",
    first <= selected && selected < end ? `row-${selected}` : "",
  );
}

// The details of the selected row.

/** @param {Section} section */
function sectionElement({ heading, lines, isProblem }) {
  return element("div", isProblem ? "section problem" : "section", [
    element("h4", "", [heading]),
    ...lines.map((line) => element("p", LINE_CLASSES[line.slice(0, 2)] ?? "", [line])),
  ]);
}

/**
 * @param {string} heading
 * @param {Side | undefined} side
 */
function sideElement(heading, side) {
  const sections = side?.sections.map(sectionElement) ?? [element("p", "dim", ["It made no such run."])];
  return element("div", "side", [element("h3", "", [heading]), ...sections]);
}

/** @param {Row} row */
function detailsOf(row) {
  const after = row.event === 0 ? ", after the snapshot" : `, after event ${row.event}`;
  const when = `${row.time.replace("T", " ").replace("Z", " UTC")}${row.type === "event" ? "" : after}`;
  const top = [
    element("h2", "", [`${typeOf(row)} ${row.subject}`]),
    element("p", "dim", [when]),
    ...(row.differences ?? []).map(sectionElement),
  ];
  if (row.type === "run" && report.against !== undefined) {
    const sides = [
      sideElement(`Before: ${report.against}`, row.before),
      sideElement(`After: ${report.files}`, row.after),
    ];
    return [...top, element("div", "sides", sides)];
  }
  const sections = row.after?.sections ?? [{ heading: "What happened", lines: [row.text] }];
  return [...top, ...sections.map(sectionElement)];
}

/**
 * Selects the nearest row that exists, and scrolls it into view.
 * @param {number} index
 */
function select(index) {
  selected = Math.max(0, Math.min(listed.length - 1, index));
  const top = selected * ROW_HEIGHT;
  timeline.scrollTop = Math.min(top, Math.max(timeline.scrollTop, top + ROW_HEIGHT - timeline.clientHeight));
  drawTimeline();
  const row = listed[selected];
  const details = row ? element("div", "", detailsOf(row)) : element("p", "dim", ["Nothing to show."]);
  byId("details").replaceChildren(details);
  byId("details").scrollTop = 0;
  button("only").disabled = keyOf(row) === undefined;
}

/**
 * Selects a row in the middle of the view, so that what led to it shows too.
 * @param {number} index
 */
function centre(index) {
  timeline.scrollTop = index * ROW_HEIGHT - timeline.clientHeight / 2;
  select(index);
}

// Filters and jumps.

/** The runs that pass both filters, and the events that caused them. */
function filtered() {
  const [key, outcome] = [keyFilter.value.trim().toLowerCase(), outcomeFilter.value];
  if (key === "" && outcome === "") return report.rows;
  // A whole key means only that key: "web shop/a" does not also find "web shop/a2".
  const isWhole = report.rows.some((row) => keyOf(row)?.toLowerCase() === key);
  /** @param {Row} row */
  const passes = (row) => {
    const own = keyOf(row)?.toLowerCase();
    const hasKey = isWhole ? own === key : own?.includes(key);
    return hasKey && (outcome === "" || outcomesOf(row).has(outcome));
  };
  const runs = new Set(report.rows.filter(passes));
  const causes = new Set([...runs].map((row) => row.cause));
  return report.rows.filter((row) => runs.has(row) || (row.type === "event" && causes.has(row.event)));
}

function applyFilters() {
  const current = listed[selected];
  listed = filtered();
  const problems = listed.filter(isProblem).length;
  const found = problems === 1 ? "1 problem" : `${problems} problems`;
  byId("count").textContent = `${listed.length} of ${report.rows.length} rows, ${found}`;
  button("first").disabled = button("next").disabled = problems === 0;
  byId("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  centre(current ? listed.indexOf(current) : 0);
}

/**
 * @param {string} key
 * @param {string} outcome
 */
function setFilters(key, outcome) {
  keyFilter.value = key;
  outcomeFilter.value = outcome;
  applyFilters();
  timeline.focus();
}

/**
 * Goes to the first problem at or after `start`. Past the last problem, it starts again from the top.
 * @param {number} start
 */
function jump(start) {
  const later = listed.findIndex((row, index) => index >= start && isProblem(row));
  const index = later >= 0 ? later : listed.findIndex(isProblem);
  if (index >= 0) centre(index);
}

// The keyboard, and the start.

const pageOfRows = () => Math.max(1, Math.floor(timeline.clientHeight / ROW_HEIGHT) - 1);

/** @type {Record<string, () => void>} */
const MOVES = {
  ArrowDown: () => select(selected + 1),
  ArrowUp: () => select(selected - 1),
  PageDown: () => select(selected + pageOfRows()),
  PageUp: () => select(selected - pageOfRows()),
  Home: () => select(0),
  End: () => select(listed.length - 1),
};
/** @type {Record<string, () => void>} */
const IN_FILTERS = { Escape: () => setFilters("", "") };
/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  ...IN_FILTERS,
  f: () => jump(0),
  n: () => jump(selected + 1),
  o: () => setFilters(keyOf(listed[selected]) ?? keyFilter.value, ""),
  "/": () => {
    keyFilter.focus();
    keyFilter.select();
  },
};

/** @param {KeyboardEvent} event */
function actionOf({ target, key }) {
  if (target === keyFilter && key === "Enter") return () => timeline.focus();
  if (target === keyFilter || target === outcomeFilter) return IN_FILTERS[key];
  // In the details, the arrows scroll.
  return SHORTCUTS[key] ?? (target === byId("details") ? undefined : MOVES[key]);
}

document.addEventListener("keydown", (event) => {
  const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
for (const [id, key] of Object.entries({ first: "f", next: "n", only: "o" })) {
  button(id).setAttribute("aria-keyshortcuts", key);
  button(id).addEventListener("click", () => SHORTCUTS[key]?.());
}
for (const filter of [keyFilter, outcomeFilter]) filter.addEventListener("input", applyFilters);
timeline.addEventListener("scroll", drawTimeline);
window.addEventListener("resize", drawTimeline);

document.title = `Replay of ${report.capture}`;
const against = report.against === undefined ? "" : `, against ${report.against}`;
byId("title").textContent = `${document.title} with ${report.files}${against}`;
byId("summary").textContent = report.summary;
for (const outcome of [...new Set(report.rows.flatMap((row) => [...outcomesOf(row)]))].sort())
  outcomeFilter.append(element("option", "", [outcome]));
setFilters("", "");
