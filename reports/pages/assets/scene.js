// Where a frame's units and orders go on the map, so that none hides another.

const provinceOf = (place) => place.slice(0, 3);
const KINDS = { H: "hold", "-": "move", S: "support", C: "convoy", R: "retreat", D: "disband", B: "build" };
const BENDS = [0.14, 0.3, -0.16, 0.5, -0.35, 0.8, -0.65, 1.2];

// An order in the package's spelling: `A PAR S A MAR - BUR` has the place PAR, the other MAR and the end BUR.
function readOrder(text) {
  const [letter, place, verb, ...rest] = text.split(" ");
  const helps = verb === "S" || verb === "C";
  return { text, letter, place, kind: KINDS[verb], other: helps ? rest[1] : null, end: helps ? rest[3] : rest[0] };
}

const unitOfOrder = (text) => provinceOf(readOrder(text).place);

const unitsOf = (frame) => Object.entries(frame.units).flatMap(([power, own]) => own.map((text) => {
  const [letter, place] = text.replace("*", "").split(" ");
  return { power, text, letter, place, province: provinceOf(place), isDislodged: text[0] === "*" };
}));

class Scene {
  constructor({ drawing, labels }, frame, orders, radius) {
    Object.assign(this, { drawing, r: radius, pen: new Pen(radius), routes: {}, tips: [], lines: [], signs: [] });
    this.units = unitsOf(frame).sort((one, other) => one.isDislodged - other.isDislodged);
    for (const unit of this.units) unit.at = unit.isDislodged ? this.beside(unit, labels) : drawing.places[unit.place];
    const legal = orders.filter((one) => !one.results?.includes("illegal")).map((one) => ({ results: [], ...one, ...readOrder(one.text) }));
    this.occupied = [...this.units.map((unit) => unit.at), ...legal.filter((one) => one.kind === "build").map((one) => drawing.places[one.place])];
    this.moves = new Set(legal.filter((one) => one.kind === "move").map((one) => provinceOf(one.place) + provinceOf(one.end)));
    // Moves that succeed choose their way first, and supports last, since they end on a move's arrow.
    legal.sort((one, other) => !!one.other - !!other.other || one.results.length - other.results.length);
    for (const order of legal) this.add(order);
    for (const order of legal.filter(hasFailed)) this.mark(this.signs, order, this.pen.failure(this.freeRim(this.start(order))));
  }

  // A dislodged unit stands next to the one that took its place, away from the others, and in its province if it can.
  beside({ place, province }, labels) {
    const others = this.units.filter((unit) => unit.at && unit.province !== province);
    const room = (point) => Math.min(3 * this.r, ...others.map((unit) => distance(unit.at, point))) / this.r;
    const points = angles(12, -1).map((angle) => toward(this.drawing.places[place], angle, 2.3 * this.r));
    return least(points, (point) => -room(point) - 0.6 * (labels.provinceAt(...point) === province));
  }

  unitIn(place) {
    return this.units.findLast((unit) => unit.province === provinceOf(place));
  }

  start({ place }) {
    return this.unitIn(place)?.at ?? this.drawing.places[place];
  }

  // The arc that is long enough to be seen, and keeps clearest of other units and of the arrowheads so far.
  route(from, to, endGap) {
    const { r } = this;
    const others = this.occupied.filter((at) => distance(at, from) > 0 && distance(at, to) > 0 && distance(at, from) < distance(from, to) + 4 * r);
    const arcs = BENDS.map((bend, rank) => {
      const whole = arc(from, to, bend);
      const clear = whole.filter((point) => distance(point, from) > r && distance(point, to) > endGap);
      const points = clear.length > 1 ? clear : whole.slice(16, 25);
      const tip = points.at(-1);
      const covered = points.filter((point) => others.some((at) => distance(at, point) < 1.3 * r)).length / points.length;
      const clashes = this.tips.filter((at) => distance(at, tip) < 0.8 * r).length + 2 * others.filter((at) => distance(at, tip) < 1.2 * r).length;
      return { points, cost: 0.25 * rank + 6 * covered + 1.5 * clashes + 3 * Math.max(0, 1.2 - distance(points[0], tip) / r) };
    });
    return least(arcs, (one) => one.cost).points;
  }

  // A move's arrow stops short of a unit that stands at its end.
  moveRoute(place, end) {
    const [from, to] = [this.start({ place }), this.unitIn(end)?.place.startsWith(end) ? this.start({ place: end }) : this.drawing.places[end]];
    const isTaken = this.occupied.some((at) => distance(at, to) < this.r);
    return (this.routes[provinceOf(place) + provinceOf(end)] ??= this.route(from, to, (isTaken ? 1.25 : 0.35) * this.r));
  }

  add(order) {
    const { pen } = this;
    const { kind, other, end, letter, place } = order;
    const [colour, from] = [this.drawing.colours[order.power], this.start(order)];
    if (kind === "move" || kind === "retreat") {
      const points = this.moveRoute(place, end);
      this.tips.push(points.at(-1));
      const shaft = points.filter((point, number) => !number || distance(point, points.at(-1)) > 0.5 * this.r);
      this.mark(this.lines, order, pen.line(shaft, colour, order.text.endsWith("VIA") ? "convoyed" : "move"));
      this.mark(this.signs, order, pen.head(points, colour, hasFailed(order)));
    } else if (other) {
      const isUnordered = end && !this.moves.has(provinceOf(other) + provinceOf(end)); // then its arrow is only hinted at
      const helped = end ? this.moveRoute(other, end) : [this.start({ place: other })];
      const points = this.route(from, helped[Math.floor(0.4 * helped.length)], end ? -1 : 1.3 * this.r);
      const ghost = isUnordered && svg("g", { class: "faint" }, pen.line(helped, INK, "support"), pen.head(helped, INK, true));
      this.mark(this.lines, order, ghost, pen.line(points, colour, kind), pen.knot(points.at(-1), colour));
    } else if (kind === "hold") {
      if (!order.results.includes("dislodged")) this.mark(this.lines, order, pen.hold(from));
    } else if (kind === "build") {
      this.mark(this.signs, order, pen.built(from), pen.token(from, colour, letter));
    } else {
      this.mark(this.signs, order, pen.disbanded(from));
    }
    if (order.results.includes("dislodged")) this.mark(this.lines, order, pen.burst(from));
  }

  freeRim(at) {
    const things = [...this.tips, ...this.occupied.filter((other) => other !== at)];
    const points = angles(8, -Math.PI / 4).map((angle) => toward(at, angle, 0.95 * this.r));
    return least(points, (point) => -Math.min(1.8 * this.r, ...things.map((thing) => distance(thing, point))));
  }

  mark(layer, order, ...shapes) {
    layer.push(svg("g", { class: `${hasFailed(order) ? "failed" : ""} ${order.faint ? "faint" : ""}`, "data-order": order.text }, shapes));
  }
}

const hasFailed = ({ results = [] }) => results.some((word) => word !== "dislodged");
