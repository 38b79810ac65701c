// Overlays of histograms with a ratio panel, and maps of 2D ones, worst first.
const sideColours = ["var(--s0)", "var(--s1)"];
const spanOf = (axis) => [axis.lows[0], axis.highs.at(-1)];
const middleOf = (axis, i) => (axis.lows[i] + axis.highs[i]) / 2;
const binName = (axis, i) => axis.labels[i] ?? `${shortNumber(axis.lows[i])} to ${shortNumber(axis.highs[i])}`;

// At most `count` of a category axis's labels, each with its bin.
const someLabels = (axis, count) => [...axis.labels.entries()].filter(([i]) => i % Math.ceil(axis.labels.length / count) === 0);

function bottomAxis(axis, x, top) {
  const shown = someLabels(axis, Math.max(1, Math.floor((x.to - x.from) / 50)));
  const letters = Math.floor((x.to - x.from) / shown.length / 7);
  return [
    shown.length ? shown.map(([i, label]) => svg("text", { x: x(middleOf(axis, i)), y: top + 15, "text-anchor": "middle" }, clipped(label, letters))) : stops(x, top),
    axis.title && svg("text", { x: x.to, y: top + 30, "text-anchor": "end" }, clipped(axis.title, 50)),
  ];
}

function outline(axis, heights, x, y) {
  return heights.map((height, i) => {
    const joins = i > 0 && isNumber(heights[i - 1]) && Math.abs(x(axis.highs[i - 1]) - x(axis.lows[i])) < 1;
    return isNumber(height) ? `${joins ? "L" : "M"}${x(axis.lows[i])},${y(height)}H${x(axis.highs[i])}` : "";
  }).join("");
}

const bars = (axis, heights, errors, x, y) => heights
  .map((height, i) => (isNumber(height) && errors[i] ? `M${x(middleOf(axis, i))},${y(height - errors[i])}V${y(height + errors[i])}` : "")).join("");

// The band is the first side's own uncertainty. A bin that only the second has is marked at the edge.
function ratioPanel(axis, [first, second], x) {
  const ratios = second.heights.map((height, i) => (isNumber(height) && isNumber(first.heights[i]) ? height / first.heights[i] : NaN));
  const reach = Math.min(1, 1.15 * Math.max(0, ...ratios.filter((ratio) => !Number.isNaN(ratio)).map((ratio) => Math.abs(ratio - 1)))) || 0.1;
  const edge = Math.max(1e-4, [1, 2, 5, 10].map((step) => step * 10 ** Math.floor(Math.log10(reach))).find((step) => step >= reach));
  const y = Object.assign(scale([1 - edge, 1 + edge], [268, 190]), { ticks: [1 - edge, 1, 1 + edge] });
  const band = first.heights.map((height, i) => {
    const share = Math.abs(first.errors[i] / height);
    return isNumber(share) ? `M${x(axis.lows[i])},${y(1 - share)}H${x(axis.highs[i])}V${y(1 + share)}H${x(axis.lows[i])}Z` : "";
  });
  const dots = ratios.map((ratio, i) => (Number.isNaN(ratio) ? "" : `M${x(middleOf(axis, i))},${y(ratio)}h0.01`));
  return [
    svg("path", { d: band.join(""), fill: sideColours[0], opacity: 0.15 }), levels(x, y),
    svg("line", { x1: x.from, x2: x.to, y1: y(1), y2: y(1), stroke: sideColours[0] }),
    svg("path", { class: "ratio", d: dots.join(""), stroke: sideColours[1], "stroke-width": ratios.length > 100 ? 3 : 5, "stroke-linecap": "round" }),
    svg("text", { x: x.from + 4, y: 186 }, "ratio"),
  ];
}

function overlay(plot, name, isLogarithmic) {
  const [axis] = plot.axes;
  const heights = plot.sides.flatMap((side) => side?.heights ?? []);
  const hasRatio = plot.sides.every(Boolean);
  const isLog = isLogarithmic && plot.content === "counts" && heights.some((height) => height > 0);
  const [low, high] = extent(isLog ? heights.filter((height) => height > 0) : plot.content === "means" ? heights : [0, ...heights]);
  const readout = html("p", { class: "code soft", style: "min-height:1.6em;margin:0" });
  return [chart(`Overlay of ${name}`, hasRatio ? 302 : 204, (width) => {
    const x = scale(spanOf(axis), [54, width - 14]);
    const y = scale(isLog ? [low / 2, high * 2] : [low, high + (high - low) / 12], [170, 8], isLog);
    const point = (event) => {
      const i = axis.highs.findIndex((edge) => x(edge) >= event.offsetX);
      if (i >= 0) fill(readout, `${binName(axis, i)}: `, plot.sides.filter(Boolean).map((side) => side.heights[i] ?? "none").reverse().join(" against "));
    };
    return [
      levels(x, y),
      plot.sides.map((side, index) => side && svg("path", {
        class: "outline", d: outline(axis, side.heights, x, y) + (index || plot.content !== "counts" ? bars(axis, side.heights, side.errors, x, y) : ""),
        fill: "none", stroke: sideColours[index], "stroke-width": index ? 1.5 : 3.5,
      })),
      hasRatio && ratioPanel(axis, plot.sides, x), bottomAxis(axis, x, hasRatio ? 268 : 170),
      svg("rect", { width, height: 270, fill: "transparent", onpointermove: point }),
    ];
  }), readout];
}

// `shade` gives a bin's colour and strength, from 0 to 1.
function binMap(plot, title, values, shade) {
  const [across, up] = plot.axes;
  return html("div", {}, html("p", { class: "soft", style: "margin:0" }, title), chart(title, 210, (width) => {
    const x = scale(spanOf(across), [54, width - 14]);
    const y = scale(spanOf(up), [176, 6]);
    const cells = values.map((value, index) => {
      const [i, j] = [Math.floor(index / up.lows.length), index % up.lows.length];
      const [colour, strength] = shade(value);
      return strength > 0 && svg("rect", {
        x: x(across.lows[i]), y: y(up.highs[j]), width: x(across.highs[i]) - x(across.lows[i]), height: y(up.lows[j]) - y(up.highs[j]),
        fill: colour, opacity: 0.12 + 0.88 * Math.min(1, strength), "shape-rendering": "crispEdges",
      }, svg("title", {}, `${binName(across, i)}, ${binName(up, j)}: ${shortNumber(value)}`));
    });
    const names = someLabels(up, 10).map(([j, label]) => svg("text", { x: 49, y: y(middleOf(up, j)) + 4, "text-anchor": "end" }, clipped(label, 7)));
    return [svg("rect", { x: x.from, y: y.to, width: x.to - x.from, height: y.from - y.to, fill: "var(--sunk)" }), cells,
      names.length ? names : levels(x, y, false), bottomAxis(across, x, 176),
      up.title && svg("text", { x: x.from + 4, y: 20 }, clipped(up.title, 30))];
  }));
}

function maps(plot, names) {
  const most = Math.max(...extent(plot.sides.flatMap((side) => side?.heights ?? [])).map(Math.abs));
  const sides = plot.sides.map((side, index) => side &&
    binMap(plot, `${names[index]}, up to ${shortNumber(most)}`, side.heights, (value) => [sideColours[index], Math.abs(value) / most]));
  if (!plot.sides.every(Boolean)) return html("div", { class: "maps" }, sides);
  const ratios = plot.sides[1].heights.map((height, i) => height / plot.sides[0].heights[i]);
  const reach = Math.min(1, Math.max(0, ...ratios.filter((ratio) => !Number.isNaN(ratio)).map((ratio) => Math.abs(ratio - 1))));
  const title = reach ? `ratio, to ±${shortNumber(+(100 * reach).toPrecision(2))}% in the higher one's colour` : "ratio, 1 throughout";
  return html("div", { class: "maps" }, sides, binMap(plot, title, ratios, (ratio) => [sideColours[+(ratio > 1)], Math.abs(ratio - 1) / reach]));
}

function plotRemarks(plot) {
  const merged = plot.axes.reduce((count, axis) => count * axis.merged, 1);
  const outside = plot.sides.filter(Boolean).map((side) => side.outside).reverse();
  return [merged > 1 && `Drawn ${merged} bins at a time.`, plot.summed_axes > 0 && "Summed over its further axes.",
    outside.some(Boolean) && `Outside the range: ${outside.join(" against ")}.`].filter(Boolean).join(" ");
}

function histogramCard(histogram, names, isLogarithmic) {
  const { plot, result } = histogram;
  const look = { missing: "error", changed: "error", untested: "warning", added: "note" }[result] ?? "good";
  return html("div", { class: `card histogram${plot?.axes.length > 1 ? " wide" : ""}` },
    html("h3", {}, html("span", { class: `tag ${look}` }, result), histogram.name),
    histogram.why && html("p", { class: "soft" }, histogram.why),
    plot && (plot.axes.length > 1 ? maps(plot, names) : overlay(plot, histogram.name, isLogarithmic)),
    plot === undefined && html("p", { class: "soft" }, "Not drawn, to keep this page small."),
    plot && html("p", { class: "soft" }, plotRemarks(plot)));
}

function comparisonView(comparison, index) {
  const { against, histograms } = comparison;
  const isOfBuilds = against.workflow === comparison.workflow;
  const names = isOfBuilds ? [against.build, comparison.build] : [against.workflow, comparison.workflow];
  const counts = new Map();
  for (const { result } of histograms) counts.set(result, (counts.get(result) ?? 0) + 1);
  const isBad = counts.has("changed") || counts.has("missing");
  const title = [html("b", {}, `${placeName(comparison)}: ${names[1]} against ${names[0]}`), !isOfBuilds && ` in ${comparison.build}`, " · ",
    html("span", { class: isBad ? "error" : "soft" }, [...counts].map(([result, count]) => `${grouped(count)} ${result}`).join(", "))];
  const isOpen = comparison.build === data.builds.at(-1).name && (isBad || !isOfBuilds || data.histograms.length === 1);
  return fold({ class: "comparison", id: `comparison-${index}`, open: isOpen }, title, () => {
    const list = html("div", { class: "plots" });
    const search = html("input", { type: "search", placeholder: "Name or folder", "aria-label": "Search histograms", oninput: show });
    const logarithmic = html("input", { type: "checkbox", onchange: show });
    function show() {
      const wanted = histograms.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()));
      paged(list, wanted, 12, (histogram) => histogramCard(histogram, names, logarithmic.checked));
    }
    show();
    return [html("div", { class: "bar" }, names.map((name, side) => keyOf(sideColours[side], name)), search, html("label", {}, logarithmic, " Logarithmic")), list];
  });
}
