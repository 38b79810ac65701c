// Device memory over time, stacked by the user's line. The pointer or the arrow keys pick a moment for the
// legend. A click, a drag, Enter, or Shift with an arrow chooses a moment or a span for the flame graph.
function layersOf(story) {
  const layers = story.series.map((series, index) => ({ ...series, colour: `var(--s${index})` }));
  const rest = story.totals.map((total, i) => layers.reduce((left, layer) => left - layer.bytes[i], total - story.cached[i]));
  layers.push({ name: "other lines", bytes: rest.map((value) => Math.max(0, value)), colour: "var(--other)" });
  layers.push({ name: "cached by pools", bytes: story.cached, colour: "var(--cached)" });
  return layers.filter((layer) => layer.bytes.some(Boolean));
}

// Names the moment at which a step of the chart begins.
function stepName(story, step) {
  if (!step) return "the start";
  return story.timed ? duration(step * story.step) : `change ${grouped(step * story.step)}`;
}

// A numbered bracket that joins the two accesses of a race. Each race has its own height.
function raceMark(sides, index, x) {
  const [from, to] = sides.map((side) => x(side.column)).sort((a, b) => a - b);
  const top = 22 + 16 * index;
  const end = Math.max(to, from + 4); // accesses at one position still show as two
  return svg("g", { class: "race", fill: "var(--error)" },
    svg("path", { d: `M${from},236V${top}H${end}V236`, fill: "none", stroke: "var(--error)" }),
    svg("text", { x: from - 4, y: top + 4, "text-anchor": "end" }, `race ${index + 1}`));
}

function raceCaption([here, other], index) {
  return html("p", { class: "race" }, html("b", {}, `Race ${index + 1}: `),
    html("span", { class: "code" }, here.place), " with ", html("span", { class: "code" }, other.place));
}

// Returns the view, and a function that clears its span. `onChoose` is given the first and last step of a chosen span.
function timelineView(story, onChoose) {
  const layers = layersOf(story);
  const count = story.totals.length;
  const highest = Math.max(...story.totals);
  const when = (position) => (story.timed ? (position ? duration(position) : "0") : grouped(position));
  const legend = html("div", { class: "legend" });
  const caption = html("p");
  const cursor = svg("line", { stroke: "var(--text)", "stroke-dasharray": "3 3", y1: 8, y2: 236 });
  const band = svg("rect", { class: "span", y: 8, height: 228 });
  const left = 72;
  let span = null; // the step at which the choice began, and the one that it has reached
  let spanBeforeDrag = null;
  let x = () => 0;
  let picked = story.totals.indexOf(highest);

  function pick(column) {
    picked = Math.min(count - 1, Math.max(0, column));
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(picked + 0.5));
    const moment = `${bytes(story.totals[picked])} at ${stepName(story, picked)}`;
    chart.setAttribute("aria-valuenow", picked);
    chart.setAttribute("aria-valuetext", moment);
    fill(caption, html("b", {}, moment), story.totals[picked] === highest && ", the peak");
    fill(legend, layers.map((layer) => [
      html("span", { class: "swatch", style: `background:${layer.colour}` }),
      html("span", { class: "code" }, layer.bytes[picked] ? bytes(layer.bytes[picked]) : "< 0.1%"), // the timeline leaves out less
      html("span", { class: "code" }, layer.name),
    ]));
  }

  const spanEnds = () => [Math.min(span.anchor, span.reach), Math.max(span.anchor, span.reach)];

  function markSpan(marked) {
    span = marked;
    const [first, last] = span ? spanEnds() : [0, -1];
    band.setAttribute("x", x(first));
    band.setAttribute("width", Math.max(0, x(last + 1) - x(first)));
  }

  function chooseFrom(anchor) {
    markSpan({ anchor, reach: picked });
    onChoose(...spanEnds());
  }

  function onPointerMove(event) {
    pick(Math.floor((event.clientX - chart.getBoundingClientRect().left - left) / (x(1) - left)));
    if (span && chart.hasPointerCapture(event.pointerId)) markSpan({ anchor: span.anchor, reach: picked });
  }

  function onPointerDown(event) {
    if (event.button !== 0) return;
    spanBeforeDrag = span;
    onPointerMove(event);
    chart.setPointerCapture(event.pointerId);
    markSpan({ anchor: picked, reach: picked });
  }

  function onKey(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -count, End: count }[event.key];
    if (event.key === "Enter") chooseFrom(picked);
    if (!move) return;
    event.preventDefault();
    const anchor = span?.reach === picked ? span.anchor : picked;
    pick(picked + move);
    if (event.shiftKey) chooseFrom(anchor);
  }

  function draw(width) {
    x = (column) => left + ((width - left - 8) * column) / count;
    const y = (value) => 236 - (228 * value) / (highest * 1.05 || 1);
    const edge = (values) => values.flatMap((value, i) => [`${x(i)},${y(value)}`, `${x(i + 1)},${y(value)}`]);
    let floor = story.totals.map(() => 0);
    const areas = layers.map((layer) => {
      const below = edge(floor).reverse();
      floor = floor.map((value, i) => value + layer.bytes[i]);
      return svg("polygon", { points: [...edge(floor), ...below].join(" "), fill: layer.colour });
    });
    const levels = ticks(0, highest * 1.05, 5).filter(Number.isInteger).map((value) => [
      svg("line", { class: "grid", x1: left, x2: width - 8, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, bytes(value).replace(/ bytes?/, " B")),
    ]);
    const moments = ticks(0, count * story.step * 0.96, width / 120).filter(Number.isInteger)
      .map((position) => svg("text", { x: x(position / story.step), y: 254, "text-anchor": "middle" }, when(position)));
    const races = story.races.map((sides, index) => raceMark(sides, index, x));
    fill(chart, svg("svg", { width, height: 260, "aria-hidden": "true" }, levels, areas, moments, races, band, cursor));
    markSpan(span);
    pick(picked);
  }

  const chart = html("div", {
    class: "timeline", style: "height:260px;overflow:hidden", tabindex: 0, role: "slider", "aria-label": "Memory over time",
    "aria-valuemin": 0, "aria-valuemax": count - 1,
    onpointermove: onPointerMove, onpointerdown: onPointerDown, onkeydown: onKey,
    onpointerup: (event) => span && chart.hasPointerCapture(event.pointerId) && chooseFrom(span.anchor),
    onpointercancel: () => markSpan(spanBeforeDrag), // the finger was scrolling the page
  });
  pick(picked);
  const axis = story.timed ? "over time, from the first allocation" : "over its allocations and releases, as the run was not timed";
  const hint = html("p", { class: "soft" }, "Click a moment, or drag over a span, to see below who held the memory then.");
  return {
    view: html("div", { class: "card" }, html("h3", {}, `Device memory ${axis}`), hint, fitted(chart, draw), caption, legend,
      story.races.map(raceCaption)),
    clearSpan: () => markSpan(null),
  };
}
