// Text reaches a page only as text nodes, so nothing that a player wrote can become markup.

const $ = (id) => document.getElementById(id);
const titled = (name) => name[0] + name.slice(1).toLowerCase();
const listed = (names) => new Intl.ListFormat("en-GB").format(names);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const least = (items, cost) => items.map((item) => [cost(item), item]).reduce((one, other) => (other[0] < one[0] ? other : one))[1];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return put(element, ...children);
}

function put(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const option = (value, text = value) => html("option", { value }, text);
const aside = (...text) => html("p", { class: "soft" }, text);

// Drawing replaces the elements, so the keyboard's focus goes to the one that has the old one's `data-key`.
function keepingFocus(draw) {
  const { key } = document.activeElement.dataset;
  draw();
  if (key) document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const yearOf = (phase) => Number(/\d+/.exec(phase)?.[0] ?? Infinity);

function phaseTitle(name) {
  const match = /^([SFW])\D*(\d+) ?([MRA])/.exec(name);
  if (!match) return "Game over";
  const season = { S: "Spring", F: "Fall", W: "Winter" }[match[1]];
  return `${season} ${Number(match[2])} ${{ M: "moves", R: "retreats", A: "builds" }[match[3]]}`;
}

function showTab(name) {
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.dataset.pane === name);
    $(tab.dataset.pane).hidden = tab.dataset.pane !== name;
  }
}
