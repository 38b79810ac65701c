// Tables that never hide a column. One that is too wide for the screen is stacked, with each cell under its column's
// name. If it scrolled, the last build would be out of sight, and a failed check would look passed.
const stackedTableStyle = `
  .column-name { display: none; }
  .stacked table, .stacked tbody { display: block; overflow-wrap: anywhere; }
  .stacked thead, .stacked td:empty { display: none; }
  .stacked tr { display: flex; flex-wrap: wrap; padding: 6px 0; }
  .stacked tr + tr { border-top: 1px solid var(--line); }
  .stacked th, .stacked td { padding: 2px 8px 2px 0; border: 0; }
  .stacked .named { display: grid; grid-template-columns: 32% minmax(0, 1fr); gap: 8px; width: 100%; }
  .stacked .column-name { display: block; color: var(--soft); }
`;
document.head.append(Object.assign(document.createElement("style"), { textContent: stackedTableStyle }));

// A cell that shows its column's name once the table is stacked.
function namedCell(name, look, ...content) {
  return html("td", { class: "named" }, html("span", { class: "column-name" }, name), html("div", { class: look }, content));
}

function fittedTable(look, headings, rows) {
  const table = html("table", { class: look },
    html("thead", {}, html("tr", {}, headings.map((name) => html("th", {}, name)))),
    html("tbody", {}, rows));
  const box = html("div", { class: "scroll" }, table);
  function fit() {
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
  }
  // Unfolding a cell's details can widen the table. That event does not bubble, so it is captured.
  box.addEventListener("toggle", () => requestAnimationFrame(fit), true);
  return fitted(box, fit);
}
