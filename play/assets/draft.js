// The orders being put together. Clicks and keys only ever narrow down the legal ones.
// Orders that differ from the submitted ones are kept in the browser's storage, which every tab shares.

const MODES = { hold: "Hold", move: "Move", support: "Support", convoy: "Convoy", retreat: "Retreat", disband: "Disband" };

class Draft {
  constructor(view, names) {
    this.legal = view.legal_orders;
    this.quota = view.quota;
    this.names = names;
    this.key = `draft:${view.id}:${view.power}`;
    this.phase = view.phase;
    this.waived = 0;
    this.earlier = []; // the orders before each change
    this.cancel();
  }

  // Takes up what was submitted, or changed in another tab.
  load(submitted = this.submitted) {
    const kept = remembered(this.key);
    this.submitted = submitted?.toSorted();
    this.orders = Object.fromEntries((kept?.phase === this.phase ? kept.orders : submitted ?? []).map((text) => [unitOfOrder(text), text]));
    if (kept?.phase === this.phase && submitted && !this.isChanged) remember(this.key, null);
  }

  get texts() { return Object.values(this.orders).sort(); }
  get isChanged() { return !!this.submitted && `${this.submitted}` !== `${this.texts}`; }
  get isHelping() { return this.mode === "support" || this.mode === "convoy"; }
  get isWinter() { return this.phase.endsWith("A"); }
  get options() { return (this.legal[this.unit] ?? []).map(readOrder); }
  get modes() { return this.isWinter ? [] : Object.keys(MODES).filter((kind) => this.options.some((one) => one.kind === kind)); }

  // Those that fit the clicks so far.
  get open() {
    return this.options.filter((one) => one.kind === this.mode && (!this.other || provinceOf(one.other) === this.other));
  }

  // The province that the next click must hit, for this order.
  next(order) {
    return provinceOf((this.other ? order.end ?? order.other : order.other ?? order.end) ?? "");
  }

  get marked() {
    const target = this.unit && !this.choices.length ? this.open.map((order) => this.next(order)) : [];
    return { ready: Object.keys(this.legal), chosen: [this.unit, this.other].filter(Boolean), target };
  }

  get prompt() {
    const [unit, other, count] = [this.names[this.unit], this.names[this.other], Math.abs(this.quota)];
    if (this.choices.length) return `${unit}: which one?`;
    if (this.other) return this.mode === "convoy" ? `Convoy ${other} to where?` : `Support ${other} to where?${this.open.some((one) => !one.end) ? " Click it again to support its hold." : ""}`;
    if (this.unit) return { support: `${unit}: click the unit to support.`, convoy: `${unit}: click the army to convoy.` }[this.mode] ?? `${unit}: click where it goes.`;
    if (this.quota > 0) return `You may build ${count}. Click an empty home centre.`;
    if (this.quota < 0) return `You must disband ${count}. Click a unit.`;
    return this.phase.endsWith("R") ? "Click a dislodged unit, and then where it retreats." : "Click a unit, and then its target.";
  }

  cancel() {
    Object.assign(this, { unit: null, mode: null, other: null, choices: [] });
  }

  // A support or a convoy always takes two clicks, and neither may start an order for the unit that was clicked.
  click(province) {
    const fitting = this.choices.length ? [] : this.open.filter((order) => this.next(order) === province);
    if (this.isHelping && !fitting.length && this.names[province]) throw new Error(this.refusal(province));
    if (fitting.length && this.isHelping && !this.other) this.other = province;
    else if (fitting.length) this.offer(fitting);
    else if (province === this.unit && this.modes.includes("hold")) this.choose("hold");
    else if (this.isWinter && this.orders[province]) this.remove(province);
    else this.select(province);
  }

  refusal(province) {
    const [unit, other, place] = [this.unit, this.other, province].map((one) => this.names[one]);
    const what = !other ? `a unit in ${place}` : province === this.other ? `${other} in place` : `${other} to ${place}`;
    return this.choices.length ? "Choose one of the orders under the map, or Cancel." : `${unit} cannot ${this.mode} ${what}. Click a highlighted province, or Cancel.`;
  }

  select(province) {
    this.cancel();
    if (!this.legal[province]) return;
    this.unit = province;
    if (this.isWinter || this.options.length === 1) this.offer(this.options);
    else this.mode = this.phase.endsWith("R") ? "retreat" : "move";
  }

  choose(mode) {
    if (!this.modes.includes(mode)) return;
    Object.assign(this, { mode, other: null, choices: [] });
    if (mode === "hold" || mode === "disband") this.offer(this.open);
  }

  offer(orders) {
    if (orders.length === 1) this.set(orders[0].text);
    else this.choices = orders.map((order) => order.text);
  }

  // The builds or disbands that are still to be ordered.
  get spare() { return Math.abs(this.quota) - this.texts.length; }

  hasRoomFor(text) {
    return !this.isWinter || !!this.orders[unitOfOrder(text)] || this.spare > 0;
  }

  set(text) {
    this.cancel();
    if (!this.hasRoomFor(text)) throw new Error(`You may ${this.quota > 0 ? "build" : "disband"} only ${Math.abs(this.quota)}. Remove an order first.`);
    this.orders[unitOfOrder(text)] = text;
  }

  // Takes those orders that replace none.
  fill(texts) {
    for (const text of texts) if (!this.orders[unitOfOrder(text)] && this.hasRoomFor(text)) this.set(text);
  }

  remove(province) {
    delete this.orders[province];
    this.cancel();
  }

  // Whatever `work` does to the orders is stored, and is one step for `undo`.
  change(work) {
    const [before, steps] = [{ ...this.orders }, this.earlier.length];
    work(this);
    if (JSON.stringify(before) === JSON.stringify(this.orders)) return;
    if (this.earlier.length === steps) this.earlier.push(before);
    remember(this.key, { phase: this.phase, orders: this.texts });
  }

  undo() {
    this.orders = this.earlier.pop() ?? this.orders;
    this.cancel();
  }

  // Why a support or a convoy for one of the player's own units would come to nothing.
  warning(text) {
    const { other, end, kind } = readOrder(text);
    if (!other || !this.legal[provinceOf(other)]) return null;
    const helped = readOrder(this.orders[provinceOf(other)] ?? `A ${other} H`);
    const [name, goal] = [this.names[provinceOf(other)], helped.kind === "move" ? provinceOf(helped.end) : undefined];
    if (!end) return goal ? `${name} is ordered to move, so it cannot be supported in place.` : null;
    return goal === provinceOf(end) ? null : `${name} is not ordered to ${this.names[provinceOf(end)]}, so this ${kind} does nothing.`;
  }

  // A warning, if the phase was played while changes to its orders were not submitted.
  lapse({ previous, power }) {
    const played = previous.find((frame) => frame.name === this.phase)?.orders.filter((one) => one.power === power && !one.is_default);
    const isLost = this.isChanged && `${played?.map((one) => one.text).sort()}` !== `${this.texts}`;
    return isLost && `${phaseTitle(this.phase)} were played with the orders that you had submitted, and without your later changes.`;
  }

  // What the player may have overlooked.
  get doubts() {
    const idle = Object.keys(this.legal).filter((province) => !this.orders[province]).map((province) => this.names[province]);
    const unused = this.spare - this.waived;
    return [
      !this.isWinter && idle.length > 0 && `${listed(idle)} ${idle.length > 1 ? "have" : "has"} no order, and will ${this.phase.endsWith("R") ? "be disbanded" : "hold"}.`,
      this.quota > 0 && unused > 0 && `You leave ${counted(unused, "build")} unused.`,
      this.quota < 0 && unused > 0 && `You must disband ${unused} more, or the rules choose for you.`,
      ...this.texts.filter((text) => this.warning(text)).map((text) => `${text}: ${this.warning(text)}`),
    ].filter(Boolean);
  }
}
