// Puts the report's page together.
function reportHeader() {
  const count = (severity) => data.findings.filter((finding) => finding.severity === severity).length;
  const title = data.headline[0].toUpperCase() + data.headline.slice(1);
  const tile = (value, name, look) => html("div", { class: "card" }, html("b", { class: look }, value), html("span", { class: "soft" }, name));
  document.title = visible(`${title} · ${data.command ?? "gputally"}`);
  return html("header", {},
    html("h1", { class: data.look }, title),
    data.command && html("p", { class: "code soft" }, data.command),
    html("p", {}, data.checked),
    html("div", { class: "tiles" },
      ["error", "warning"].map((severity) => tile(grouped(count(severity)), count(severity) === 1 ? severity : `${severity}s`, count(severity) > 0 && severity)),
      tile(grouped(data.unchecked.length), "unchecked", data.unchecked.length > 0 && "warning"),
      data.memory.length > 0 && tile(bytes(data.memory[0].peak), "peak memory", false),
      data.elapsed > 0 && tile(duration(data.elapsed), "run time", false)),
    data.facts.length > 0 &&
      html("div", { class: "card" }, html("dl", {}, data.facts.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]))));
}

function pairsSection(pairs, look) {
  const item = ([first, second]) => html("p", {}, html("b", { class: look }, first), second && `: ${second}`);
  return pairs.length > 0 && paged(html("div", { class: "card" }), pairs, 10, item);
}

function memorySection() {
  const views = html("div");
  function show(story) {
    const flames = flamesView(story, () => timeline.clearSpan());
    const timeline = timelineView(story, flames.showSpan);
    fill(views, timeline.view, flames.view);
  }
  const choice = html("select", { "aria-label": "Process", onchange: () => show(data.memory[choice.selectedIndex]) },
    data.memory.map((story) => html("option", {}, `${story.name}: ${bytes(story.peak)}`)));
  show(data.memory[0]);
  return [data.memory.length > 1 && html("div", { class: "bar" }, choice, html("span", { class: "soft" }, "those with the highest peaks")), views];
}

showPage(reportHeader(), [
  ["Unchecked", pairsSection(data.unchecked, "warning")],
  ["Findings", findingsSection()],
  ["Fixed", pairsSection(data.fixed, "fixed")],
  ["Memory", data.memory.length > 0 && memorySection()],
  ["Profile", data.profile && profileSection(data.profile)],
]);
addEventListener("hashchange", followFindingLink);
followFindingLink();
