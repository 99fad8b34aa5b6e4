// The orders being put together. Clicks and keys only ever narrow down the legal ones.

const MODES = { hold: "Hold", move: "Move", support: "Support", convoy: "Convoy", retreat: "Retreat", disband: "Disband" };
const unitOfOrder = (text) => provinceOf(readOrder(text).place);

class Draft {
  constructor(view, names) {
    this.legal = view.legal_orders;
    this.quota = view.quota;
    this.names = names;
    this.key = `draft:${view.id}:${view.power}`;
    this.phase = view.phase;
    const kept = remembered(this.key);
    this.orders = {};
    for (const text of kept?.phase === view.phase ? kept.orders : view.orders ?? []) this.orders[unitOfOrder(text)] = text;
    this.waived = 0;
    this.earlier = []; // the orders before each change
    this.cancel();
  }

  get texts() { return Object.values(this.orders).sort(); }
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
    if (this.other) return this.mode === "convoy" ? `Convoy ${other} to where?` : `Support ${other} to where? Click it again to support its hold.`;
    if (this.unit) return { support: `${unit}: click the unit to support.`, convoy: `${unit}: click the army to convoy.` }[this.mode] ?? `${unit}: click where it goes.`;
    if (this.quota > 0) return `You may build ${count}. Click an empty home centre.`;
    if (this.quota < 0) return `You must disband ${count}. Click a unit.`;
    return this.phase.endsWith("R") ? "Click a dislodged unit, and then where it retreats." : "Click a unit, and then its target.";
  }

  cancel() {
    Object.assign(this, { unit: null, mode: null, other: null, choices: [] });
  }

  click(province) {
    const fitting = this.choices.length ? [] : this.open.filter((order) => this.next(order) === province);
    if (fitting.length > 1 && fitting[0].other && !this.other) this.other = province;
    else if (fitting.length) this.offer(fitting);
    else if (province === this.unit && this.modes.includes("hold")) this.choose("hold");
    else if (this.isWinter && this.orders[province]) this.remove(province);
    else this.select(province);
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
    if (this.earlier.length === steps && JSON.stringify(before) !== JSON.stringify(this.orders)) this.earlier.push(before);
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
