// Puts the validation's page together.
function placeName({ workflow, dataset }) {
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

function linksOf(cell) {
  const isItsOwn = (entry) => entry.workflow === cell.workflow && entry.dataset === cell.dataset;
  const { report, trace, log } = cell.files;
  const comparison = data.histograms.findIndex((entry) => isItsOwn(entry) && (entry.build === cell.build || entry.against.build === cell.build));
  const own = data.histograms.findIndex((entry) => isItsOwn(entry) && entry.build === cell.build);
  const [plots, row] = [own < 0 ? comparison : own, data.throughput.findIndex(isItsOwn)];
  const link = (name, href, more = {}) => [" ", html("a", { href, ...more }, name)];
  return [
    report && (cell.check === "profile" ? link("profile", `${report}#profile`) : link("report", report)),
    trace && link("trace", trace, { download: true }),
    cell.check === "histograms" && plots >= 0 && link("plots", `#comparison-${plots}`, { onclick: () => (document.getElementById(`comparison-${plots}`).open = true) }),
    cell.check === "throughput" && row >= 0 && link("plot", `#throughput-${row}`),
    log && link("log", log),
  ];
}

function markView(mark) {
  if (!mark) return html("td");
  const cell = data.cells[mark.cell];
  const gaps = (cell.unchecked ?? []).map(({ what, why }) => `unchecked: ${what}: ${why}`);
  const more = [cell.why, ...gaps, cell.log_tail].filter(Boolean).join("\n");
  // Many machines have no font for the comment's signs.
  const [look, sign] = { "\u2714": ["good", "✔"], "\u274c": ["error", "✘"], "\u26a0": ["warning", "⚠"] }[mark.sign[0]];
  return html("td", { class: "mark" }, html("span", { class: look }, `${sign} ${mark.text}`), html("div", {}, linksOf(cell)),
    more && fold({ class: "soft" }, cell.why ? "why" : "unchecked", () => html("pre", {}, more)));
}

function marksSection() {
  const row = ({ place, check, marks }) => html("tr", {}, html("th", { scope: "row" }, place), html("td", {}, check), marks.map(markView));
  return html("div", { class: "card scroll", tabindex: 0 }, html("table", { class: "marks" },
    html("thead", {}, html("tr", {}, ["Workflow", "Check", ...data.builds.map(({ name }) => name)].map((name) => html("th", {}, name)))),
    html("tbody", {}, data.rows.map(row))));
}

function buildsSection() {
  const source = (build) => build.revisions.map(({ name, commit }) => `${name} (${commit.slice(0, 10)})`).join(" + ") || build.path;
  return html("div", { class: "card" }, html("dl", {}, data.builds.map((build) => [
    html("dt", {}, build.name),
    html("dd", {}, html("span", { class: "code" }, source(build)), " ", build.why && html("span", { class: "error" }, build.why, " "),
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
