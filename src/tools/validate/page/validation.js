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

// The index of the cell's comparison of histograms, or -1. A cell of the first build has none of its own, and gets the
// one that compares another build against it.
function comparisonOf(cell, isItsRow) {
  const own = data.histograms.findIndex((entry) => isItsRow(entry) && entry.build === cell.build);
  if (own >= 0) return own;
  return data.histograms.findIndex((entry) => isItsRow(entry) && entry.against.build === cell.build);
}

function linksOf(cell) {
  const isItsRow = (entry) => entry.workflow === cell.workflow && entry.dataset === cell.dataset;
  const { report, trace, log } = cell.files;
  const plots = comparisonOf(cell, isItsRow);
  const row = data.throughput.findIndex(isItsRow);
  const link = (name, href, more = {}) => [" ", html("a", { href, ...more }, name)];
  function unfoldPlots() {
    document.getElementById(`comparison-${plots}`).open = true;
  }
  return [
    report && (cell.check === "profile" ? link("profile", `${report}#profile`) : link("report", report)),
    trace && link("trace", trace, { download: true }),
    cell.check === "histograms" && plots >= 0 && link("plots", `#comparison-${plots}`, { onclick: unfoldPlots }),
    cell.check === "throughput" && row >= 0 && link("plot", `#throughput-${row}`),
    log && link("log", log),
  ];
}

function markView(mark) {
  if (!mark) return html("td");
  const cell = data.cells[mark.cell];
  const gaps = (cell.unchecked ?? []).map(({ what, why }) => `unchecked: ${what}: ${why}`);
  const more = [cell.why, ...gaps, cell.log_tail].filter(Boolean).join("\n");
  // Many machines have no font for the emoji that the Markdown summary uses, so plain signs stand for them.
  const [look, sign] = { "\u2714": ["good", "✔"], "\u274c": ["error", "✘"], "\u26a0": ["warning", "⚠"] }[mark.sign[0]];
  return html("td", { class: "mark" }, html("span", { class: look }, `${sign} ${mark.text}`), html("div", {}, linksOf(cell)),
    more && fold({ class: "soft" }, cell.why ? "why" : "unchecked", () => html("pre", {}, more)));
}

function marksSection() {
  const row = ({ place, check, marks }) =>
    html("tr", {}, html("th", { scope: "row" }, place), html("td", {}, check), marks.map(markView));
  const headings = ["Workflow", "Check", ...data.builds.map(({ name }) => name)];
  return html("div", { class: "card scroll", tabindex: 0 }, html("table", { class: "marks" },
    html("thead", {}, html("tr", {}, headings.map((name) => html("th", {}, name)))),
    html("tbody", {}, data.rows.map(row))));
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
      build.files.log && html("a", { href: build.files.log }, "log")),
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
