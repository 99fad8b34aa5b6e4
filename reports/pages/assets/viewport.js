// The part of a map that is in sight. It is dragged to pan, and pinched, wheeled or keyed to zoom.

const MOST_ZOOM = 10;
const DRAG_PIXELS = 6; // less than this is a click
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const distance = (one, other) => Math.sqrt((one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2);
const middleOf = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

class Viewport {
  // `onRescale` is called once the scale has settled, and `onTap` with the end of a press that dragged nothing.
  constructor(map, onRescale, onTap) {
    const { width, height } = map.viewBox.baseVal;
    Object.assign(this, { map, onRescale, onTap, extent: [width, height], centre: [width / 2, height / 2], zoom: 1 });
    this.pointers = new Map();
    this.listen();
    this.measure();
    const observer = new ResizeObserver(() => (map.isConnected ? this.measure() : observer.disconnect()));
    observer.observe(map.parentNode);
  }

  // Pixels for each of the map's units of length.
  get scale() {
    return this.zoom * Math.min(...this.size.map((pixels, axis) => pixels / this.extent[axis]));
  }

  measure() {
    const { clientWidth, clientHeight } = this.map.parentNode;
    if (clientWidth || !this.size) this.size = [clientWidth || 1, clientHeight || 1];
    this.apply();
  }

  apply() {
    const spans = this.size.map((pixels) => pixels / this.scale);
    const margins = spans.map((span, axis) => Math.min(span, this.extent[axis]) / 2);
    this.centre = this.centre.map((at, axis) => clamp(at, margins[axis], this.extent[axis] - margins[axis]));
    this.map.setAttribute("viewBox", [...this.centre.map((at, axis) => at - spans[axis] / 2), ...spans].join(" "));
    if (this.scale === this.appliedScale) return;
    this.appliedScale = this.scale;
    clearTimeout(this.settling);
    this.settling = setTimeout(this.onRescale, 60);
  }

  shows(point) {
    return point.every((at, axis) => Math.abs(at - this.centre[axis]) * this.scale < 0.45 * this.size[axis]);
  }

  panBy(pixels) {
    this.centre = this.centre.map((at, axis) => at - pixels[axis] / this.scale);
    this.apply();
  }

  // What is at the point `about`, in pixels from the middle, stays there.
  zoomBy(factor, about = [0, 0]) {
    const before = this.scale;
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.centre = this.centre.map((at, axis) => at + about[axis] / before - about[axis] / this.scale);
    this.apply();
  }

  // Shows these points, with a margin around them.
  frame(points, margin) {
    const ranges = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...points.map((point) => point[axis]))));
    this.zoomBy(Math.min(...ranges.map(([low, high], axis) => this.size[axis] / (high - low + 2 * margin))) / this.scale);
    this.centre = ranges.map(([low, high]) => (low + high) / 2);
    this.apply();
  }

  fromMiddle({ clientX, clientY }) {
    const { left, top, width, height } = this.map.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  listen() {
    const { map, pointers } = this;
    map.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / (event.ctrlKey ? 80 : 400)), this.fromMiddle(event)); // a trackpad's pinch sets ctrlKey
    };
    // Chromium would take a quick drag or pinch for a fling, and swallow the next tap to stop it.
    map.addEventListener("touchmove", (event) => this.isDragged && event.preventDefault(), { passive: false });
    map.onpointerdown = (event) => {
      if (event.isPrimary) pointers.clear();
      pointers.set(event.pointerId, this.fromMiddle(event));
      this.isDragged = pointers.size > 1;
    };
    map.onpointermove = (event) => pointers.has(event.pointerId) && event.buttons && this.drag(event);
    // A click would not do: none is sent if a redraw replaces the unit while it is pressed.
    map.onpointerup = (event) => pointers.delete(event.pointerId) && !event.button && !this.isDragged && this.onTap(event);
    map.onpointercancel = (event) => pointers.delete(event.pointerId);
  }

  drag(event) {
    const { pointers } = this;
    const point = this.fromMiddle(event);
    if (!this.isDragged && distance(point, pointers.get(event.pointerId)) < DRAG_PIXELS) return;
    this.isDragged = true;
    this.map.setPointerCapture(event.pointerId);
    const before = [...pointers.values()];
    const after = [...pointers.set(event.pointerId, point).values()];
    this.panBy(middleOf(after).map((at, axis) => at - middleOf(before)[axis]));
    if (after.length === 2) this.zoomBy(distance(...after) / (distance(...before) || 1), middleOf(after));
  }

  // Returns whether the key was one of the map's.
  press({ key, shiftKey }) {
    const way = shiftKey && { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[key];
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 1 / MOST_ZOOM }[key];
    if (way) this.panBy(way);
    else if (factor) this.zoomBy(factor);
    return !!(way || factor);
  }
}
