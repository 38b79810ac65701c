// Scales and axes for the validation's plots. `html`, `svg`, `fill`, `fitted` and `ticks` come from the script that
// every report page has.

function shortNumber(value) {
  const size = Math.abs(value);
  const needsExponent = size >= 1e6 || (size > 0 && size < 1e-3);
  if (needsExponent) return Number(value.toPrecision(3)).toExponential().replace("e+", "e");
  return String(Number(value.toPrecision(5)));
}

// JSON has null where the histogram had NaN or an infinity.
const isNumber = (value) => value !== null && Number.isFinite(value);

// The least and the greatest of the values. If those are equal they are moved apart, so that a scale can be made.
function extent(values) {
  const present = values.filter(isNumber);
  if (present.length === 0) return [0, 1];
  const low = Math.min(...present);
  const high = Math.max(...present);
  if (low < high) return [low, high];
  const margin = Math.abs(low) / 10;
  return [low - margin, high + (margin || 1)];
}

// A function from values to pixels, which also has `from`, `to` and `ticks`. What lies outside is drawn at the edge.
function scale([low, high], [from, to], isLogarithmic = false) {
  const warp = (value) => (isLogarithmic ? Math.log10(Math.max(value, low)) : value);
  function pixelOf(value) {
    const share = (warp(value) - warp(low)) / (warp(high) - warp(low));
    return from + (to - from) * Math.min(1, Math.max(0, share));
  }

  // A vertical scale runs against the pixels, and its labels can stand closer together.
  const pixelsPerTick = from > to ? 34 : 75;
  const room = Math.abs(to - from) / pixelsPerTick;
  let marks = ticks(low, high, room);
  if (isLogarithmic) {
    const powers = ticks(warp(low), warp(high), room).filter(Number.isInteger);
    if (powers.length > 1) marks = powers.map((power) => 10 ** power);
  }
  return Object.assign(pixelOf, { from, to, ticks: marks });
}

// The labels of the vertical scale `y`, and grid lines across `x`.
function verticalTicks(x, y, hasGrid = true) {
  return y.ticks.map((value) => [
    hasGrid && svg("line", { class: "grid", x1: x.from, x2: x.to, y1: y(value), y2: y(value) }),
    svg("text", { x: x.from - 5, y: y(value) + 4, "text-anchor": "end" }, shortNumber(value)),
  ]);
}

// The labels of the horizontal scale `x`, under the pixel row `top`.
function horizontalTicks(x, top) {
  return x.ticks.map((value) => svg("text", { x: x(value), y: top + 15, "text-anchor": "middle" }, shortNumber(value)));
}

function clipped(text, length) {
  if (text.length <= length) return text;
  return `${text.slice(0, length - 1)}…`;
}

// A picture that is drawn again when its width changes. `draw` gives its parts for a width.
function chart(label, height, draw) {
  const node = html("div", { style: `height:${height}px;overflow:hidden` });
  return fitted(node, (width) => {
    const picture = svg("svg", { width, height, role: "img", "aria-label": label }, draw(width));
    return fill(node, picture);
  });
}

function legendEntry(colour, name) {
  const swatch = html("span", { class: "swatch", style: `background:${colour}` });
  return html("span", {}, swatch, " ", name);
}
