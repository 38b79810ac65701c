// What all pages share. Text only ever becomes text nodes, never markup.
const data = JSON.parse(document.getElementById("data").textContent);

// Control characters, and marks that reorder text, are shown by their codes.
const hidden = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
function visible(text) {
  return String(text).replace(hidden, (character) => {
    const code = character.charCodeAt(0);
    return (code < 256 ? "\\x" : "\\u") + code.toString(16).padStart(2, "0");
  });
}

// Children may be nodes, texts, lists of those, or false and null for nothing.
function fill(node, ...children) {
  const present = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  const fragment = document.createDocumentFragment();
  for (const child of present) fragment.append(child instanceof Node ? child : visible(child));
  node.replaceChildren(fragment);
  return node;
}

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== null) node.setAttribute(name, value === true ? "" : visible(value));
  }
  return fill(node, children);
}

const html = (tag, attributes = {}, ...children) => furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Its body is made when it is first opened.
function fold(attributes, summary, makeBody) {
  const node = html("details", attributes, html("summary", {}, summary));
  const complete = () => node.open && node.children.length === 1 && node.append(html("div", {}, makeBody()));
  node.addEventListener("toggle", complete);
  complete();
  return node;
}

// Shows the first items, and a button for more.
function paged(node, items, size, makeItem) {
  let shown = 0;
  const more = html("button", { onclick: () => add()?.querySelector("summary, a, button")?.focus() });
  function add() {
    const nodes = items.slice(shown, shown + size).map((item, index) => makeItem(item, shown + index));
    more.before(...nodes);
    shown += nodes.length;
    more.textContent = `Show more (${grouped(items.length - shown)} left)`;
    more.hidden = shown === items.length;
    return nodes[0];
  }
  fill(node, more);
  add();
  return node;
}

const grouped = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

function scaled(value, units, digits) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return `${value.toFixed(unit ? digits(value) : 0)} ${units[unit]}`;
}
const bytes = (value) =>
  value < 10000 ? counted(Math.round(value), "byte") : scaled(value, ["", "kB", "MB", "GB", "TB", "PB"], (size) => +(size < 99.95));
const duration = (value) => scaled(value, ["ns", "µs", "ms", "s"], (time) => (time < 9.995) + (time < 99.95));

// Round numbers within a range.
function ticks(low, high, count) {
  const rough = (high - low) / count || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const values = [];
  for (let i = Math.ceil(low / step); i * step <= high && values.length < 50; i++) values.push(+(i * step).toPrecision(12));
  return values;
}

// Calls `draw` with the node's width, now and whenever that changes.
function fitted(node, draw) {
  let width = 0;
  new ResizeObserver(() => {
    if (node.clientWidth && node.clientWidth !== width) requestAnimationFrame(() => draw((width = node.clientWidth)));
  }).observe(node);
  return node;
}

function themeButton() {
  const button = html("button", { onclick: () => set(document.documentElement.dataset.theme !== "dark") });
  function set(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light" : "Dark";
  }
  const preference = matchMedia("(prefers-color-scheme: dark)");
  preference.addEventListener("change", () => set(preference.matches));
  set(preference.matches);
  return button;
}

// A section is [title, body], and is left out if it has no body.
function showPage(header, sections) {
  const present = sections.filter(([, body]) => body);
  const id = (title) => title.toLowerCase().replaceAll(" ", "-");
  const links = present.map(([title]) => html("a", { href: `#${id(title)}` }, title));
  document.body.append(
    html("nav", {}, html("div", {}, html("b", {}, "gputally"), links, themeButton())),
    html("main", {}, header, present.map(([title, body]) => html("section", { id: id(title) }, html("h2", {}, title), body))),
  );
}
