// The map, with a frame's units, centres and orders on it.

const provinceOf = (place) => place.slice(0, 3);
const KINDS = { H: "hold", "-": "move", S: "support", C: "convoy", R: "retreat", D: "disband", B: "build" };
const ALARM = "#d92d20";
// Drawn in a circle of radius 10: a cannon and a sailing boat.
const GLYPHS = {
  A: "M-5.6 -.6L5.6 -5.4L6.8 -2.6L-4.4 2.2ZM-.6 -.4a3.3 3.3 0 1 0 .01 0ZM-2.6 1.6L-7 4.6L-6.2 5.8L-1.6 3.4Z",
  F: "M-6.6 2.4H6.6L4 6H-4ZM.2 -7.2L5.4 1.2H.2ZM-1 -4.6V1.2H-5Z",
};

// An order in the package's spelling: `A PAR S A MAR - BUR` has the place PAR, the other MAR and the end BUR.
function readOrder(text) {
  const [letter, place, verb, ...rest] = text.split(" ");
  const helps = verb === "S" || verb === "C";
  return { text, letter, place, kind: KINDS[verb], other: helps ? rest[1] : null, end: helps ? rest[3] : rest[0] };
}

class Board {
  constructor(container, drawing) {
    const window = html("div");
    window.innerHTML = drawing.svg; // from the installed package, never from a game
    const zoom = html("button", { "aria-pressed": "false" }, "Zoom");
    zoom.onclick = () => {
      zoom.setAttribute("aria-pressed", window.classList.toggle("zoomed"));
      window.scrollTo((window.scrollWidth - window.clientWidth) / 2, (window.scrollHeight - window.clientHeight) / 2);
    };
    put(container, window, zoom);
    this.drawing = drawing;
    this.radius = drawing.unit_size * (innerWidth < 600 ? 0.7 : 0.52);
    this.map = window.firstChild;
    this.shapes = [...this.map.querySelectorAll("[data-province]")];
    for (const shape of this.shapes) shape.append(svg("title", {}, drawing.names[shape.dataset.province]));
    [this.lines, this.units, this.signs] = ["marks", "units", "marks"].map((name) => svg("g", { class: name }));
    this.map.append(this.lines, this.units, this.signs);
    fill(this.map, { role: "img", "aria-label": `The ${drawing.name} map` }, [...this.map.children]);
  }

  // `marked` gives provinces by class: those that are `ready` for an order, `chosen`, or a `target`.
  draw(frame, orders = frame.orders ?? [], marked = {}) {
    const { colours } = this.drawing;
    const units = Object.entries(frame.units).flatMap(([power, own]) => own.map((unit) => ({ power, unit })));
    const tints = {};
    for (const { power, unit } of units) if (unit[0] !== "*") tints[provinceOf(unit.slice(2))] = [power, 16];
    for (const [power, own] of Object.entries(frame.centers)) for (const place of own) tints[place] = [power, 48];
    const classes = { fogged: frame.hidden, ready: marked.ready, target: marked.target, chosen: marked.chosen };
    for (const shape of this.shapes) {
      const place = shape.dataset.province;
      for (const [name, places] of Object.entries(classes)) shape.classList.toggle(name, !!places?.includes(place));
      const [power, share] = (!shape.matches(".target, .chosen") && tints[place]) || [];
      shape.style.setProperty("--tint", power ? `color-mix(in srgb, ${colours[power]} ${share}%, var(--land))` : "");
    }
    units.sort((one, other) => (one.unit[0] === "*") - (other.unit[0] === "*"));
    put(this.units, units.map(({ power, unit }) => this.unit(power, unit, marked)));
    put(this.lines);
    put(this.signs);
    const isRetreats = units.some(({ unit }) => unit[0] === "*");
    for (const order of orders) if (!order.results?.includes("illegal")) this.order(order, isRetreats);
  }

  at(place, isDislodged = false) {
    const [x, y] = this.drawing.places[place];
    return isDislodged ? [x + 1.15 * this.radius, y - 1.15 * this.radius] : [x, y];
  }

  token(power, letter, [x, y], rim = "#fff") {
    return svg("g", { transform: `translate(${x} ${y}) scale(${this.radius / 10})` },
      svg("circle", { r: 11, cy: 1, fill: "#0004" }),
      svg("circle", { r: 10, fill: this.drawing.colours[power], stroke: rim, "stroke-width": rim === "#fff" ? 1.4 : 2.6 }),
      svg("path", { d: GLYPHS[letter], fill: "#fff" }));
  }

  unit(power, unit, marked) {
    const isDislodged = unit[0] === "*";
    const [letter, place] = unit.replace("*", "").split(" ");
    const province = provinceOf(place);
    const isReady = marked.ready?.includes(province) || marked.target?.includes(province);
    const name = `${titled(power)}: ${letter === "A" ? "army" : "fleet"} in ${this.drawing.names[province]}`;
    return svg("g", { "data-unit": unit, "data-province": province, class: isReady && "ready" },
      svg("title", {}, name, isDislodged && ", dislodged"),
      this.token(power, letter, this.at(place, isDislodged), isDislodged ? ALARM : "#fff"));
  }

  order({ power, text, results = [], faint }, isRetreats) {
    const { letter, place, kind, other, end } = readOrder(text);
    const r = this.radius;
    const colour = this.drawing.colours[power];
    const from = this.at(place, isRetreats && !faint);
    const hasFailed = results.some((word) => word !== "dislodged");
    const lines = [];
    const signs = [];
    if (kind === "move" || kind === "retreat") {
      const path = this.arc(from, this.at(end), r, hasFailed ? 1.2 * r : faint ? r : 0.4 * r);
      lines.push(this.stroke(path.d, colour, 0.36 * r, text.endsWith("VIA") && `${0.9 * r} ${0.6 * r}`, path.head));
      if (hasFailed) signs.push(this.cross(path.middle, 0.34 * r));
    } else if (other) {
      const helped = this.at(other);
      const goal = end ? this.arc(helped, this.at(end), r, r).point(0.62) : helped;
      const path = this.arc(from, goal, r, end ? 0 : 1.35 * r);
      const dashes = kind === "convoy" ? `0 ${0.42 * r}` : `${0.4 * r} ${0.4 * r}`;
      lines.push(this.stroke(path.d, colour, 0.2 * r, dashes), this.ring(goal, end ? 0.3 * r : 1.35 * r, colour));
      if (hasFailed) signs.push(this.cross(path.middle, 0.28 * r));
    } else if (kind === "hold") {
      lines.push(this.ring(from, 1.28 * r, colour));
    } else if (kind === "build") {
      signs.push(this.token(power, letter, from), this.ring(from, 1.4 * r, "#1c9c4c", `${0.4 * r} ${0.36 * r}`));
    } else {
      signs.push(this.cross(from, 0.8 * r));
    }
    if (results.includes("dislodged")) signs.push(this.ring(from, 1.3 * r, ALARM));
    const attributes = { class: `${hasFailed ? "failed" : ""} ${faint ? "faint" : ""}`, "data-order": text };
    if (lines.length) this.lines.append(svg("g", attributes, lines));
    if (signs.length) this.signs.append(svg("g", attributes, signs));
  }

  // It bends to its right, so that two units that attack each other get two arrows.
  arc([x0, y0], [x1, y1], startGap, endGap) {
    const length = Math.hypot(x1 - x0, y1 - y0) || 1;
    const [bendX, bendY] = [(x0 + x1) / 2 - 0.13 * (y1 - y0), (y0 + y1) / 2 + 0.13 * (x1 - x0)];
    const point = (t) => [
      (1 - t) ** 2 * x0 + 2 * t * (1 - t) * bendX + t * t * x1,
      (1 - t) ** 2 * y0 + 2 * t * (1 - t) * bendY + t * t * y1,
    ];
    const [first, last] = [Math.min(startGap / length, 0.3), Math.max(1 - endGap / length, 0.65)];
    const steps = Array.from({ length: 13 }, (_, step) => point(first + ((last - first) * step) / 12));
    const [[tipX, tipY], [nearX, nearY]] = [steps[12], steps[11]];
    const angle = Math.atan2(tipY - nearY, tipX - nearX);
    const barb = (turn) => [tipX - 0.62 * this.radius * Math.cos(angle + turn), tipY - 0.62 * this.radius * Math.sin(angle + turn)];
    return { d: `M${steps.join("L")}`, head: `M${barb(0.5)}L${steps[12]}L${barb(-0.5)}Z`, middle: steps[6], point };
  }

  stroke(d, colour, width, dashes, head) {
    const layer = (paint, extra) => [
      svg("path", { d, stroke: paint, "stroke-width": width + extra, "stroke-dasharray": dashes }),
      head && svg("path", { d: head, stroke: paint, fill: paint, "stroke-width": width + extra }),
    ];
    return svg("g", { class: "line" }, layer("#fff", 0.16 * this.radius), layer(colour, 0));
  }

  ring([x, y], radius, colour, dashes) {
    const d = `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;
    return this.stroke(d, colour, 0.16 * this.radius, dashes);
  }

  cross([x, y], reach) {
    const d = `M${x - reach} ${y - reach}L${x + reach} ${y + reach}M${x - reach} ${y + reach}L${x + reach} ${y - reach}`;
    return svg("g", {}, [...this.stroke(d, ALARM, 0.24 * this.radius).children]);
  }

  // Fades every order but this one, or none.
  highlight(text) {
    for (const mark of this.map.querySelectorAll("[data-order]")) {
      mark.style.opacity = text && mark.dataset.order !== text ? 0.15 : "";
    }
  }
}
