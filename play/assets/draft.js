// The orders being put together. Clicks and keys only ever narrow down the legal ones.

const MODES = { hold: "Hold", move: "Move", support: "Support", convoy: "Convoy", retreat: "Retreat", disband: "Disband" };
const squeezed = (text) => text.toUpperCase().replace(/[^A-Z0-9]/g, "");
const withoutLetters = (text) => text.toUpperCase().replace(/\b[AF] (?=\w{3})/g, "");

class Draft {
  constructor(view, names) {
    this.legal = view.legal_orders;
    this.quota = view.quota;
    this.names = names;
    this.key = `draft:${view.id}:${view.power}`;
    this.phase = view.phase;
    const kept = remembered(this.key);
    this.orders = {};
    for (const text of kept?.phase === view.phase ? kept.orders : view.orders ?? []) this.orders[provinceOf(readOrder(text).place)] = text;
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

  set(text) {
    const province = provinceOf(readOrder(text).place);
    this.cancel();
    if (this.isWinter && !this.orders[province] && this.texts.length >= Math.abs(this.quota)) {
      throw new Error(`You may ${this.quota > 0 ? "build" : "disband"} only ${Math.abs(this.quota)}. Remove an order first.`);
    }
    this.orders[province] = text;
    this.keep();
  }

  // In any case and spacing, and with or without the units' letters.
  type(typed) {
    const all = Object.values(this.legal).flat();
    const ways = [squeezed, (text) => squeezed(withoutLetters(text)), (text) => squeezed(withoutLetters(text).replace(" VIA", ""))];
    const found = ways.map((way) => all.filter((text) => way(text) === way(typed))).find((texts) => texts.length === 1);
    if (!found) throw new Error(`“${typed.trim()}” is not one of your legal orders.`);
    this.set(found[0]);
  }

  remove(province) {
    delete this.orders[province];
    this.cancel();
    this.keep();
  }

  keep() {
    remember(this.key, { phase: this.phase, orders: this.texts });
  }
}
