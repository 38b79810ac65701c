// Each build's repeats as dots, with their mean and its interval. An interval's end is null where it is infinite.

// One build's line of the chart, at the pixel row `y`.
function throughputLine(build, x, y) {
  const { mean, low, high } = build.rate;
  const colour = build.change === "slower" ? "var(--error)" : "var(--s0)";
  // The dots of later rounds stand lower, so that equal rates do not hide each other.
  const dots = build.rates.map((rate, round) =>
    svg("circle", { cx: x(rate), cy: y - 10 + (20 * round) / (build.rates.length - 1), r: 3, fill: "var(--s1)" }));
  return [
    svg("text", { x: x.from - 8, y: y + 4, "text-anchor": "end" }, clipped(build.build, Math.floor(x.from / 7.5))),
    svg("rect", { x: x.from, y: y - 14, width: x(mean) - x.from, height: 28, fill: colour, opacity: 0.3 }),
    svg("path", { d: `M${x(low)},${y - 6}v12m0,-6H${x(high ?? Infinity)}m0,-6v12`, stroke: "var(--text)", fill: "none" }),
    dots,
  ];
}

function throughputChart(row) {
  const { builds } = row;
  const height = 44 * builds.length + 44;
  // A very wide interval is cut off, so that it does not squeeze the dots together.
  const highestRate = Math.max(...builds.flatMap((build) => build.rates));
  const highestEnd = Math.max(highestRate, ...builds.map((build) => build.rate.high ?? 0));
  const limit = Math.min(2 * highestRate, highestEnd);
  return chart(`Throughput of ${cellTitle(row)}`, height, (width) => {
    const x = scale([0, limit * 1.05], [Math.min(130, width / 3), width - 20]);
    return [
      x.ticks.map((value) => svg("line", { class: "grid", x1: x(value), x2: x(value), y1: 4, y2: height - 40 })),
      builds.map((build, i) => throughputLine(build, x, 44 * i + 26)),
      horizontalTicks(x, height - 40),
      svg("text", { x: x.to, y: height - 8, "text-anchor": "end" }, row.unit),
    ];
  });
}

function ratioText(ratio) {
  const sign = ratio < 1 ? "−" : "+";
  return `${sign}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
}

const rateText = (rate) => shortNumber(Number(rate.toPrecision(4)));

function intervalText(interval, toText) {
  const show = (value) => (value === null ? "any" : toText(value));
  return `${show(interval.mean)} (${show(interval.low)} to ${show(interval.high)})`;
}

function peaksText(peaks) {
  const least = bytes(Math.min(...peaks));
  const most = bytes(Math.max(...peaks));
  return least === most ? least : `${least} to ${most}`;
}

function throughputTable(row) {
  const headings = ["Build", `${row.unit} (95% interval)`, "Against the build before", "Peak device memory"];
  const looks = { slower: "error", faster: "good" };
  const lines = row.builds.map((build) => html("tr", {},
    html("th", { scope: "row" }, build.build),
    namedCell(headings[1], false, intervalText(build.rate, rateText)),
    build.ratio ? namedCell(headings[2], looks[build.change] ?? false, intervalText(build.ratio, ratioText)) : html("td"),
    namedCell(headings[3], false, peaksText(build.peaks))));
  return fittedTable(false, headings, lines);
}

function throughputView(row, index) {
  return html("div", { class: "card throughput", id: `throughput-${index}` },
    html("h3", {}, cellTitle(row)),
    throughputChart(row),
    throughputTable(row));
}
