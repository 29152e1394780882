// Draws a run's page. Its data reaches the document only as text nodes, by way of `element`.

/**
 * @typedef {[time: string, kind: string, status: string, subject: string, note: string, ms: ?number, detail: string]} Moment
 * @typedef {Node | string | number | null | undefined | false} Child
 * @typedef {{text?: string, cut?: boolean, size: number}} Preview
 * @typedef {{layer: string, in_force: boolean, waived: boolean, evidence: string}} Layer
 * @typedef {{tool: string, subject: string, arguments: string, success: boolean, outcome: string, result: string}} Action
 * @typedef {object} Run The digest that `runs show --json` prints, with what only the page shows.
 * @property {string} name
 * @property {string} verdict
 * @property {string} command
 * @property {string} timestamp_utc
 * @property {string} image_name
 * @property {?number} exit_code
 * @property {boolean} clean
 * @property {number} refused_count
 * @property {number} left_out
 * @property {string} replay_difference
 * @property {?{recording: string}} replays
 * @property {{status: string, detail: string}} verification
 * @property {{what: string, count: number}[]} refused
 * @property {{topic: string, text: string, line: ?number, reason: string}[]} allowed
 * @property {Record<string, {summary: string, calls: number}>} calls
 * @property {Action[]} actions
 * @property {Record<string, {summary: string, missing: string[], layers: Layer[]}>} containment
 * @property {Record<string, Record<string, number>>} models
 * @property {?{summary: string, flagged: string[], changes: string[]}} workspace
 * @property {?{text: string, cut: boolean}} diff
 * @property {{count: number, files: (Preview & {path: string})[]}} output
 * @property {(?(Preview & {name: string}))[]} streams
 */

const PAGE = 100;
/** @type {Run} */
const run = JSON.parse(document.getElementById("run")?.textContent ?? "");
/** @type {Moment[]} */
const moments = JSON.parse(document.getElementById("moments")?.textContent ?? "");

/** Spells out the characters that hide or reorder text. @param {string} text */
const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => {
    const code = c.charCodeAt(0);
    return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} classes @param {Child[]} children
 */
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  for (const child of children) {
    if (child || child === 0) made.append(child instanceof Node ? child : visible(String(child)));
  }
  return made;
}

/** @param {number} count @param {string} noun */
const countOf = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} title @param {Child[]} children */
const section = (title, ...children) => element("section", "", element("h2", "", title), ...children);

/** @param {string[]} head @param {Child[][]} rows */
const table = (head, rows) =>
  element(
    "table",
    "",
    element("tr", "", ...head.map((cell) => element("th", "", cell))),
    ...rows.map((row) => element("tr", "", ...row.map((cell) => element("td", "", cell)))),
  );

/** Its content is made when it is first opened. @param {Child[]} title @param {() => Child} content */
function fold(title, content, open = false) {
  const made = element("details", "", element("summary", "", ...title));
  const fill = () => made.append(element("div", "", content()));
  if (open) fill();
  else made.addEventListener("toggle", fill, { once: true });
  made.open = open;
  return made;
}

/** @param {string} text */
function patch(text) {
  const made = element("pre", "");
  for (const lines of text.match(/(^\+.*\n?)+|(^-.*\n?)+|(^[^+-][^\n]*\n?)+|[^\n]*\n?/gm) ?? [])
    made.append(element("span", { "+": "added", "-": "removed" }[lines.charAt(0)] ?? "", lines));
  return made;
}

function verdict() {
  const { status, detail } = run.verification;
  const trust = status === "intact" ? "ok" : status === "failed" ? "refused" : "failed";
  const missing = Object.values(run.containment).flatMap((check) => check.missing);
  const checked = Object.keys(run.containment).length;
  const worst = run.refused.slice(0, 3).map(({ what }) => what);
  /** @type {[string, string, Child][]} */
  const facts = [
    ["Record", trust, `${status}: ${detail}`],
    missing.length
      ? ["Containment", "refused", `NOT in force: ${[...new Set(missing)].join(", ")}`]
      : [
          "Containment",
          checked ? "ok" : "failed",
          checked ? `all layers in force in ${countOf(checked, "container")}` : "not checked",
        ],
    [
      "Refused",
      worst.length ? "refused" : "",
      worst.length
        ? `${run.refused_count}: ${worst.join("; ")}${run.refused.length > 3 ? "; and more" : ""}`
        : "nothing",
    ],
    [
      "Calls",
      "",
      Object.entries(run.calls)
        .map(([service, { summary }]) => `${service}: ${summary}`)
        .join(" · "),
    ],
    ["Workspace", run.workspace?.flagged.length ? "failed" : "", run.workspace?.summary],
    ["Replays", "", run.replays?.recording],
    [
      "Command",
      "code",
      run.command.length > 300
        ? fold([`${run.command.slice(0, 120)}…`], () => element("pre", "", run.command))
        : run.command,
    ],
  ];
  const rows = facts
    .filter((fact) => fact[2])
    .map(([name, tone, text]) => element("tr", "", element("th", "", name), element("td", tone, text)));
  return element(
    "header",
    run.clean ? "ok" : run.exit_code === 0 && trust !== "refused" ? "failed" : "refused",
    element("h1", "", run.verdict, trust === "refused" && " (the record fails its check)"),
    element("p", "", element("span", "dim", `${run.name} · ${run.timestamp_utc} · ${run.image_name}`)),
    element("table", "", ...rows),
  );
}

function allowed() {
  const topics = [...new Set(run.allowed.map(({ topic }) => topic))].map((topic) => {
    const own = run.allowed.filter((each) => each.topic === topic);
    const rows = own.map(({ text, line, reason }) => [
      text,
      element("span", "dim", line && line > 0 ? `line ${line}: ${reason}` : reason),
    ]);
    return fold(
      [topic, element("span", "dim", ` · ${own.length}`)],
      () => table([], rows),
      own.length < 12 && /^(Network|Replay)/.test(topic),
    );
  });
  return section("What was allowed", ...topics);
}

function containment() {
  /** @param {Layer} layer */
  const row = ({ layer, in_force, waived, evidence }) => [
    layer,
    element("span", in_force ? "ok" : "refused", in_force ? "in force" : waived ? "waived" : "MISSING"),
    element("span", "dim", evidence),
  ];
  const checks = Object.entries(run.containment).map(([name, { summary, missing, layers }]) =>
    fold(
      [`${name}: `, element("span", missing.length ? "refused" : "ok", summary)],
      () => table([], layers.map(row)),
      missing.length > 0,
    ),
  );
  return section("Containment checks", ...checks, !checks.length && "The run ended before any check.");
}

/** @param {Moment} moment */
function momentRow([time, kind, status, subject, note, ms, detail]) {
  const since = (Date.parse(time) - Date.parse(run.timestamp_utc)) / 1000;
  const cells = [
    ["dim", `${since.toFixed(2)} s`],
    ["dim", kind],
    [status, status],
    ["code", subject],
    ["dim", note],
    ["dim", ms === null ? "" : `${ms} ms`],
  ];
  const made = fold(
    cells.map(([classes, text]) => element("span", classes, text)),
    () => {
      try {
        return element("pre", "", JSON.stringify(JSON.parse(detail), null, 2));
      } catch {
        return element("pre", "", `${detail}… events.jsonl has all of it.`);
      }
    },
  );
  made.className = `moment ${status}`;
  return made;
}

/** Only one page of it is in the document at a time. */
function timeline() {
  /** @param {string} label @param {string[]} values */
  const choice = (label, values) => {
    const made = element("select", "", new Option(`Any ${label}`, ""), ...values.map((value) => new Option(value)));
    made.ariaLabel = label;
    return made;
  };
  const kind = choice("kind", ["model", "action", "tool", "api", "egress", "run"]);
  const status = choice("status", ["refused", "failed", "ok"]);
  const search = Object.assign(element("input", "search"), {
    type: "search",
    placeholder: "Filter by any text",
    ariaLabel: "text",
  });
  const [earlier, later] = [element("button", "", "Earlier"), element("button", "", "Later")];
  const [place, list] = [element("output", "dim"), element("div", "")];
  let shown = moments.sort((a, b) => (a[0] < b[0] ? -1 : a[0] > b[0] ? 1 : 0));
  let first = 0;

  /** @param {number} from */
  const draw = (from) => {
    first = from;
    const page = shown.slice(first, first + PAGE);
    list.replaceChildren(...page.map(momentRow));
    place.textContent = page.length
      ? `${first + 1}–${first + page.length} of ${shown.length.toLocaleString("en")}`
      : "No match";
    earlier.disabled = first === 0;
    later.disabled = first + PAGE >= shown.length;
  };
  const filter = () => {
    const text = new RegExp(search.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    shown = moments.filter(
      (each) =>
        (!kind.value || each[1] === kind.value) &&
        (!status.value || each[2] === status.value) &&
        (text.test(each[3]) || text.test(each[4]) || text.test(each[6])),
    );
    draw(0);
  };
  for (const control of [kind, status, search]) control.addEventListener("input", filter);
  earlier.addEventListener("click", () => draw(first - PAGE));
  later.addEventListener("click", () => draw(first + PAGE));
  draw(0);
  return section(
    "Timeline",
    element("div", "controls", kind, status, search, place, earlier, later),
    list,
    run.left_out > 0 &&
      element("p", "failed", `${countOf(run.left_out, "later event")} left out; events.jsonl has them.`),
  );
}

/** @param {Action} action */
function actionRow({ tool, subject, arguments: given, success, outcome, result }) {
  const made = fold(
    [
      element("span", success ? "ok" : "failed", outcome),
      element("span", "dim", tool),
      element("span", "code", subject),
      element("span", "code dim", result.trim().split("\n").at(-1)),
    ],
    () => element("div", "", element("pre", "", given), result && element("pre", "", result)),
  );
  made.className = `action ${success ? "" : "failed"}`;
  return made;
}

function actions() {
  if (run.actions.length === 0) return null;
  const earlier = run.calls.actions.calls - run.actions.length;
  return section(
    "What the agent did",
    element(
      "p",
      "dim",
      "The model's tool calls, with the results that the agent sent it. This is the agent's own account.",
    ),
    earlier > 0 && element("p", "failed", `${countOf(earlier, "earlier call")} left out; actions.jsonl has them.`),
    ...run.actions.map(actionRow),
  );
}

function tokens() {
  const rows = Object.entries(run.models).map(([model, spent]) => [
    model + (spent.estimated_calls ? " (some estimated)" : ""),
    ...["calls", "input_tokens", "cache_read_tokens", "output_tokens", "total_tokens"].map((key) =>
      spent[key].toLocaleString("en"),
    ),
  ]);
  return (
    rows.length > 0 && section("Tokens", table(["Model", "Calls", "Input", "From the cache", "Output", "Total"], rows))
  );
}

function workspace() {
  if (!run.workspace) return null;
  const { summary, flagged, changes } = run.workspace;
  const diff = run.diff?.text ?? "";
  return section(
    "Workspace",
    ...flagged.map((line) => element("p", "code refused", line)),
    changes.length ? fold([summary], () => element("pre", "", changes.join("\n"))) : summary,
    diff && fold(["Diff"], () => patch(diff), diff.length < 100_000),
    run.diff?.cut &&
      element("p", "failed", `The diff is cut short; \`mcpsidecar runs diff ${run.name}\` has all of it.`),
  );
}

/** @param {string} name @param {Preview} file @param {string} part What is shown of a long one. */
function preview(name, { size, text, cut }, part) {
  const title = [
    element("span", "code", name.replaceAll("\n", "\\n")),
    element("span", "dim", ` · ${countOf(size, "byte")}${cut ? `, of which ${part} is shown` : ""}`),
  ];
  return text ? fold(title, () => element("pre", "", text), name === "answer.txt") : element("p", "", ...title);
}

function output() {
  const { count, files } = run.output;
  return section(
    "Output",
    ...files.map((file) => preview(file.path, file, "the start")),
    count > files.length && element("p", "dim", `and ${countOf(count - files.length, "more file")}`),
    count === 0 && element("p", "dim", "No files."),
    ...run.streams.map((stream) => stream && preview(stream.name, stream, "the end")),
  );
}

document.title = visible(`${run.name}: ${run.verdict}`);
document.body.append(
  element(
    "main",
    "",
    verdict(),
    run.replay_difference && section("Difference from the recording", patch(run.replay_difference)),
    actions(),
    workspace(),
    element("div", "pair", allowed(), containment()),
    timeline(),
    tokens(),
    output(),
  ),
);
