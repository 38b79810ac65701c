// The list of findings, to filter, search and link to.
const LINK_PREFIX = "#finding-";
const PAGE_SIZE = 100;
const MOST_NOTES_SHOWN = 8; // where there are only notes; more would hide the rest of the page
const linkTo = (finding) => LINK_PREFIX + finding.fingerprint.replace(":", "-");
const frameAt = (entry) => data.frames[entry < 0 ? -1 - entry : entry];
const frameText = ([place, name]) => (name ? `${place} in ${name}` : place);

function excerptView(excerpt) {
  if (!excerpt) return null;
  const [file, at] = excerpt;
  const lines = [];
  for (let line = at - 3; line <= at + 3; line++) {
    const text = data.sources[file][line];
    if (text !== undefined) lines.push(html("span", { class: line === at && "at" }, html("i", {}, line), text));
  }
  return html("pre", { class: "excerpt", tabindex: 0 }, lines);
}

// Runs of frames that are not the user's are folded.
function stackView(index) {
  const runs = [];
  for (const entry of data.stacks[index]) {
    if (!runs.length || runs.at(-1)[0] < 0 !== entry < 0) runs.push([]);
    runs.at(-1).push(entry);
  }
  const lines = (run) => run.map((entry) => html("div", {}, frameText(frameAt(entry))));
  const others = (run) => fold({ class: "soft" }, `${counted(run.length, "frame")} in libraries`, () => lines(run));
  return html("div", { class: "code" }, runs.map((run) => (run[0] < 0 ? others(run) : lines(run))));
}

function overlapView({ earlier, later, offset }, isStale) {
  const low = Math.min(0, offset);
  const high = Math.max(earlier, offset + later);
  const percent = (length) => `${(100 * length) / (high - low)}%`;
  const range = (start, end, style, look = false) =>
    html("span", { class: look, style: `left:${percent(start - low)};width:${percent(end - start)};${style}` });
  const row = (label, ...ranges) => [html("span", {}, label), html("span", { class: "track" }, ranges)];
  const shared = [Math.max(0, offset), Math.min(earlier, offset + later)];
  const signed = (value) => (value ? `${value < 0 ? "−" : "+"}${bytes(Math.abs(value))}` : "0");
  return html("div", { class: "ranges", role: "group", "aria-label": "The ranges, by address" },
    isStale && row("host memory, gone", range(0, earlier, "", "gone")),
    row(`${isStale ? "still mapped" : "mapped earlier"}: ${bytes(earlier)}`, range(0, earlier, "background:var(--s0)")),
    later > 0 && row(`mapped later: ${bytes(later)}`, range(offset, offset + later, "background:var(--s1)")),
    later > 0 && row(`overlap: ${bytes(shared[1] - shared[0])}`, range(...shared, "", "clash")),
    html("span"),
    html("span", { class: "ends" }, html("span", {}, signed(low)), html("span", {}, signed(high))),
  );
}

function findingBody(finding) {
  const pathName = (index, count) =>
    finding.paths.length > 1 ? `Call path ${index + 1} (${counted(count, "time")})` : "Call stack";
  const help = (text, command) =>
    html("div", { class: "help" }, html("b", { class: "good" }, "Help: "), text, command && html("pre", { tabindex: 0 }, command));
  return [
    excerptView(finding.excerpt),
    finding.details.map((detail) => html("p", {}, detail)),
    finding.overlap && overlapView(finding.overlap, finding.kind === "stale-mapping"),
    finding.paths.map(([stack, count], index) => fold({}, pathName(index, count), () => stackView(stack))),
    finding.related.map(([sentence, stack, excerpt]) => fold({}, sentence, () => [excerptView(excerpt), stackView(stack)])),
    finding.more > 0 && html("p", { class: "soft" }, `And ${grouped(finding.more)} more; --json lists them.`),
    finding.hint && help(finding.hint),
    finding.remedies.map((remedy) => help(...remedy)),
    html("p", {}, html("a", { class: "permalink", href: linkTo(finding) }, "Link to this finding")),
  ];
}

function findingView(finding, open) {
  const summary = [
    finding.change && html("span", { class: `tag ${finding.change}` }, finding.change),
    html("span", { class: `tag ${finding.severity}` }, `${finding.severity}: ${finding.kind}`),
    html("b", {}, finding.message),
    finding.count > 1 && html("span", { class: "soft" }, ` ×${grouped(finding.count)}`),
    finding.place && html("span", { class: "code" }, finding.place),
  ];
  const attributes = { class: "finding", style: `--edge:var(--${finding.severity})`, "data-link": linkTo(finding), open };
  return fold(attributes, summary, () => findingBody(finding));
}

// Lists the findings of each group together, at the place of the first. Any other is a list of one.
function byCause(findings) {
  const causes = new Map();
  for (const finding of findings) {
    const key = finding.group?.number ?? finding;
    if (!causes.has(key)) causes.set(key, []);
    causes.get(key).push(finding);
  }
  return [...causes.values()];
}

function causeView(members, index) {
  const [first] = members;
  const open = index < 2 && first.severity !== "note";
  if (members.length === 1) return findingView(first, open);
  const summary = [
    first.change && html("span", { class: `tag ${first.change}` }, first.change),
    html("span", { class: `tag ${first.severity}` }, `${first.severity}: ${first.kind}`),
    html("b", {}, first.group.message),
  ];
  const body = () => paged(html("div"), members, PAGE_SIZE, (member) => findingView(member, false));
  return fold({ class: "finding group", style: `--edge:var(--${first.severity})`, open }, summary, body);
}

function searchText(finding) {
  const callers = finding.paths.flatMap(([stack]) => data.stacks[stack].filter((entry) => entry >= 0).map(frameAt).map(frameText));
  const source = finding.excerpt && data.sources[finding.excerpt[0]][finding.excerpt[1]];
  const parts = [finding.kind, finding.change, finding.message, finding.group?.message, finding.place, source, finding.details, callers];
  return [...parts, finding.related.map(([sentence]) => sentence)].join("\n").toLowerCase();
}

// Opens the finding that the page's address names. One that is filtered out, or on a later page, is shown above the
// list, so that a link neither changes the filters nor has to draw all the findings before its own.
function followFindingLink() {
  const above = fill(document.getElementById("linked"));
  document.querySelector(".finding.linked")?.classList.remove("linked");
  if (!location.hash.startsWith(LINK_PREFIX)) return;
  const finding = data.findings.find((each) => linkTo(each) === location.hash);
  if (!finding) {
    const message = "The linked finding is not in this report. It may have been fixed or suppressed, or its function renamed.";
    fill(above, html("p", { class: "card warning" }, message)).scrollIntoView();
    return;
  }
  let view = document.querySelector(`.finding[data-link="${linkTo(finding)}"]`);
  if (!view) {
    view = findingView(finding, true);
    fill(above, html("p", { class: "soft" }, "The linked finding:"), view);
  }
  for (let each = view; each; each = each.parentElement.closest("details")) each.open = true;
  view.classList.add("linked");
  view.querySelector("summary").focus({ preventScroll: true });
  view.scrollIntoView();
}

function findingsSection() {
  const all = data.findings;
  const linked = html("div", { id: "linked" });
  if (!all.length) return [linked, html("p", { class: "soft" }, "None.")];
  const list = html("div");
  const status = html("span", { class: "soft", role: "status" });
  const search = html("input", { type: "search", placeholder: "Search messages, files, functions  ( / )", "aria-label": "Search", oninput: update });
  const kinds = [...new Set(all.map((finding) => finding.kind))];
  const kind = html("select", { "aria-label": "Kind", onchange: update }, html("option", { value: "" }, "all kinds"), kinds.map((name) => html("option", {}, name)));
  const boxes = {};
  const labels = ["error", "warning", "note"].map((severity) => {
    const count = all.filter((finding) => finding.severity === severity).length;
    const checked = severity !== "note" || data.showNotes || (count === all.length && count <= MOST_NOTES_SHOWN);
    boxes[severity] = html("input", { type: "checkbox", checked, onchange: update });
    return count > 0 && html("label", {}, boxes[severity], ` ${counted(count, severity)}`);
  });
  function update() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const shown = all.filter((finding) =>
      boxes[finding.severity].checked && (!kind.value || finding.kind === kind.value) &&
      words.every((word) => (finding.text ??= searchText(finding)).includes(word)));
    status.textContent = `${grouped(shown.length)} of ${grouped(all.length)}`;
    paged(list, byCause(shown), PAGE_SIZE, causeView);
  }
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.type === "search" || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
  });
  update();
  return [linked, html("div", { class: "bar" }, search, kind, labels, status), list];
}
