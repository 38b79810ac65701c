// The profile's tables, which sort by any column, and the waste.
const profileColumns = [
  ["share", "share", (share) => `${(100 * share).toFixed(1)}%`],
  ["total_ns", "total", duration],
  ["count", "count", grouped],
  ["mean_ns", "mean", duration],
  ["least_ns", "least", duration],
  ["most_ns", "most", duration],
  ["bytes_per_second", "bandwidth", (speed) => (speed ? `${bytes(speed)}/s` : "")],
];

function profileTable(title, rows) {
  if (!rows.length) return null;
  const columns = profileColumns.filter(([key]) => rows.some((row) => row[key] !== null));
  const body = html("tbody");
  let limit = 10;
  const more = html("button", { hidden: rows.length <= limit, onclick: () => { limit = Infinity; more.hidden = true; draw(); } }, `Show all ${grouped(rows.length)}`);
  const headings = columns.map(([key, name]) => html("th", { class: "number" }, html("button", { onclick: () => sort(key) }, name)));
  const short = (name) => (name.length > 140 ? fold({}, `${name.slice(0, 140)}…`, () => name) : name);
  function draw() {
    fill(body, rows.slice(0, limit).map((row) => html("tr", {},
      html("td", { class: "code share", style: `--share:${100 * row.share}%` }, short(row.name)),
      columns.map(([key, , format]) => html("td", { class: "number" }, format(row[key]))))));
  }
  function sort(key) {
    rows.sort((a, b) => b[key] - a[key]);
    headings.forEach((heading, index) => heading.setAttribute("aria-sort", columns[index][0] === key ? "descending" : "none"));
    draw();
  }
  sort("share");
  const table = html("table", {}, html("thead", {}, html("tr", {}, html("th", {}, "name"), headings)), body);
  return html("div", { class: "card" }, html("h3", {}, title), html("div", { class: "scroll" }, table), more);
}

function profilePlace({ file, line, module, function: name }) {
  return frameText([file ? `${file}:${line}` : module, name]);
}

// The rows come with the most bytes first.
function transferTable(rows) {
  if (!rows.length) return null;
  const both = (row, key) => row.to_device[key] + row.to_host[key];
  const columns = [
    ["to device", (row) => bytes(row.to_device.bytes)],
    ["to host", (row) => bytes(row.to_host.bytes)],
    ["copies", (row) => grouped(both(row, "count"))],
    ["unchanged", (row) => grouped(both(row, "unchanged"))],
    ["unchanged bytes", (row) => bytes(both(row, "unchanged_bytes"))],
    ["not compared", (row) => grouped(both(row, "not_compared"))],
  ];
  const body = html("tbody");
  const draw = (shown) => fill(body, shown.map((row) => html("tr", {},
    html("td", { class: "code" }, row.variable ? `${row.variable} at ` : "", profilePlace(row.location)),
    columns.map(([, cell]) => html("td", { class: "number" }, cell(row))))));
  const limit = 10;
  const more = html("button", { hidden: rows.length <= limit, onclick: () => { more.hidden = true; draw(rows); } }, `Show all ${grouped(rows.length)}`);
  draw(rows.slice(0, limit));
  const headings = html("tr", {}, html("th", {}, "what"), columns.map(([name]) => html("th", { class: "number" }, name)));
  const table = html("table", {}, html("thead", {}, headings), body);
  return html("div", { class: "card" }, html("h3", {}, "Transfers, by line and variable"), html("div", { class: "scroll" }, table), more);
}

function profileSection(profile) {
  const waste = profile.waste.map((each) => html("div", { class: "card" },
    html("span", { class: "tag note" }, "waste"), html("b", {}, each.message),
    html("p", { class: "code soft" }, profilePlace(each.location)), html("div", { class: "help" }, each.hint)));
  return [
    profile.notes.map((note) => html("p", { class: "warning" }, `${note[0].toUpperCase()}${note.slice(1)}.`)),
    waste,
    profileTable(profile.device_times ? "Kernels, on the device" : "Compute constructs, on the host", profile.kernels),
    profileTable("Copies and fills, on the device", profile.copies),
    profileTable("Calls, on the host", profile.calls),
    transferTable(profile.transfers),
  ];
}
