// A game from one seat: the map, the orders beside it, and the phase before.

class Table {
  constructor(ticket, view, drawing) {
    this.ticket = ticket;
    this.board = new Board($("board"), drawing);
    this.press = new Press(this);
    this.closing = new AbortController();
    this.listen();
    this.update(view);
    follow(ticket, (next) => this.update(next), this.closing.signal);
  }

  close() {
    this.closing.abort();
    document.onkeydown = null;
  }

  ask(path, body) {
    return ask(`games/${this.ticket.id}/${path}`, { token: this.ticket.token, body });
  }

  // The stream may have brought something newer while the answer was on its way.
  async send(path, body) {
    const before = this.view;
    put($("status"), "Thinking…");
    try {
      const view = await this.ask(path, body);
      this.update(this.view === before ? view : await this.ask("view"));
    } finally {
      this.show();
    }
  }

  update(view) {
    const before = this.view;
    if (JSON.stringify(view) === JSON.stringify(before) || this.closing.signal.aborted) return;
    this.view = view;
    if (view.phase !== before?.phase) {
      this.draft = new Draft(view, this.board.drawing.names);
      this.hint = null;
      put($("legal"), Object.values(view.legal_orders).flat().map((value) => html("option", { value })));
      showTab(view.round != null ? "press" : view.finished ? "previous" : "orders");
    }
    this.press.show();
    this.show();
  }

  // Changes the draft, and shows it.
  edit(change) {
    complain("");
    try {
      change(this.draft);
    } catch (error) {
      complain(error.message);
    }
    if (this.view.round == null || !$("previous").hidden) showTab("orders");
    this.show();
  }

  listen() {
    const submit = action(() => this.send("orders", { phase: this.view.phase, orders: this.draft.texts }));
    this.board.map.onclick = (event) => {
      const province = event.target.closest("[data-province]")?.dataset.province;
      if (!this.view.finished) this.edit((draft) => $("previous").hidden && draft.click(province));
    };
    for (const tab of document.querySelectorAll("[role=tab]")) {
      tab.onclick = () => {
        showTab(tab.dataset.pane);
        this.show();
      };
    }
    $("typing").onsubmit = (event) => {
      event.preventDefault();
      this.edit((draft) => {
        for (const text of $("typed").value.split(/[,;]/)) if (text.trim()) draft.type(text);
        $("typed").value = "";
      });
    };
    $("submit").onclick = submit;
    $("hint").onclick = action(async () => {
      this.hint = await this.ask(`hint?agent=${encodeURIComponent($("adviser").value)}`);
      this.show();
    });
    $("download").onclick = action(() => this.download("saved", "json"));
    $("replay").onclick = action(() => this.download("replay", "html"));
    document.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) return $("submit").disabled || submit(event);
      if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
      const mode = Object.keys(MODES).find((kind) => kind[0] === event.key.toLowerCase());
      if (event.key === "Escape") this.edit((draft) => draft.cancel());
      else if (mode && this.draft.unit) this.edit((draft) => draft.choose(mode));
    };
  }

  async download(path, suffix) {
    const reply = await request(`games/${this.ticket.id}/${path}`, { token: this.ticket.token });
    const href = URL.createObjectURL(await reply.blob());
    html("a", { href, download: `detente-${this.ticket.id.slice(0, 8)}.${suffix}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  show() {
    const { view, board, draft, hint } = this;
    const mayOrder = Object.keys(view.legal_orders).length > 0;
    const past = !$("previous").hidden && view.previous[0];
    const hinted = (hint?.orders ?? []).filter((text) => !draft.texts.includes(text));
    const planned = [...hinted.map((text) => ({ text, faint: !view.phase.endsWith("R") })), ...draft.texts.map((text) => ({ text }))];
    if (past && !view.finished) board.draw(past);
    else board.draw(view.position, planned.map((order) => ({ ...order, power: view.power })), draft.marked);

    const others = view.waiting_for.filter((power) => power !== view.power).map(titled).join(", ");
    const status = view.waiting_for.includes(view.power) ? "Your turn" : `Waiting for ${others || "others"}`;
    const invitation = view.open_seats.length > 0 && `Open seats: ${view.open_seats.map(titled).join(", ")}. To invite someone, send this page's address.`;
    const outcome = view.phase === "COMPLETED" ? ending(board, view.position) : "No human is left in the game.";
    put($("title"), `You play ${titled(view.power)}${view.fog ? ", under fog" : ""}`);
    put($("phase"), phaseTitle(view.phase));
    put($("status"), status).hidden = view.finished;
    put($("standings"), standings(board, view.position, view.position.hidden.length ? view.living.filter((power) => power !== view.power) : []));
    put($("note"), invitation).hidden = !invitation || view.finished;
    put($("prompt"), view.finished ? html("b", {}, outcome) : past ? `${phaseTitle(past.name)}. Click the map to come back.` : mayOrder ? draft.prompt : "You have nothing to order in this phase.");
    put($("actions"), !past && this.actions());
    put($("draft"), this.draftRows(), hint && this.hintRows());
    put($("previous"), view.previous.length ? view.previous.map((frame) => [html("h3", {}, phaseTitle(frame.name)), orderList(board, frame.orders)])
      : html("p", { class: "soft" }, "No phase has been played yet."));
    $("typing").hidden = $("sending").hidden = !mayOrder;
    $("submit").disabled = !mayOrder || draft.texts.length < -view.quota;
    put($("submit"), view.orders ? "Replace orders" : view.round != null ? "End talks, submit" : "Submit orders");
  }

  actions() {
    const { draft } = this;
    const button = (text, change, attributes) => html("button", { onclick: () => this.edit(change), ...attributes }, text);
    const modes = draft.modes.map((mode) =>
      button(MODES[mode], () => draft.choose(mode), { "aria-pressed": String(mode === draft.mode), title: `Key: ${MODES[mode][0]}` }));
    const choices = draft.choices.map((text) => button(text, () => draft.set(text)));
    return [choices.length ? choices : modes, draft.unit && button("Cancel", () => draft.cancel(), { title: "Key: Esc" })];
  }

  draftRows() {
    const { draft, board } = this;
    const otherwise = { M: "holds", R: "disbands", A: draft.quota > 0 ? "no build" : "stays" }[draft.phase.at(-1)];
    return Object.entries(draft.legal).map(([province, [first]]) => {
      const text = draft.orders[province];
      const unit = draft.quota > 0 ? province : first.split(" ").slice(0, 2).join(" ");
      return html("div", { class: `order row ${text ? "" : "unset"}` },
        html("button", { class: "pick grow", title: board.drawing.names[province], onclick: () => this.edit(() => draft.select(province)) }, html("code", {}, text ?? unit)),
        text ? html("button", { class: "small", "aria-label": `Remove ${text}`, onclick: () => this.edit(() => draft.remove(province)) }, "✕")
          : html("span", { class: "soft" }, otherwise));
    });
  }

  hintRows() {
    const { agent, orders, probabilities } = this.hint;
    const use = (draft) => {
      draft.orders = {};
      draft.keep();
      for (const text of orders) draft.set(text);
      this.hint = null;
    };
    return [
      html("h3", { class: "row" }, html("span", { class: "grow" }, `${agent} suggests`), html("button", { class: "small", onclick: () => this.edit(use) }, "Use")),
      orders.length ? orders.map((text) => orderRow(this.board, { text, probability: probabilities[text] })) : html("p", { class: "soft" }, "No orders."),
    ];
  }
}
