// Overlays of histograms with a ratio panel, and maps of 2D ones, worst first. Each `plot` comes from histograms/plot.c.
// Its first two sides are the earlier and the later histogram of the comparison, and the rest are those of the other
// builds. Any side may be null.
const sideColour = (index) => `var(--s${index < 2 ? index : 2 + ((index - 2) % 5)})`;
const hasBothCompared = (plot) => Boolean(plot.sides[0] && plot.sides[1]);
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

// A side's heights over those of the first, or NaN where either has no number.
function ratiosOf(side, first) {
  return side.heights.map((height, i) => {
    if (!isNumber(height) || !isNumber(first.heights[i])) return NaN;
    return height / first.heights[i];
  });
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

// Each side over the first. The band is the first side's own uncertainty. A bin that it lacks is marked at the edge.
function ratioPanel(axis, [first, ...rest], firstName, x) {
  const ratios = rest.map((side) => (side ? ratiosOf(side, first) : []));
  const range = ratioRange(ratios.flat());
  const y = scale([1 - range, 1 + range], [268, 190]);
  y.ticks = [1 - range, 1, 1 + range];

  const band = first.heights.map((height, i) => {
    const share = Math.abs(first.errors[i] / height);
    if (!isNumber(share)) return "";
    return `M${x(axis.lows[i])},${y(1 - share)}H${x(axis.highs[i])}V${y(1 + share)}H${x(axis.lows[i])}Z`;
  });
  // A dot is a very short line with round ends.
  const dot = (ratio, i) => (Number.isNaN(ratio) ? "" : `M${x(middleOf(axis, i))},${y(ratio)}h0.01`);
  const dotSize = axis.lows.length > 100 ? 3 : 5;
  // The other builds' dots are larger and lie underneath, so that equal ratios do not hide each other.
  const dots = ratios.map((values, index) => values.length > 0 && svg("path", {
    class: "ratio",
    d: values.map(dot).join(""),
    stroke: sideColour(index + 1),
    "stroke-width": index === 0 ? dotSize : dotSize + 3,
    "stroke-linecap": "round",
  })).reverse();
  return [
    svg("path", { d: band.join(""), fill: sideColour(0), opacity: 0.15 }),
    verticalTicks(x, y),
    svg("line", { x1: x.from, x2: x.to, y1: y(1), y2: y(1), stroke: sideColour(0) }),
    dots,
    svg("text", { x: x.from + 4, y: 186 }, `ratio to ${clipped(firstName, 24)}`),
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
// The other builds are dashed, so that what they lie on shows through.
function sideOutline(plot, index, x, y) {
  const [axis] = plot.axes;
  const side = plot.sides[index];
  const isFirst = index === 0;
  let path = outlinePath(axis, side.heights, x, y);
  if (!isFirst || plot.content !== "counts") path += errorBarsPath(axis, side, x, y);
  return svg("path", {
    class: "outline",
    d: path,
    fill: "none",
    stroke: sideColour(index),
    "stroke-width": isFirst ? 3.5 : 1.5,
    "stroke-dasharray": index >= 2 && `4 ${2 * index}`,
  });
}

// "12 in new, 10 in old": one number of each side that is drawn.
function listBySide(plot, names, numberOf) {
  return plot.sides.flatMap((side, index) => (side ? `${numberOf(side)} in ${names[index]}` : [])).join(", ");
}

// A 1D plot, and under it a line that gives the numbers of the bin under the pointer.
function overlay(plot, name, names, isLogarithmic) {
  const [axis] = plot.axes;
  const hasRatio = Boolean(plot.sides[0]) && plot.sides.slice(1).some(Boolean);
  const y = heightScale(plot, isLogarithmic);
  const readout = html("p", { class: "code soft", style: "min-height:1.6em;margin:0" });

  function draw(width) {
    const x = scale(spanOf(axis), [54, width - 14]);
    function showBin(event) {
      const i = axis.highs.findIndex((edge) => x(edge) >= event.offsetX);
      if (i < 0) return;
      fill(readout, `${binName(axis, i)}: `, listBySide(plot, names, (side) => side.heights[i] ?? "none"));
    }
    return [
      verticalTicks(x, y),
      plot.sides.map((side, index) => side && sideOutline(plot, index, x, y)),
      hasRatio && ratioPanel(axis, plot.sides, names[0], x),
      bottomAxis(axis, x, hasRatio ? 268 : 170),
      svg("rect", { width, height: 270, fill: "transparent", onpointermove: showBin }),
    ];
  }
  return [chart(`Overlay of ${name}`, hasRatio ? 302 : 204, draw), readout];
}

const opacityOf = (strength) => (strength > 0 ? 0.12 + 0.88 * Math.min(1, strength) : 0);

// The key to a map's colours, as wide as `x` and from the pixel row `top` down.
function colourBar({ shade, range: [low, high], label }, x, top) {
  if (!(low < high)) return null;
  const steps = 40;
  const width = x.to - x.from;
  const valueAt = (share) => low + share * (high - low);
  const strips = Array.from({ length: steps }, (_, i) => {
    const [colour, strength] = shade(valueAt((i + 0.5) / steps));
    const place = { x: x.from + (i * width) / steps, y: top, width: width / steps, height: 10 };
    return svg("rect", { ...place, fill: colour, opacity: opacityOf(strength), "shape-rendering": "crispEdges" });
  });
  const labels = [[0, "start"], [0.5, "middle"], [1, "end"]].map(([share, anchor]) =>
    svg("text", { x: x.from + share * width, y: top + 24, "text-anchor": anchor }, label(valueAt(share))));
  const ground = svg("rect", { x: x.from, y: top, width, height: 10, fill: "var(--sunk)" });
  return svg("g", { class: "colour-bar" }, ground, strips, labels);
}

// A 2D plot of `values`, in which the second axis runs fastest. `colours.shade` gives a value's colour, and its
// strength from 0 to 1. The colour bar spans `colours.range`, and `colours.label` words its values.
function binMap(plot, title, values, colours) {
  const [across, up] = plot.axes;

  function draw(width) {
    const x = scale(spanOf(across), [54, width - 14]);
    const y = scale(spanOf(up), [176, 6]);
    const bins = values.map((value, index) => {
      const i = Math.floor(index / up.lows.length);
      const j = index % up.lows.length;
      const [colour, strength] = colours.shade(value);
      return strength > 0 && svg("rect", {
        x: x(across.lows[i]),
        y: y(up.highs[j]),
        width: x(across.highs[i]) - x(across.lows[i]),
        height: y(up.lows[j]) - y(up.highs[j]),
        fill: colour,
        opacity: opacityOf(strength),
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
      colourBar(colours, x, 214),
    ];
  }
  return html("div", {}, html("p", { class: "soft", style: "margin:0" }, title), chart(title, 244, draw));
}

// Each bin has the colour of the side that is higher there.
function ratioMap(plot, names) {
  const ratios = ratiosOf(plot.sides[1], plot.sides[0]);
  const reach = Math.min(1, largestDeviation(ratios));
  function label(ratio) {
    const percent = Number((100 * (ratio - 1)).toPrecision(2));
    if (Math.abs(ratio - 1) < reach / 2) return "equal";
    if (percent >= 100) return "+100% or more";
    return `${percent < 0 ? "−" : "+"}${shortNumber(Math.abs(percent))}%`;
  }
  const shade = (ratio) => [sideColour(ratio > 1 ? 1 : 0), Math.abs(ratio - 1) / reach];
  const title = `${names[1]} against ${names[0]}${reach ? "" : ": equal throughout"}`;
  return binMap(plot, title, ratios, { shade, range: [1 - reach, 1 + reach], label });
}

// A map of each side, on one scale, and of the ratio of the two that are compared. Negative bins are grey.
function maps(plot, names) {
  const range = extent([0, ...allHeights(plot)]);
  const most = Math.max(...range.map(Math.abs));
  const sides = plot.sides.map((side, index) => {
    const shade = (value) => [value < 0 ? "var(--other)" : sideColour(index), Math.abs(value) / most];
    return side && binMap(plot, names[index], side.heights, { shade, range, label: shortNumber });
  });
  return html("div", { class: "maps" }, sides, hasBothCompared(plot) && ratioMap(plot, names));
}

// Says what the picture leaves out.
function plotRemarks(plot, names) {
  const merged = plot.axes.reduce((count, axis) => count * axis.merged, 1);
  const absent = names.filter((_, index) => index >= 2 && !plot.sides[index]);
  const remarks = [];
  if (merged > 1) remarks.push(`Drawn ${merged} bins at a time.`);
  if (plot.summed_axes > 0) remarks.push("Summed over its further axes.");
  if (plot.sides.some((side) => side?.outside)) {
    remarks.push(`Outside the range: ${listBySide(plot, names, (side) => side.outside)}.`);
  }
  if (absent.length > 0) remarks.push(`Absent or binned differently in ${absent.join(", ")}.`);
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
    plot && (is2d ? maps(plot, names) : overlay(plot, histogram.name, names, isLogarithmic)),
    plot === undefined && html("p", { class: "soft" }, "Not drawn, to keep this page small."),
    plot && html("p", { class: "soft" }, plotRemarks(plot, names)));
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
  const legend = names.map((name, side) => legendEntry(sideColour(side), name));
  return [html("div", { class: "bar" }, legend, search, html("label", {}, logarithmic, " Logarithmic")), list];
}

// One comparison, of two builds or of two workflows. Only those of the last build can be unfolded from the start.
function comparisonView(comparison, index) {
  const { against, histograms } = comparison;
  const isOfBuilds = against.workflow === comparison.workflow;
  const names = isOfBuilds ? [against.build, comparison.build, ...comparison.other_builds] : [against.workflow, comparison.workflow];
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
