// A frame's orders, press and standings, as the lists beside the map.

const coloured = (board, power) => `--power: ${board.drawing.colours[power]}`;

function chance(probability) {
  if (probability == null) return null;
  const percent = 100 * probability;
  const text = percent < 1 ? "<1%" : percent > 99 && percent < 100 ? ">99%" : `${Math.round(percent)}%`;
  return html("span", { class: "chance", style: `--share: ${percent}%`, title: `The policy's probability: ${probability}` }, text);
}

function orderRow(board, { text, results = [], is_default, probability }) {
  const hover = { onmouseenter: () => board.highlight(text), onmouseleave: () => board.highlight(null) };
  return html("div", { class: `order row ${results.length ? "failed" : ""}`, ...hover },
    html("code", { class: "grow" }, text),
    is_default && html("span", { class: "tag" }, "no order"),
    results.map((word) => html("span", { class: "tag bad" }, word)),
    chance(probability));
}

// Powers whose probabilities were recorded come first.
function orderList(board, orders = []) {
  const own = (power) => orders.filter((order) => order.power === power);
  const isScored = (power) => own(power).some((order) => order.probability != null);
  const powers = Object.keys(board.drawing.colours).filter((power) => own(power).length);
  if (!powers.length) return html("p", { class: "soft" }, "No orders in this phase.");
  return powers.sort((one, other) => isScored(other) - isScored(one)).map((power) =>
    html("section", { class: "power", style: coloured(board, power) },
      html("h3", { class: "row" }, html("span", { class: "dot" }), power),
      own(power).map((order) => orderRow(board, order))));
}

const isBroken = (message) => !!message.promises?.some((promise) => !promise.kept);

function messageCard(board, message) {
  const { sender, recipient, text, truth, promises = [] } = message;
  const verdict = ({ text: promise, kept }) =>
    html("span", { class: `tag ${kept ? "good" : "bad"}` }, kept ? "kept" : "broken", promise !== text && `: ${promise}`);
  return html("div", { class: `message ${isBroken(message) ? "broken" : ""}`, style: coloured(board, sender) },
    html("div", { class: "row wrap" },
      html("b", {}, titled(sender)),
      html("span", { class: "soft grow" }, `to ${recipient === "GLOBAL" ? "everyone" : titled(recipient)}`),
      truth === "LIE" && html("span", { class: "tag" }, "labelled a lie"),
      promises.map(verdict)),
    html("p", {}, text));
}

// Under fog, another living power has at least the centres in sight.
function standings(board, frame, uncertain = []) {
  const count = (power) => frame.centers[power]?.length ?? 0;
  return Object.keys(board.drawing.colours).sort((one, other) => count(other) - count(one)).map((power) =>
    html("div", { class: `row ${count(power) || uncertain.includes(power) ? "" : "out"}`, style: coloured(board, power) },
      html("span", { class: "dot" }), html("span", { class: "grow" }, titled(power)),
      html("b", {}, uncertain.includes(power) ? (count(power) ? `${count(power)}+` : "?") : count(power))));
}

function ending(board, frame) {
  const most = Math.max(0, ...Object.values(frame.centers).map((own) => own.length));
  const leaders = Object.keys(frame.centers).filter((power) => frame.centers[power].length === most).map(titled);
  if (most >= board.drawing.centres_to_win && leaders.length === 1) return `${leaders[0]} wins with ${most} centres.`;
  return `A draw. Most centres: ${leaders.join(", ")} (${most}).`;
}
