// A flame graph of who held the memory, with callers above callees. A click or Enter zooms in on a frame.
function flameTree(story, column, withLibraries) {
  const root = { label: "all", text: "all", isUser: false, bytes: 0, children: new Map(), parent: null };
  for (const holder of story.holders) {
    if (!holder[column]) continue;
    const stack = data.stacks[holder[0]];
    const own = stack.filter((entry) => entry >= 0);
    let node = root;
    root.bytes += holder[column];
    for (const entry of [...(withLibraries ? stack : own.length ? own : [null])].reverse()) {
      const [place, name, bare] = entry === null ? [holder[3], null, null] : frameAt(entry);
      const text = frameText([place, name]);
      const label = [bare, place.split("/").at(-1)].filter(Boolean).join("  ");
      if (!node.children.has(text))
        node.children.set(text, { label, text, name: bare ?? place, isUser: entry !== null && entry >= 0, bytes: 0, children: new Map(), parent: node });
      node = node.children.get(text);
      node.bytes += holder[column];
    }
  }
  return root;
}

function flameColour(node) {
  if (!node.isUser) return "#b9c1cd";
  const hash = [...node.name].reduce((sum, character) => (sum * 31 + character.codePointAt(0)) % 997, 7);
  return `hsl(${12 + (hash % 38)} 88% ${66 + (hash % 11)}%)`;
}

function flamesView(story) {
  const graph = html("div", { class: "flames" });
  const readout = html("p", { class: "code readout", role: "status" });
  const libraries = html("input", { type: "checkbox", onchange: () => choose(column) });
  const moments = ["At the peak", story.exited ? "At exit" : "Where the recording stops"]
    .map((name, index) => html("button", { onclick: () => choose(index + 1) }, name));
  let column, root;

  const describe = (node) =>
    fill(readout, html("b", {}, `${bytes(node.bytes)} (${((100 * node.bytes) / root.bytes).toFixed(1)}%)`), `  ${node.text}`);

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

  function choose(which) {
    column = which;
    moments.forEach((button, index) => button.setAttribute("aria-pressed", index + 1 === column));
    root = flameTree(story, column, libraries.checked);
    if (root.bytes) return zoom(root, false);
    fill(graph).style.height = 0;
    fill(readout, "Nothing was held.");
  }

  choose(1);
  const controls = html("div", { class: "bar" }, moments, html("label", {}, libraries, " frames in libraries"));
  return html("div", { class: "card" }, html("h3", {}, "Who held it"), controls, graph, readout);
}
