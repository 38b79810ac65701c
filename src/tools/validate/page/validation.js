// Puts the validation's page together from `data`, which is the summary of summary/summary.c.
function cellTitle({ workflow, dataset }) {
  return dataset === null ? workflow : `${workflow} on ${dataset}`;
}

function validationHeader() {
  const [last, before] = [...data.builds].reverse();
  const look = { passed: "good", failed: "error", unchecked: "warning" }[data.verdict];
  document.title = `${data.verdict} · GPU validation`;
  return html("header", {}, html("h1", { class: look }, `GPU validation: ${data.verdict}`),
    html("p", {}, html("b", {}, last.name), before && [" against ", html("b", {}, before.name)], ". ", data.headline));
}

function statementsSection(...effects) {
  const looks = { broken: "error", fixed: "good", agreed: "good", standing: "soft" };
  const statements = data.statements.filter(({ effect }) => effects.includes(effect));
  return statements.length > 0 && paged(html("div"), statements, 20, ({ effect, title, where, detail }) =>
    html("div", { class: "card statement" },
      html("b", { class: looks[effect] ?? "warning" }, title), " ",
      html("span", { class: "soft" }, where.map(({ place, checks }) => `${place}: ${checks.join(", ")}`).join("; ")),
      detail && html("pre", {}, detail.trimEnd())));
}

// Unfolds the plots that a link leads to, from this page or from summary.md.
function revealPlots(anchor) {
  if (!/^#(comparison|throughput)-\d+$/.test(anchor)) return;
  const target = document.querySelector(anchor);
  if (!target) return;
  target.open = true;
  // The plots and the tables above them take their size in the next frames.
  requestAnimationFrame(() => requestAnimationFrame(() => target.scrollIntoView()));
}

// The links come from summary/links.c. Those into this page lose its name, so that they work under any other.
function linkView({ name, href }) {
  const anchor = href.match(/^index\.html(#.*)/)?.[1];
  if (anchor) return [" ", html("a", { href: anchor, onclick: () => revealPlots(anchor) }, name)];
  return [" ", html("a", { href, download: name === "trace" }, name)];
}

function markView(mark, column) {
  if (!mark) return html("td");
  const cell = data.cells[mark.cell];
  const gaps = (cell.unchecked ?? []).map(({ what, why }) => `unchecked: ${what}: ${why}`);
  const more = [cell.why, ...gaps, cell.log_tail].filter(Boolean).join("\n");
  // Many machines have no font for the emoji that the Markdown summary uses, so plain signs stand for them.
  const [look, sign] = { "\u2714": ["good", "✔"], "\u274c": ["error", "✘"], "\u26a0": ["warning", "⚠"] }[mark.sign[0]];
  return namedCell(data.builds[column].name, "mark",
    html("span", { class: look }, `${sign} ${mark.text}`),
    html("div", {}, mark.links.map(linkView)),
    more && fold({ class: "soft" }, cell.why ? "why" : "unchecked", () => html("pre", {}, more)));
}

function marksSection() {
  const row = ({ place, check, marks }) =>
    html("tr", {}, html("th", { scope: "row" }, place), html("td", {}, check), marks.map(markView));
  const headings = ["Workflow", "Check", ...data.builds.map(({ name }) => name)];
  return html("div", { class: "card" }, fittedTable("marks", headings, data.rows.map(row)));
}

// A build's revisions, or else its folder.
function sourceOf(build) {
  if (build.revisions.length === 0) return build.path;
  return build.revisions.map(({ name, commit }) => `${name} (${commit.slice(0, 10)})`).join(" + ");
}

function buildsSection() {
  return html("div", { class: "card" }, html("dl", {}, data.builds.map((build) => [
    html("dt", {}, build.name),
    html("dd", {}, html("span", { class: "code" }, sourceOf(build)), " ",
      build.why && html("span", { class: "error" }, build.why, " "),
      build.files.log && html("a", { href: build.files.log.replaceAll("+", "%2B") }, "log")),
  ])));
}

showPage(validationHeader(), [
  ["Broken", statementsSection("broken")],
  ["Fixed", statementsSection("fixed")],
  ["Changed", statementsSection("changed")],
  ["Not checked", statementsSection("unchecked", "partial")],
  ["All checks", marksSection()],
  ["Histograms", data.histograms.length > 0 && data.histograms.map(comparisonView)],
  ["Throughput", data.throughput.length > 0 && data.throughput.map(throughputView)],
  ["On both sides", statementsSection("standing", "agreed")],
  ["Builds", buildsSection()],
]);
revealPlots(location.hash);
addEventListener("hashchange", () => revealPlots(location.hash));
