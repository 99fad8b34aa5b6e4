// The box for orders in words. The server reads them, and what it cannot read stays in the box, with the reason.

class Typing {
  constructor(table) {
    this.table = table;
    this.key = `typed:${table.ticket.id}:${table.ticket.power}`;
    this.reading = Promise.resolve();
    this.load();
    $("typed").oninput = () => {
      remember(this.key, $("typed").value);
      if (!$("typed").value) put($("problems"));
      table.showStatus();
    };
    $("typed").onkeydown = submitsOnEnter;
    $("typing").onsubmit = (event) => {
      event.preventDefault();
      this.take().catch((error) => complain(error.message));
    };
  }

  load() {
    $("typed").value = remembered(this.key, "");
    put($("problems"));
  }

  // Resolves to whether all of the text became orders. One reading waits for the last, so that none is taken twice.
  take() {
    const read = () => this.read();
    return (this.reading = this.reading.then(read, read));
  }

  async read() {
    const [{ draft }, typed] = [this.table, $("typed").value];
    if (!typed.trim()) return true;
    const { orders } = await this.table.ask("check", { phase: draft.phase, orders: [typed] });
    const refused = orders.length ? [] : [{ text: typed, problem: "There is no order in this." }];
    const taken = {};
    this.table.edit(() => {
      for (const { text, order, problem } of orders) {
        const rival = order && taken[unitOfOrder(order)];
        try {
          if (problem || (rival && rival !== order)) throw new Error(problem ?? `You gave that unit ${rival} too. Add this again to replace it.`);
          if (order) draft.set((taken[unitOfOrder(order)] = order));
          else if (draft.quota > 0) draft.waived += 1;
        } catch (error) {
          refused.push({ text, problem: error.message });
        }
      }
    });
    const since = $("typed").value.replace(typed, ""); // what was typed while the server read
    $("typed").value = [...refused.map((one) => one.text), since].filter(Boolean).join("\n");
    remember(this.key, $("typed").value);
    put($("problems"), refused.map(({ text, problem }) => html("p", {}, html("b", {}, text), `: ${problem}`)));
    this.table.showStatus();
    return !$("typed").value.trim();
  }
}

// Shift+Enter starts a new line, and Ctrl+Enter is the table's.
function submitsOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
