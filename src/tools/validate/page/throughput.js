// Each build's repeats as dots, with their mean and its interval.
function throughputView(row, index) {
  const builds = row.builds;
  const height = 44 * builds.length + 44;
  const plot = chart(`Throughput of ${placeName(row)}`, height, (width) => {
    const highest = Math.max(...builds.flatMap((build) => build.rates));
    const reach = Math.min(2 * highest, Math.max(highest, ...builds.map((build) => build.rate.high ?? 0)));
    const x = scale([0, reach * 1.05], [Math.min(130, width / 3), width - 20]);
    const lines = builds.map((build, i) => {
      const y = 44 * i + 26;
      return [
        svg("text", { x: x.from - 8, y: y + 4, "text-anchor": "end" }, clipped(build.build, Math.floor(x.from / 7.5))),
        svg("rect", { x: x.from, y: y - 14, width: x(build.rate.mean) - x.from, height: 28, fill: build.change === "slower" ? "var(--error)" : "var(--s0)", opacity: 0.3 }),
        svg("path", { d: `M${x(build.rate.low)},${y - 6}v12m0,-6H${x(build.rate.high ?? Infinity)}m0,-6v12`, stroke: "var(--text)", fill: "none" }),
        build.rates.map((rate, round) => svg("circle", { cx: x(rate), cy: y - 10 + (20 * round) / (build.rates.length - 1), r: 3, fill: "var(--s1)" })),
      ];
    });
    const grid = x.ticks.map((value) => svg("line", { class: "grid", x1: x(value), x2: x(value), y1: 4, y2: height - 40 }));
    return [grid, lines, stops(x, height - 40), svg("text", { x: x.to, y: height - 8, "text-anchor": "end" }, row.unit)];
  });
  const percent = (ratio) => (ratio === null ? "any" : `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`);
  const rounded = (value) => (value === null ? "any" : shortNumber(+value.toPrecision(4)));
  const range = (interval, show) => `${show(interval.mean)} (${show(interval.low)} to ${show(interval.high)})`;
  const peak = (peaks) => [...new Set([Math.min(...peaks), Math.max(...peaks)].map(bytes))].join(" to ");
  return html("div", { class: "card throughput", id: `throughput-${index}` }, html("h3", {}, placeName(row)), plot,
    html("div", { class: "scroll" }, html("table", {},
      html("thead", {}, html("tr", {}, ["Build", `${row.unit} (95% interval)`, "Against the build before", "Peak device memory"].map((name) => html("th", {}, name)))),
      html("tbody", {}, builds.map((build) => html("tr", {},
        html("td", {}, build.build), html("td", {}, range(build.rate, rounded)),
        html("td", { class: { slower: "error", faster: "good" }[build.change] ?? false }, build.ratio && range(build.ratio, percent)),
        html("td", {}, peak(build.peaks))))))));
}
