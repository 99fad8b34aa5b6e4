// A replay's chart: one line for each power, and a mark at each of the game's moments.

const PLOT = { left: 28, right: 348, top: 8, bottom: 104 };
const MOMENTS = {
  turning: { name: "Turning point", shape: "M0 -5L5 0L0 5L-5 0Z" },
  betrayal: { name: "Betrayal", shape: "M0 -4.5L4.5 4H-4.5Z" },
  costly: { name: "Costly turn", shape: "M-4 -4H4V4H-4Z" },
};

class Chart {
  constructor(element, colours, years, onPick) {
    Object.assign(this, { element, colours, years, onPick, last: years.length - 1 });
    this.cursor = svg("line", { y1: PLOT.top - 4, y2: PLOT.bottom, stroke: INK });
    element.onclick = (event) => {
      const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(element.getScreenCTM().inverse());
      const { phase, costly } = event.target.dataset; // of a mark, and the power if it marks a costly turn
      onPick(Number(phase ?? Math.round((this.last * (x - PLOT.left)) / (PLOT.right - PLOT.left))), costly);
    };
  }

  xOf(index) {
    return PLOT.left + ((PLOT.right - PLOT.left) * index) / Math.max(this.last, 1);
  }

  // `series` has, by phase, each power's height. Betrayals are marked under the lines.
  draw(series, unit, moments, whose) {
    const most = Math.max(6, ...series.flatMap((own) => Object.values(own)));
    const yOf = (height) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * height) / most;
    const step = Math.floor(most / 3);
    const starts = [...this.years.keys()].filter((index) => this.years[index] < Infinity && this.years[index] !== this.years[index - 1]);
    const labelled = starts.filter((index, place) => place % Math.ceil(starts.length / 5) === 0 && this.xOf(index) < PLOT.right - 12);
    put(this.element,
      [0, step, 2 * step, 3 * step].map((height) => [
        svg("line", { x1: PLOT.left, x2: PLOT.right, y1: yOf(height), y2: yOf(height), stroke: "#e8e3d7" }),
        svg("text", { x: PLOT.left - 5, y: yOf(height) + 3, "text-anchor": "end" }, `${height}${unit}`),
      ]),
      labelled.map((index) => svg("text", { x: this.xOf(index), y: 128, "text-anchor": "middle" }, this.years[index])),
      Object.entries(this.colours).map(([power, stroke]) => svg("polyline", {
        points: series.map((own, index) => [this.xOf(index), yOf(own[power])]).join(" "),
        fill: "none", stroke, "stroke-width": 1.8, "stroke-linejoin": "round", opacity: whose && whose !== power ? 0.25 : 1,
      })),
      this.cursor,
      moments.map((moment) =>
        this.symbol(moment, this.xOf(moment.phase), moment.kind === "betrayal" ? PLOT.bottom + 8 : yOf(series[moment.phase][moment.powers[0]]))));
  }

  symbol({ kind, phase, powers, text }, x, y) {
    const attributes = { d: MOMENTS[kind].shape, transform: `translate(${x} ${y})`, fill: this.colours[powers[0]], stroke: "#fff" };
    return svg("path", { class: kind, "data-phase": phase, "data-costly": kind === "costly" && powers[0], ...attributes }, svg("title", {}, `${MOMENTS[kind].name}: ${text}`));
  }

  point(index) {
    fill(this.cursor, { x1: this.xOf(index), x2: this.xOf(index) }, []);
  }
}
