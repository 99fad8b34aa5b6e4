// An agent's candidate turns. One is open at a time, and its orders can be taken singly.

const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

class Hints {
  constructor(table) {
    this.table = table;
    $("hint").onclick = action(async () => {
      const { phase } = table.view;
      const advice = await table.ask(`advice?agent=${encodeURIComponent($("adviser").value)}`);
      Object.assign(this, { advice, phase, chosen: 0 });
      table.show();
      $("hints").scrollIntoView({ block: "nearest" });
    });
  }

  get candidates() {
    return this.phase === this.table.view.phase ? this.advice.candidates : [];
  }

  get orders() {
    return this.candidates[this.chosen]?.orders ?? [];
  }

  show() {
    if (!this.candidates.length) return put($("hints"));
    put($("hints"),
      html("h3", { class: "row" }, html("span", { class: "grow" }, `${this.advice.agent} suggests`),
        this.table.button("Close", () => (this.phase = null), { class: "small" })),
      this.candidates.map((candidate, number) => [this.heading(candidate, number), number === this.chosen && this.rows()]),
      this.candidates[0].value != null && aside(`A plan's value is the ${this.advice.values ? "share of the final score" : "reward"} that the agent expects after it.`));
  }

  heading({ probability, value }, number) {
    const worth = this.advice.values ? percent(value, 1) : value?.toFixed(2);
    const figures = value == null ? "" : `value ${worth} · played ${probability < 0.005 ? "<1%" : percent(probability)}`;
    return this.table.button([html("b", { class: "grow" }, `Plan ${number + 1}`), figures], () => (this.chosen = number),
      { class: "candidate row", "aria-expanded": String(number === this.chosen), "data-key": `plan ${number}` });
  }

  rows() {
    const { table, orders } = this;
    const take = (text) => {
      const own = table.draft.orders[unitOfOrder(text)];
      return table.button(own === text ? "Taken" : own ? "Replace" : "Take", (draft) => draft.set(text),
        { class: "small", "aria-disabled": String(own === text), "data-key": `take ${text}` });
    };
    if (!orders.length) return aside("No orders.");
    return [
      orders.map((text) => orderRow(table.board, { text }, take(text))),
      html("div", { class: "order row" }, html("span", { class: "soft grow" }, "For every unit that has no order yet"),
        table.button("Use", (draft) => draft.fill(orders), { class: "small", "data-key": "use" })),
    ];
  }
}
