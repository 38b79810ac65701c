// Overlays of histograms with a ratio panel, and maps of 2D ones, worst first. Each `plot` comes from histograms/plot.c.
// Its two sides are the earlier and the later histogram, and either may be null.
const sideColours = ["var(--s0)", "var(--s1)"];
const spanOf = (axis) => [axis.lows[0], axis.highs.at(-1)];
const middleOf = (axis, i) => (axis.lows[i] + axis.highs[i]) / 2;
const binName = (axis, i) => axis.labels[i] ?? `${shortNumber(axis.lows[i])} to ${shortNumber(axis.highs[i])}`;
const allHeights = (plot) => plot.sides.flatMap((side) => side?.heights ?? []);

// At most `count` of a category axis's labels, each with its bin.
function someLabels(axis, count) {
  const step = Math.ceil(axis.labels.length / count);
  return [...axis.labels.entries()].filter(([i]) => i % step === 0);
}

function bottomAxis(axis, x, top) {
  const width = x.to - x.from;
  const shown = someLabels(axis, Math.max(1, Math.floor(width / 50)));
  const letters = Math.floor(width / shown.length / 7);
  const labels = shown.map(([i, label]) =>
    svg("text", { x: x(middleOf(axis, i)), y: top + 15, "text-anchor": "middle" }, clipped(label, letters)));
  return [
    labels.length ? labels : horizontalTicks(x, top),
    axis.title && svg("text", { x: x.to, y: top + 30, "text-anchor": "end" }, clipped(axis.title, 50)),
  ];
}

// The SVG path along the tops of the bins. It breaks at a gap, and at a bin that has no number.
function outlinePath(axis, heights, x, y) {
  return heights.map((height, i) => {
    if (!isNumber(height)) return "";
    const joins = i > 0 && isNumber(heights[i - 1]) && Math.abs(x(axis.highs[i - 1]) - x(axis.lows[i])) < 1;
    return `${joins ? "L" : "M"}${x(axis.lows[i])},${y(height)}H${x(axis.highs[i])}`;
  }).join("");
}

function errorBarsPath(axis, { heights, errors }, x, y) {
  return heights.map((height, i) => {
    if (!isNumber(height) || !errors[i]) return "";
    return `M${x(middleOf(axis, i))},${y(height - errors[i])}V${y(height + errors[i])}`;
  }).join("");
}

// How far the ratios are from 1 at the most.
function largestDeviation(ratios) {
  const deviations = ratios.filter((ratio) => !Number.isNaN(ratio)).map((ratio) => Math.abs(ratio - 1));
  return Math.max(0, ...deviations);
}

// The ratio panel reaches this far on either side of 1: a round number that leaves a margin, and at most 1.
function ratioRange(ratios) {
  const needed = Math.min(1, 1.15 * largestDeviation(ratios)) || 0.1;
  const power = 10 ** Math.floor(Math.log10(needed));
  const rounded = [1, 2, 5, 10].map((step) => step * power).find((step) => step >= needed);
  return Math.max(1e-4, rounded);
}

// The band is the first side's own uncertainty. A bin that only the second has is marked at the edge.
function ratioPanel(axis, [first, second], x) {
  const ratios = second.heights.map((height, i) => {
    if (!isNumber(height) || !isNumber(first.heights[i])) return NaN;
    return height / first.heights[i];
  });
  const range = ratioRange(ratios);
  const y = scale([1 - range, 1 + range], [268, 190]);
  y.ticks = [1 - range, 1, 1 + range];

  const band = first.heights.map((height, i) => {
    const share = Math.abs(first.errors[i] / height);
    if (!isNumber(share)) return "";
    return `M${x(axis.lows[i])},${y(1 - share)}H${x(axis.highs[i])}V${y(1 + share)}H${x(axis.lows[i])}Z`;
  });
  // A dot is a very short line with round ends.
  const dots = ratios.map((ratio, i) => (Number.isNaN(ratio) ? "" : `M${x(middleOf(axis, i))},${y(ratio)}h0.01`));
  const dotSize = ratios.length > 100 ? 3 : 5;
  return [
    svg("path", { d: band.join(""), fill: sideColours[0], opacity: 0.15 }),
    verticalTicks(x, y),
    svg("line", { x1: x.from, x2: x.to, y1: y(1), y2: y(1), stroke: sideColours[0] }),
    svg("path", { class: "ratio", d: dots.join(""), stroke: sideColours[1], "stroke-width": dotSize, "stroke-linecap": "round" }),
    svg("text", { x: x.from + 4, y: 186 }, "ratio"),
  ];
}

// The vertical scale of an overlay. Only counts can be logarithmic, and only means need not begin at 0.
function heightScale(plot, wantsLogarithmic) {
  const pixels = [170, 8];
  const heights = allHeights(plot);
  const positive = heights.filter((height) => height > 0);
  if (wantsLogarithmic && plot.content === "counts" && positive.length > 0) {
    const [low, high] = extent(positive);
    return scale([low / 2, high * 2], pixels, true);
  }
  const [low, high] = extent(plot.content === "means" ? heights : [0, ...heights]);
  return scale([low, high + (high - low) / 12], pixels);
}

// The first side is drawn wider, so that it shows under the second. For counts, its errors are in the ratio panel.
function sideOutline(plot, index, x, y) {
  const [axis] = plot.axes;
  const side = plot.sides[index];
  const isFirst = index === 0;
  let path = outlinePath(axis, side.heights, x, y);
  if (!isFirst || plot.content !== "counts") path += errorBarsPath(axis, side, x, y);
  return svg("path", { class: "outline", d: path, fill: "none", stroke: sideColours[index], "stroke-width": isFirst ? 3.5 : 1.5 });
}

// A 1D plot, and under it a line that gives the numbers of the bin under the pointer.
function overlay(plot, name, isLogarithmic) {
  const [axis] = plot.axes;
  const hasRatio = plot.sides.every(Boolean);
  const y = heightScale(plot, isLogarithmic);
  const readout = html("p", { class: "code soft", style: "min-height:1.6em;margin:0" });

  function draw(width) {
    const x = scale(spanOf(axis), [54, width - 14]);
    function showBin(event) {
      const i = axis.highs.findIndex((edge) => x(edge) >= event.offsetX);
      if (i < 0) return;
      const heights = plot.sides.filter(Boolean).map((side) => side.heights[i] ?? "none");
      fill(readout, `${binName(axis, i)}: `, heights.reverse().join(" against "));
    }
    return [
      verticalTicks(x, y),
      plot.sides.map((side, index) => side && sideOutline(plot, index, x, y)),
      hasRatio && ratioPanel(axis, plot.sides, x),
      bottomAxis(axis, x, hasRatio ? 268 : 170),
      svg("rect", { width, height: 270, fill: "transparent", onpointermove: showBin }),
    ];
  }
  return [chart(`Overlay of ${name}`, hasRatio ? 302 : 204, draw), readout];
}

// A 2D plot of `values`, in which the second axis runs fastest. `shade` gives a value's colour, and its strength from
// 0 to 1.
function binMap(plot, title, values, shade) {
  const [across, up] = plot.axes;

  function draw(width) {
    const x = scale(spanOf(across), [54, width - 14]);
    const y = scale(spanOf(up), [176, 6]);
    const bins = values.map((value, index) => {
      const i = Math.floor(index / up.lows.length);
      const j = index % up.lows.length;
      const [colour, strength] = shade(value);
      return strength > 0 && svg("rect", {
        x: x(across.lows[i]),
        y: y(up.highs[j]),
        width: x(across.highs[i]) - x(across.lows[i]),
        height: y(up.lows[j]) - y(up.highs[j]),
        fill: colour,
        opacity: 0.12 + 0.88 * Math.min(1, strength),
        "shape-rendering": "crispEdges",
      }, svg("title", {}, `${binName(across, i)}, ${binName(up, j)}: ${shortNumber(value)}`));
    });
    const labels = someLabels(up, 10).map(([j, label]) =>
      svg("text", { x: 49, y: y(middleOf(up, j)) + 4, "text-anchor": "end" }, clipped(label, 7)));
    return [
      svg("rect", { x: x.from, y: y.to, width: x.to - x.from, height: y.from - y.to, fill: "var(--sunk)" }),
      bins,
      labels.length ? labels : verticalTicks(x, y, false),
      bottomAxis(across, x, 176),
      up.title && svg("text", { x: x.from + 4, y: 20 }, clipped(up.title, 30)),
    ];
  }
  return html("div", {}, html("p", { class: "soft", style: "margin:0" }, title), chart(title, 210, draw));
}

// Each bin has the colour of the side that is higher there.
function ratioMap(plot) {
  const [first, second] = plot.sides;
  const ratios = second.heights.map((height, i) => height / first.heights[i]);
  const range = Math.min(1, largestDeviation(ratios));
  const percent = shortNumber(Number((100 * range).toPrecision(2)));
  const title = range ? `ratio, to ±${percent}% in the higher one's colour` : "ratio, 1 throughout";
  return binMap(plot, title, ratios, (ratio) => [sideColours[ratio > 1 ? 1 : 0], Math.abs(ratio - 1) / range]);
}

// A map of each side, on one scale, and of their ratio.
function maps(plot, names) {
  const most = Math.max(...extent(allHeights(plot)).map(Math.abs));
  const sides = plot.sides.map((side, index) => {
    const shade = (value) => [sideColours[index], Math.abs(value) / most];
    return side && binMap(plot, `${names[index]}, up to ${shortNumber(most)}`, side.heights, shade);
  });
  return html("div", { class: "maps" }, sides, plot.sides.every(Boolean) && ratioMap(plot));
}

// Says what the picture leaves out.
function plotRemarks(plot) {
  const merged = plot.axes.reduce((count, axis) => count * axis.merged, 1);
  const outside = plot.sides.filter(Boolean).map((side) => side.outside).reverse();
  const remarks = [];
  if (merged > 1) remarks.push(`Drawn ${merged} bins at a time.`);
  if (plot.summed_axes > 0) remarks.push("Summed over its further axes.");
  if (outside.some(Boolean)) remarks.push(`Outside the range: ${outside.join(" against ")}.`);
  return remarks.join(" ");
}

// `plot` is null for what cannot be drawn, and undefined once the page has too many points.
function histogramCard(histogram, names, isLogarithmic) {
  const { plot, result } = histogram;
  const look = { missing: "error", changed: "error", untested: "warning", added: "note" }[result] ?? "good";
  const is2d = plot?.axes.length > 1;
  return html("div", { class: is2d ? "card histogram wide" : "card histogram" },
    html("h3", {}, html("span", { class: `tag ${look}` }, result), histogram.name),
    histogram.why && html("p", { class: "soft" }, histogram.why),
    plot && (is2d ? maps(plot, names) : overlay(plot, histogram.name, isLogarithmic)),
    plot === undefined && html("p", { class: "soft" }, "Not drawn, to keep this page small."),
    plot && html("p", { class: "soft" }, plotRemarks(plot)));
}

// The cards of one comparison, under a legend, a search box and the switch for a logarithmic scale.
function histogramList(histograms, names) {
  const list = html("div", { class: "plots" });
  const search = html("input", { type: "search", placeholder: "Name or folder", "aria-label": "Search histograms", oninput: show });
  const logarithmic = html("input", { type: "checkbox", onchange: show });
  function show() {
    const wanted = histograms.filter(({ name }) => name.toLowerCase().includes(search.value.toLowerCase()));
    paged(list, wanted, 12, (histogram) => histogramCard(histogram, names, logarithmic.checked));
  }
  show();
  const legend = names.map((name, side) => legendEntry(sideColours[side], name));
  return [html("div", { class: "bar" }, legend, search, html("label", {}, logarithmic, " Logarithmic")), list];
}

// One comparison, of two builds or of two workflows. Only those of the last build can be unfolded from the start.
function comparisonView(comparison, index) {
  const { against, histograms } = comparison;
  const isOfBuilds = against.workflow === comparison.workflow;
  const names = isOfBuilds ? [against.build, comparison.build] : [against.workflow, comparison.workflow];
  const counts = new Map();
  for (const { result } of histograms) counts.set(result, (counts.get(result) ?? 0) + 1);
  const isBad = counts.has("changed") || counts.has("missing");
  const tally = [...counts].map(([result, count]) => `${grouped(count)} ${result}`).join(", ");
  const title = [
    html("b", {}, `${cellTitle(comparison)}: ${names[1]} against ${names[0]}`),
    !isOfBuilds && ` in ${comparison.build}`,
    " · ",
    html("span", { class: isBad ? "error" : "soft" }, tally),
  ];
  const isOfLastBuild = comparison.build === data.builds.at(-1).name;
  const isOpen = isOfLastBuild && (isBad || !isOfBuilds || data.histograms.length === 1);
  return fold({ class: "comparison", id: `comparison-${index}`, open: isOpen }, title, () => histogramList(histograms, names));
}
