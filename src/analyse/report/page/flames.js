// A flame graph of who held the memory, with callers above callees. A click or Enter zooms in on a frame.
const flameNode = (parent, fields) => ({ isUser: false, bytes: 0, children: new Map(), parent, ...fields });

// A moment has `shares`, in which a holder's index and its bytes alternate, and `unlisted` bytes that they leave out.
function flameTree(story, { shares, unlisted }, withLibraries) {
  const root = flameNode(null, { label: "all", text: "all" });
  for (let i = 0; i < shares.length; i += 2) {
    const [stackIndex, library] = story.holders[shares[i]];
    const held = shares[i + 1];
    const stack = data.stacks[stackIndex];
    let entries = withLibraries ? stack : stack.filter((entry) => entry >= 0);
    if (!entries.length) entries = [null];
    let node = root;
    root.bytes += held;
    for (const entry of [...entries].reverse()) {
      const [place, name, bare, excerpt] = entry === null ? [library] : frameAt(entry);
      const text = frameText([place, name]);
      if (!node.children.has(text)) {
        const label = [bare, place.split("/").at(-1)].filter(Boolean).join("  ");
        const isUser = entry !== null && entry >= 0;
        node.children.set(text, flameNode(node, { label, text, name: bare ?? place, isUser, excerpt }));
      }
      node = node.children.get(text);
      node.bytes += held;
    }
  }
  if (unlisted > 0) {
    const text = "call stacks with at most 0.1% each";
    root.children.set(text, flameNode(root, { label: "smaller holders", text, bytes: unlisted }));
    root.bytes += unlisted;
  }
  return root;
}

// Of the chart's steps from `first` to `last`, the one with the most memory in use. Amounts from different steps are
// not added up, as they were not held together.
function fullestMoment(story, first, last) {
  const inUse = (step) => story.totals[step] - story.cached[step];
  let fullest = first;
  for (let step = first; step <= last; step++) if (inUse(step) > inUse(fullest)) fullest = step;
  const shares = story.shares.slice(0, fullest + 1).findLast(Boolean); // null repeats the step before
  let unlisted = inUse(fullest);
  for (let i = 1; i < shares.length; i += 2) unlisted -= shares[i];
  let when = `at ${stepName(story, fullest)}`;
  if (first < last) when += `, the fullest moment from ${stepName(story, first)} to ${stepName(story, last + 1)}`;
  return { shares, unlisted, when };
}

function flameColour(node) {
  if (!node.isUser) return "#b9c1cd";
  const hash = [...node.name].reduce((sum, character) => (sum * 31 + character.codePointAt(0)) % 997, 7);
  return `hsl(${12 + (hash % 38)} 88% ${66 + (hash % 11)}%)`;
}

// Returns the view, and a function that makes it show a span of the chart. `onLeaveSpan` is called when it stops doing so.
function flamesView(story, onLeaveSpan) {
  const title = html("h3");
  const graph = html("div", { class: "flames", onpointerleave: () => root.bytes && describe(zoomed) });
  const readout = html("p", { class: "code readout", role: "status" });
  const source = html("div", { class: "source" });
  const libraries = html("input", { type: "checkbox", onchange: () => choose(moment) });
  const end = story.exited ? "at exit" : "where the recording stops";
  const fixedMoments = [{ shares: story.atPeak, when: "at the peak" }, { shares: story.atEnd, when: end }];
  const momentButtons = fixedMoments.map((each) =>
    html("button", { onclick: () => { onLeaveSpan(); choose(each); } }, each.when[0].toUpperCase() + each.when.slice(1)));
  let moment, root, zoomed;

  function describe(node) {
    fill(readout, html("b", {}, `${bytes(node.bytes)} (${((100 * node.bytes) / root.bytes).toFixed(1)}%)`), `  ${node.text}`);
    const missing = node.isUser && html("p", { class: "soft" }, "The source of this line is not available.");
    fill(source, excerptView(node.excerpt) ?? missing);
  }

  // One frame at a time is a tab stop; the arrow keys move among them.
  function onKey(event, node) {
    const row = [...graph.children].filter((other) => other.style.top === node.button.style.top);
    const at = row.indexOf(node.button);
    const children = [...node.children.values()].sort((a, b) => b.bytes - a.bytes);
    const targets = { ArrowUp: node.parent?.button, ArrowDown: children[0]?.button, ArrowLeft: row[at - 1], ArrowRight: row[at + 1] };
    if (event.key === "Escape") zoom(root, true);
    if (!(event.key in targets)) return;
    event.preventDefault();
    if (targets[event.key]?.isConnected) targets[event.key].focus();
  }

  function zoom(node, takesFocus) {
    zoomed = node;
    const buttons = [];
    let deepest = 0;
    const add = (each, depth, start, share) => {
      deepest = Math.max(deepest, depth);
      buttons.push(each.button = html("button", {
        class: share < 0.03 && "thin", tabindex: each === node ? 0 : -1, "aria-label": `${bytes(each.bytes)}, ${each.text}`,
        style: `top:${24 * depth}px;left:${100 * start}%;width:${100 * share}%;background:${flameColour(each)}`,
        onclick: () => zoom(each, true), onkeydown: (event) => onKey(event, each),
        onpointerenter: () => describe(each), onfocus: () => describe(each),
      }, each.label));
    };
    const descend = (each, depth, start) => {
      if (each.bytes / node.bytes < 0.002) return;
      add(each, depth, start, each.bytes / node.bytes);
      for (const child of [...each.children.values()].sort((a, b) => b.bytes - a.bytes)) {
        descend(child, depth + 1, start);
        start += child.bytes / node.bytes;
      }
    };
    const callers = [];
    for (let each = node.parent; each; each = each.parent) callers.unshift(each);
    callers.forEach((each, depth) => add(each, depth, 0, 1));
    descend(node, callers.length, 0);
    fill(graph, buttons).style.height = `${24 * (deepest + 1)}px`;
    describe(node);
    if (takesFocus) node.button.focus();
  }

  function choose(chosen) {
    moment = chosen;
    fill(title, `Who held it ${moment.when}`);
    momentButtons.forEach((button, index) => button.setAttribute("aria-pressed", fixedMoments[index] === moment));
    root = flameTree(story, moment, libraries.checked);
    if (root.bytes) return zoom(root, false);
    fill(graph).style.height = 0;
    fill(readout, "Nothing was held.");
    fill(source);
  }

  choose(fixedMoments[0]);
  const controls = html("div", { class: "bar" }, momentButtons, html("label", {}, libraries, " frames in libraries"));
  return {
    view: html("div", { class: "card holders" }, title, controls, graph, readout, source),
    showSpan: (first, last) => choose(fullestMoment(story, first, last)),
  };
}
