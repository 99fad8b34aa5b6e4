// The shapes of units and orders. Lengths are multiples of a unit's radius.

const ALARM = "#d92d20";
const INK = "#23262d";
// Drawn in a circle of radius 10: a cannon and a sailing boat.
const GLYPHS = {
  A: "M-5.6 -.6L5.6 -5.4L6.8 -2.6L-4.4 2.2ZM-.6 -.4a3.3 3.3 0 1 0 .01 0ZM-2.6 1.6L-7 4.6L-6.2 5.8L-1.6 3.4Z",
  F: "M-6.6 2.4H6.6L4 6H-4ZM.2 -7.2L5.4 1.2H.2ZM-1 -4.6V1.2H-5Z",
};
const toward = ([x, y], angle, length) => [x + length * Math.cos(angle), y + length * Math.sin(angle)];
const angles = (count, first = 0) => Array.from({ length: count }, (_, number) => first + (2 * Math.PI * number) / count);

// Points along a curve that bends to its right, so that two units that attack each other get two arrows.
function arc([x0, y0], [x1, y1], bend) {
  const [bendX, bendY] = [(x0 + x1) / 2 - bend * (y1 - y0), (y0 + y1) / 2 + bend * (x1 - x0)];
  const along = (t, start, middle, end) => (1 - t) ** 2 * start + 2 * t * (1 - t) * middle + t * t * end;
  return Array.from({ length: 41 }, (_, step) => [along(step / 40, x0, bendX, x1), along(step / 40, y0, bendY, y1)]);
}

class Pen {
  constructor(radius) {
    this.r = radius;
  }

  token([x, y], colour, letter) {
    return svg("g", { class: "token", transform: `translate(${x} ${y}) scale(${this.r / 10})` },
      svg("circle", { r: 10, fill: colour, stroke: "#fff", "stroke-width": 1.4 }), svg("path", { d: GLYPHS[letter], fill: "#fff" }));
  }

  // With a white edge, so that it shows on any ground.
  stroke(d, colour, width, attributes = {}) {
    const layer = (paint, extra) => svg("path", { d, stroke: paint, "stroke-width": (width + extra) * this.r, ...attributes });
    return [layer("#fff", 0.14), layer(colour, 0)];
  }

  line(points, colour, kind) {
    const [width, ...dashes] = { move: [0.3], convoyed: [0.3, 0.8, 0.6], support: [0.18, 0.35, 0.4], convoy: [0.22, 0, 0.42] }[kind];
    const pattern = dashes.map((length) => length * this.r).join(" ");
    return svg("g", { class: "line" }, this.stroke(`M${points.join("L")}`, colour, width, { "stroke-dasharray": pattern || null }));
  }

  // The head of a move that failed is hollow.
  head(points, colour, hasFailed) {
    const tip = points.at(-1);
    const [x, y] = points.findLast((point) => distance(point, tip) > 0.6 * this.r) ?? points[0];
    const barb = (turn) => toward(tip, Math.atan2(y - tip[1], x - tip[0]) + turn, 0.8 * this.r);
    return svg("g", { class: "head" }, this.stroke(`M${barb(0.48)}L${tip}L${barb(-0.48)}Z`, colour, 0.13, { fill: hasFailed ? "#fff" : colour }));
  }

  knot([cx, cy], colour) {
    return svg("circle", { cx, cy, r: 0.25 * this.r, fill: colour, stroke: "#fff", "stroke-width": 0.1 * this.r });
  }

  hold(at) {
    const corners = angles(8, Math.PI / 8).map((angle) => toward(at, angle, 1.33 * this.r));
    return svg("polygon", { class: "hold", points: corners.join(" "), fill: "none", stroke: INK, "stroke-width": 0.14 * this.r });
  }

  burst(at) {
    const spikes = angles(20).map((angle, number) => toward(at, angle, (number % 2 ? 1.05 : 1.55) * this.r));
    return svg("polygon", { class: "burst", points: spikes.join(" "), fill: "#ffd21f", stroke: ALARM, "stroke-width": 0.1 * this.r });
  }

  built([cx, cy]) {
    const dashes = `${0.4 * this.r} ${0.36 * this.r}`;
    return svg("circle", { cx, cy, r: 1.35 * this.r, fill: "none", stroke: "#14803c", "stroke-width": 0.2 * this.r, "stroke-dasharray": dashes });
  }

  cross([x, y], reach = 0.62 * this.r) {
    return `M${x - reach} ${y - reach}L${x + reach} ${y + reach}M${x - reach} ${y + reach}L${x + reach} ${y - reach}`;
  }

  disbanded(at) {
    return svg("g", { class: "cross" }, this.stroke(this.cross(at), ALARM, 0.24));
  }

  // It is pinned to the unit whose order failed, since a cross along a line can be taken for another line's.
  failure([cx, cy]) {
    return svg("g", { class: "badge" },
      svg("circle", { cx, cy, r: 0.46 * this.r, fill: ALARM, stroke: "#fff", "stroke-width": 0.08 * this.r }),
      svg("path", { d: this.cross([cx, cy], 0.18 * this.r), stroke: "#fff", "stroke-width": 0.13 * this.r }));
  }
}

function mapKey() {
  const [pen, blue, at, path] = [new Pen(8), "#2a62d6", [22, 13], [[3, 13], [40, 13]]];
  const unit = (letter = "A") => pen.token(at, blue, letter);
  const samples = {
    Army: unit(),
    Fleet: unit("F"),
    Move: [pen.line(path, blue, "move"), pen.head(path, blue)],
    "Failed move": [svg("g", { class: "failed" }, pen.line(path, blue, "move")), pen.head(path, blue, true)],
    Support: [pen.line(path, blue, "support"), pen.knot(path[1], blue)],
    Convoy: [pen.line(path, blue, "convoy"), pen.knot(path[1], blue)],
    Holds: [pen.hold(at), unit()],
    "Order failed": [unit(), pen.failure([28, 7])],
    Dislodged: [pen.burst(at), unit()],
    Disbanded: [unit(), pen.disbanded(at)],
    Built: [pen.built(at), unit()],
    "Supply centre": svg("circle", { cx: 22, cy: 13, r: 4, fill: "#fff", stroke: INK }),
  };
  return html("div", { class: "key card", hidden: true },
    Object.entries(samples).map(([name, sample]) => html("div", { class: "row" }, svg("svg", { class: "marks", width: 44, height: 26 }, sample), name)),
    html("p", { class: "soft" }, "A centre has its owner's colour, and fog is hatched. nc, sc and ec are coasts. Tap a province for its details. ",
      "Drag or Shift+arrows pan. Pinch, the wheel, + and − zoom."));
}
