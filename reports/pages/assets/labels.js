// The names on the map. They keep their size on the screen, stay off the units, and grow into full names where there is room.

const CODE_PIXELS = 11;
const NAME_PIXELS = 10;
const REACH = 12; // cells around a province's unit in which its label may stand
const SIDE = 2 * REACH + 1;
const overlap = (one, other) => Math.abs(one.x - other.x) < one.w + other.w && Math.abs(one.y - other.y) < one.h + other.h;
const boxAround = ([x, y], w, h = w) => ({ x, y, w, h }); // by its middle, and half its width and height

class Labels {
  constructor(map, drawing) {
    this.drawing = drawing;
    this.layer = svg("g", { class: "labels" });
    this.cell = drawing.unit_size / 3;
    this.owners = new Map(); // the province at each cell of a grid
    this.points = Object.fromEntries(Object.keys(drawing.names).map((province) => [province, []])); // from the middle outwards
    const canvas = new OffscreenCanvas(SIDE, SIDE).getContext("2d", { willReadFrequently: true });
    const toMap = (element) => map.getScreenCTM().inverse().multiply(element.getScreenCTM());
    for (const shape of map.querySelectorAll("path, polygon")) {
      const province = shape.closest("[data-province]")?.dataset.province;
      if (province in this.points) this.survey(canvas, shape, toMap(shape), province);
    }
    for (const { province, point } of this.owners.values()) this.points[province].push(point);
    for (const [province, points] of Object.entries(this.points)) {
      const heart = middleOf([drawing.places[province], ...points]);
      points.sort((one, other) => distance(one, heart) - distance(other, heart));
    }
    this.dots = [...map.querySelectorAll(".centre")].map((dot) => {
      const { x, y } = new DOMPoint(dot.cx.baseVal.value, dot.cy.baseVal.value).matrixTransform(toMap(dot));
      return boxAround([x, y], dot.r.baseVal.value);
    });
  }

  // It paints the shape with one pixel for each cell, which is far quicker than asking about each point.
  survey(canvas, shape, toMap, province) {
    const [left, top] = this.drawing.places[province].map((at) => Math.round(at / this.cell) - REACH);
    canvas.reset();
    canvas.setTransform(new DOMMatrix().translate(0.5 - left, 0.5 - top).scale(1 / this.cell).multiply(toMap));
    canvas.fill(new Path2D(shape.getAttribute("d") ?? `M${shape.getAttribute("points")}Z`));
    const { data } = canvas.getImageData(0, 0, SIDE, SIDE);
    for (let pixel = 0; pixel < SIDE * SIDE; pixel++) {
      const point = [(left + (pixel % SIDE)) * this.cell, (top + Math.floor(pixel / SIDE)) * this.cell];
      if (data[4 * pixel + 3] > 127) this.owners.set(this.cellAt(...point), { province, point });
    }
  }

  cellAt(x, y) {
    return 4096 * Math.round(x / this.cell) + Math.round(y / this.cell);
  }

  provinceAt(x, y) {
    return this.owners.get(this.cellAt(x, y))?.province;
  }

  // `taken` has a box for each unit and arrowhead. A label that finds no room is left out, until the map is zoomed in.
  place(taken, scale, radius) {
    const { places, names } = this.drawing;
    const provinces = Object.keys(names).sort((one, other) => this.points[one].length - this.points[other].length);
    const coasts = Object.keys(places).filter((place) => place.includes("/"));
    const spots = [...Object.values(places).map((point) => boxAround(point, radius)), ...this.dots]; // which are better left free
    Object.assign(this, { taken, scale, radius, spots });
    put(this.layer, provinces.map((province) => this.name(province)), coasts.map((place) => this.coast(place)));
  }

  name(province) {
    const { scale } = this;
    const words = this.drawing.names[province].match(/\S.{0,12}(?=\s|$)|\S+/g);
    const full = this.room(province, words, 0);
    const box = full ?? this.room(province, [], Infinity);
    if (!box) return null;
    this.taken.push(box);
    const line = (text, number) => svg("tspan", {
      x: box.x, y: box.y - box.h + ((number + 0.85) * CODE_PIXELS) / scale, "font-size": (number ? NAME_PIXELS : CODE_PIXELS) / scale,
    }, text);
    return svg("text", { "data-label": province }, [province, ...(full ? words : [])].map(line));
  }

  // The best free box for a code with these lines under it. A small province's code may stand beside its unit.
  room(province, lines, mostFaults) {
    const [home, heart] = [this.drawing.places[province], this.points[province][0]];
    const w = Math.max(2.3 * CODE_PIXELS, ...lines.map((line) => 0.58 * NAME_PIXELS * line.length)) / 2 / this.scale;
    const h = (CODE_PIXELS * (1 + lines.length)) / 2 / this.scale;
    const isNear = (box) => overlap(box, boxAround(home, REACH * this.cell + w, REACH * this.cell + h));
    const [taken, spots] = [this.taken.filter(isNear), this.spots.filter(isNear)];
    const mayStandBeside = this.radius < 0.6 * this.drawing.unit_size && taken.some((box) => box.x === home[0] && box.y === home[1]);
    let best = { cost: Infinity };
    for (const box of [...this.points[province].map((point) => boxAround(point, w, h)), ...(mayStandBeside ? this.around(home, w, h) : [])]) {
      const detour = distance([box.x, box.y], heart ?? home) / (4 * this.cell);
      if (detour >= best.cost || taken.some((other) => overlap(box, other))) continue;
      const faults = this.strays(box, province) + 2 * spots.filter((spot) => overlap(box, spot)).length;
      if (faults <= mostFaults && faults + detour < best.cost) best = { box, cost: faults + detour };
    }
    return best.box;
  }

  around([x, y], w, h) {
    const gap = 1.2 * this.radius;
    return [[0, 1], [0, -1], [1, 0], [-1, 0]].map(([across, down]) => boxAround([x + across * (gap + w), y + down * (gap + h)], w, h));
  }

  // How many of the box's corners and sides lie outside the province.
  strays({ x, y, w, h }, province) {
    let count = 0;
    for (const across of [-w, 0, w]) for (const down of [-h, 0, h]) count += this.provinceAt(x + across, y + down) !== province;
    return count;
  }

  coast(place) {
    const [at, size] = [this.drawing.places[place], NAME_PIXELS / this.scale];
    const box = [boxAround(at, 0.65 * size, 0.6 * size), ...this.around(at, 0.65 * size, 0.6 * size)].find((one) => !this.taken.some((other) => overlap(one, other)));
    if (!box) return null;
    this.taken.push(box);
    return svg("text", { class: "coast", "data-label": place, x: box.x, y: box.y + 0.3 * size, "font-size": size }, place.slice(4).toLowerCase());
  }
}
