// The map, with a frame's units, centres and orders on it, its controls, and the details of a province.

const UNIT_PIXELS = [6.5, 14]; // the least and the most for a unit's radius

class Board {
  // The container must be in sight, since the provinces are measured.
  constructor(container, drawing) {
    container.innerHTML = drawing.svg; // from the installed package, never from a game
    this.drawing = drawing;
    this.map = container.firstChild;
    for (const text of this.map.querySelectorAll("text")) text.remove();
    const { width, height } = this.map.viewBox.baseVal;
    container.style.setProperty("--aspect", width / height);
    const surround = svg("path", { class: "surround", d: `M-9999 -9999H9999V9999H-9999ZM0 0V${height}H${width}V0Z` });
    this.shapes = [...this.map.querySelectorAll("[data-province]")];
    this.labels = new Labels(this.map, drawing);
    [this.lines, this.units, this.signs] = ["marks", "units", "marks"].map((name) => svg("g", { class: name }));
    fill(this.map, { role: "img", "aria-label": `The ${drawing.name} map` }, [...this.map.children, surround, this.lines, this.labels.layer, this.units, this.signs]);
    const provinceAt = (event) => event.target.closest("[data-province]")?.dataset.province;
    this.viewport = new Viewport(this.map, () => this.shown && this.draw(...this.shown), (event) => {
      this.describe(provinceAt(event));
      this.onPick?.(provinceAt(event));
    });
    this.details = html("div", { class: "details", "aria-live": "polite", hidden: true });
    container.append(this.details, ...this.controls());
    this.map.onpointerover = (event) => event.pointerType === "mouse" && this.describe(provinceAt(event));
    this.map.onpointerleave = (event) => event.pointerType === "mouse" && this.describe(null);
  }

  controls() {
    const key = mapKey();
    const button = (text, title, onclick) => html("button", { title, "aria-label": title, onclick }, text);
    const zoomIn = () => (this.viewport.zoom === 1 && this.home?.length && this.goHome()) || this.viewport.zoomBy(1.5);
    const toggleKey = (event) => event.target.setAttribute("aria-pressed", !key.toggleAttribute("hidden"));
    return [key, html("div", { class: "zoom" },
      button("+", "Zoom in", zoomIn),
      button("−", "Zoom out", () => this.viewport.zoomBy(1 / 1.5)),
      button("All", "Whole map", () => this.viewport.zoomBy(0)),
      button("Key", "Key", toggleKey))];
  }

  // Zooms to the places in `home`, and returns whether that is closer than the whole map.
  goHome() {
    this.viewport.frame(this.home.map((place) => this.drawing.places[place]), 4.5 * this.drawing.unit_size);
    return this.viewport.zoom > 1.1;
  }

  // `marked` gives provinces by class: those that are `ready` for an order, `chosen`, or a `target`.
  draw(frame, orders = frame.orders ?? [], marked = {}) {
    const { scale } = this.viewport;
    const radius = clamp(0.5 * this.drawing.unit_size * scale, ...UNIT_PIXELS) / scale;
    const scene = new Scene(this, frame, orders, radius);
    this.shown = [frame, orders, marked];
    this.tint(frame, marked);
    put(this.units, scene.units.map(({ power, text, letter, province, at, isDislodged }) => {
      const isReady = marked.ready?.includes(province) || marked.target?.includes(province);
      return svg("g", { "data-unit": text, "data-province": province, class: isReady && "ready" },
        isDislodged && scene.pen.burst(at), scene.pen.token(at, this.drawing.colours[power], letter));
    }));
    put(this.lines, scene.lines);
    put(this.signs, scene.signs);
    const taken = [...scene.occupied.map((at) => boxAround(at, 1.1 * radius)), ...scene.tips.map((at) => boxAround(at, 0.4 * radius))];
    cancelAnimationFrame(this.labelling); // it is the slowest part, so it is done once for each paint
    this.labelling = requestAnimationFrame(() => this.labels.place(taken, scale, radius));
    this.describe(this.described);
  }

  tint(frame, marked) {
    const tints = {};
    for (const { power, province, isDislodged } of unitsOf(frame)) if (!isDislodged) tints[province] = [power, 16];
    for (const [power, own] of Object.entries(frame.centers)) for (const place of own) tints[place] = [power, 42];
    const classes = { fogged: frame.hidden, ready: marked.ready, target: marked.target, chosen: marked.chosen };
    for (const shape of this.shapes) {
      const place = shape.dataset.province;
      for (const [name, places] of Object.entries(classes)) shape.classList.toggle(name, !!places?.includes(place));
      const [power, share] = (!shape.matches(".target, .chosen") && tints[place]) || [];
      shape.style.setProperty("--tint", power ? `color-mix(in srgb, ${this.drawing.colours[power]} ${share}%, var(--land))` : "");
    }
  }

  describe(province) {
    const { names, centres } = this.drawing;
    this.described = province;
    this.details.hidden = !names[province];
    if (!names[province]) return;
    const [frame, orders] = this.shown;
    const owner = Object.keys(frame.centers).find((power) => frame.centers[power].includes(province));
    const isFogged = frame.hidden?.includes(province);
    const centre = owner ? `${titled(owner)}'s supply centre` : isFogged ? "supply centre" : "neutral supply centre";
    const coast = (place) => ({ NC: "north", SC: "south", EC: "east", WC: "west" })[place.slice(4)];
    put(this.details,
      html("p", {}, html("b", {}, names[province]), ` (${province})`, centres.includes(province) && `, ${centre}`, isFogged && ", out of sight"),
      unitsOf(frame).filter((unit) => unit.province === province).map(({ power, letter, place, isDislodged }) =>
        html("p", {}, `${titled(power)}'s ${letter === "A" ? "army" : "fleet"}`, coast(place) && ` on the ${coast(place)} coast`, isDislodged && ", dislodged")),
      orders.filter((order) => !order.faint && order.text.slice(2, 5) === province).map(({ text, cause }) =>
        html("p", {}, html("code", {}, text), cause && `: ${cause}`)));
  }

  // Fades every order but this one, or none.
  highlight(text) {
    for (const mark of this.map.querySelectorAll("[data-order]")) {
      mark.style.opacity = text && mark.dataset.order !== text ? 0.15 : "";
    }
  }
}
