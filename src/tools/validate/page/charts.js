// Scales and axes for the validation's plots.
function shortNumber(value) {
  const size = Math.abs(value);
  return size && (size >= 1e6 || size < 1e-3) ? (+value.toPrecision(3)).toExponential().replace("e+", "e") : String(+value.toPrecision(5));
}

const isNumber = (value) => value !== null && Number.isFinite(value);

// The least and the greatest, apart.
function extent(values) {
  const present = values.filter(isNumber);
  const [low, high] = present.length ? [Math.min(...present), Math.max(...present)] : [0, 1];
  return low < high ? [low, high] : [low - (Math.abs(low) / 10 || 0), high + (Math.abs(high) / 10 || 1)];
}

// From values to pixels. What lies outside is drawn at the edge.
function scale([low, high], [from, to], isLogarithmic = false) {
  const warp = isLogarithmic ? (value) => Math.log10(Math.max(value, low)) : (value) => value;
  const at = (value) => from + (to - from) * Math.min(1, Math.max(0, (warp(value) - warp(low)) / (warp(high) - warp(low))));
  const room = Math.abs(to - from) / (from > to ? 34 : 75);
  const powers = isLogarithmic ? ticks(warp(low), warp(high), room).filter(Number.isInteger).map((power) => 10 ** power) : [];
  return Object.assign(at, { from, to, ticks: powers.length > 1 ? powers : ticks(low, high, room) });
}

const levels = (x, y, hasGrid = true) => y.ticks.map((value) => [
  hasGrid && svg("line", { class: "grid", x1: x.from, x2: x.to, y1: y(value), y2: y(value) }),
  svg("text", { x: x.from - 5, y: y(value) + 4, "text-anchor": "end" }, shortNumber(value)),
]);

const stops = (x, top) => x.ticks.map((value) => svg("text", { x: x(value), y: top + 15, "text-anchor": "middle" }, shortNumber(value)));

const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

// `draw` gives the parts for a width.
function chart(label, height, draw) {
  const node = html("div", { style: `height:${height}px;overflow:hidden` });
  return fitted(node, (width) => fill(node, svg("svg", { width, height, role: "img", "aria-label": label }, draw(width))));
}

const keyOf = (colour, name) => html("span", {}, html("span", { class: "swatch", style: `background:${colour}` }), " ", name);
