// A frame's orders, press, deals and standings, as the lists beside the map.

const coloured = (board, power) => `--power: ${board.drawing.colours[power]}`;

function chance(probability) {
  if (probability == null) return null;
  const percent = 100 * probability;
  const text = percent < 1 ? "<1%" : percent > 99 && percent < 100 ? ">99%" : `${Math.round(percent)}%`;
  return html("span", { class: "chance", style: `--share: ${percent}%`, title: `The policy's probability: ${probability}` }, text);
}

function orderRow(board, { text, results = [], is_default, probability, cause }, ...more) {
  const hover = { onpointerenter: () => board.highlight(text), onpointerleave: () => board.highlight(null) };
  return html("div", { class: `order row wrap ${results.length ? "failed" : ""}`, ...hover },
    html("code", { class: "grow" }, text),
    is_default && html("span", { class: "tag" }, "no order"),
    results.map((word) => html("span", { class: "tag bad" }, word)),
    chance(probability), more,
    cause && html("p", { class: "cause" }, cause));
}

// The centres that a power won and lost between two frames.
function centreChanges(board, power, before, after) {
  const [old, now] = [before, after ?? before].map((frame) => frame.centers[power] ?? []);
  const tag = (kind, verb, places) =>
    places.length > 0 && html("span", { class: `tag ${kind}` }, `${verb} ${listed(places.map((place) => board.drawing.names[place]))}`);
  const tags = [tag("good", "Won", now.filter((one) => !old.includes(one))), tag("bad", "Lost", old.filter((one) => !now.includes(one)))];
  return tags.some(Boolean) && html("div", { class: "changes row wrap" }, tags);
}

// What each of these powers ordered in a frame, and what it had won or lost by the next.
function orderList(board, powers, frame, next) {
  const sections = powers.map((power) => {
    const [orders, changes] = [(frame.orders ?? []).filter((order) => order.power === power), centreChanges(board, power, frame, next)];
    return (orders.length > 0 || changes) && html("section", { class: "power", style: coloured(board, power) },
      html("h3", { class: "row" }, html("span", { class: "dot" }), power), changes, orders.map((order) => orderRow(board, order)));
  });
  return sections.some(Boolean) ? sections : aside("No orders in this phase.");
}

const isBroken = (message) => !!message.promises?.some((promise) => !promise.kept);
const addressee = (recipient) => (recipient === "GLOBAL" ? "everyone" : titled(recipient));
const concerns = (power) => ({ sender, recipient }) => sender === power || recipient === power;

// With `isOwn`, it also says when the game made nothing of the message.
function messageCard(board, message, isOwn = false) {
  const { sender, recipient, text, truth, promises = [], understood = [] } = message;
  const verdict = ({ text: promise, kept }) =>
    html("span", { class: `tag ${kept ? "good" : "bad"}` }, kept ? "kept" : "broken", promise !== text && `: ${promise}`);
  const isWorthSaying = understood.length ? understood.join(" ") !== text : isOwn;
  return html("div", { class: `message ${isBroken(message) ? "broken" : ""} ${isOwn ? "own" : ""}`, style: coloured(board, sender) },
    html("div", { class: "row wrap" },
      html("b", {}, titled(sender)),
      html("span", { class: "soft grow" }, `to ${addressee(recipient)}`),
      truth === "LIE" && html("span", { class: "tag" }, "labelled a lie"),
      promises.map(verdict)),
    html("p", {}, text),
    isWorthSaying && html("div", { class: "cause" }, meaning(understood)));
}

const meaning = (sentences) => (sentences.length ? `Understood as: ${sentences.join(" ")}` : "Understood as talk, with no offer, answer or promise in it.");

function dealCard(board, { kind, sender, recipient, terms, state, by = [], breaches = [], is_standing }, ...buttons) {
  const [one, other, place] = [titled(sender), addressee(recipient), board.drawing.names[terms]];
  const words = {
    proposal: place ? `${one} proposed to ${other} that ${place} stay empty` : `${one} offered ${other} ${terms}`,
    request: `${one} asked ${other} for ${terms}`,
    promise: `${one} promised ${other} ${terms}`,
    denial: `${one} promised ${other} not to order ${terms}`,
  };
  const tone = { open: "open", agreed: "good", kept: "good", broken: "bad" }[state] ?? "";
  const term = is_standing ? "Until broken or ended." : "For one turn.";
  return html("div", { class: `deal ${state}` },
    html("p", {}, words[kind]),
    html("div", { class: "row wrap" },
      html("span", { class: `tag ${tone}` }, state === "agreed" && ["promise", "denial"].includes(kind) ? "promised" : state, by.length > 0 && ` by ${listed(by.map(titled))}`),
      html("span", { class: "cause grow" }, breaches.length > 0 && `With ${listed(breaches)}. `, term), buttons));
}

// Under fog, an `uncertain` power has at least the centres in sight. `values` are shown in place of the centres.
function standings(board, frame, uncertain = [], values = null) {
  const count = (power) => frame.centers[power]?.length ?? 0;
  const rank = (power) => (values ? values[power] : count(power));
  const figure = (power) => {
    if (values) return `${Math.round(100 * values[power])}%`;
    return uncertain.includes(power) ? (count(power) ? `${count(power)}+` : "?") : count(power);
  };
  return Object.keys(board.drawing.colours).sort((one, other) => rank(other) - rank(one)).map((power) =>
    html("div", { class: `row ${count(power) || uncertain.includes(power) ? "" : "out"}`, style: coloured(board, power) },
      html("span", { class: "dot" }), html("span", { class: "grow" }, titled(power)), html("b", {}, figure(power))));
}

function ending(board, frame) {
  const most = Math.max(0, ...Object.values(frame.centers).map((own) => own.length));
  const leaders = Object.keys(frame.centers).filter((power) => frame.centers[power].length === most).map(titled);
  if (most >= board.drawing.centres_to_win && leaders.length === 1) return `${leaders[0]} wins with ${most} centres.`;
  return `A draw. Most centres: ${leaders.join(", ")} (${most}).`;
}
