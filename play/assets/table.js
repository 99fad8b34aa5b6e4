// A game from one seat: the map, the tabs beside it, and what is sent to the server.

class Table {
  constructor(ticket, view, drawing) {
    this.ticket = ticket;
    this.closing = new AbortController();
    this.board = new Board($("board"), drawing);
    this.typing = new Typing(this);
    this.hints = new Hints(this);
    this.press = new Press(this);
    this.listen();
    this.update(view);
    follow(ticket, (next) => this.update(next), this.closing.signal);
  }

  get mayOrder() { return Object.keys(this.view.legal_orders).length > 0; }
  get maySpeak() { return this.view.round != null && this.view.waiting_for.includes(this.view.power); }

  // The other powers, by how near their units are to the player's.
  get neighbours() {
    const { home, drawing: { places } } = this.board;
    const gap = ({ place }) => Math.min(...home.map((own) => distance(places[own], places[place])));
    return unitsOf(this.view.position).sort((one, other) => gap(one) - gap(other)).map((unit) => unit.power);
  }

  close() {
    this.closing.abort();
    $("question").close();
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
    const isNewPhase = view.phase !== before?.phase;
    this.view = view;
    this.board.home = unitsOf(view.position).filter((unit) => unit.power === view.power).map((unit) => unit.place);
    if (isNewPhase) {
      this.draft = new Draft(view, this.board.drawing.names);
      this.past = 0; // which of the last turn's phases the map shows with that tab
      this.board.describe(null);
      if (innerWidth < 700) this.showHome(!before);
      showTab(view.round != null ? "press" : view.finished ? "previous" : "orders");
    }
    if (isNewPhase || view.round !== before.round) $("summary").open = isNewPhase;
    this.press.update(isNewPhase).catch((error) => complain(error.message));
    this.show();
  }

  // A phone goes back up to the map, which moves only if one of the player's units is out of sight.
  showHome(isFirst) {
    const { home, viewport, drawing } = this.board;
    scrollTo(0, 0);
    if (home.some((place) => isFirst || !viewport.shows(drawing.places[place]))) this.board.goHome();
  }

  open(tab) {
    showTab(tab);
    this.show();
  }

  // Changes the draft, and shows it.
  edit(change) {
    complain("");
    try {
      this.draft.change(change);
    } catch (error) {
      complain(error.message);
    }
    this.open(this.maySpeak && !$("press").hidden ? "press" : "orders");
  }

  button(text, change, attributes) {
    return html("button", { onclick: () => this.edit(change), ...attributes }, text);
  }

  // Nothing that was typed is left behind: orders join the draft, and messages go out first.
  async submit() {
    const { draft } = this;
    if (!(await this.typing.take())) {
      this.open("orders");
      throw new Error("Nothing was submitted. Mend or clear the text under your orders.");
    }
    const unsent = this.maySpeak ? this.press.outbox.all.length : 0;
    const doubts = [...draft.doubts, ...unkeptPromises(this)];
    if (unsent) doubts.push(`${counted(unsent, "unsent message")} will go out first, and you will read no reply before your orders count.`);
    if (doubts.length && !(await confirmed(doubts, unsent ? "Send and submit" : "Submit anyway"))) return;
    if (unsent) await this.press.outbox.send();
    await this.send("orders", { phase: draft.phase, orders: draft.texts });
  }

  listen() {
    this.board.onPick = (province) => !this.view.finished && $("previous").hidden && this.edit((draft) => draft.click(province));
    for (const tab of document.querySelectorAll("[role=tab]")) tab.onclick = () => this.open(tab.dataset.pane);
    $("submit").onclick = action(() => this.submit());
    $("undo").onclick = () => this.edit((draft) => draft.undo());
    $("download").onclick = action(() => this.download("saved", "json"));
    $("replay").onclick = action(() => this.download("replay", "html"));
    document.onkeydown = (event) => {
      if (this.onKey(event)) event.preventDefault();
    };
  }

  // Returns whether the key was taken. Ctrl+Enter in the press tab sends messages, and never ends a turn.
  onKey(event) {
    const [key, isCommand] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
    if (key === "enter" && event.repeat) return true;
    if ($("question").open || event.altKey) return false;
    if (key === "enter" && isCommand) {
      if ($("press").hidden) this.mayOrder && $("submit").click();
      else if (this.maySpeak && this.press.outbox.all.length) $("send").click();
      return true;
    }
    if (event.target.matches("input, select, textarea")) return false;
    const mode = Object.keys(MODES).find((kind) => kind[0] === key);
    if (isCommand && key === "z") this.edit((draft) => draft.undo());
    else if (isCommand) return false;
    else if (key === "escape") this.edit((draft) => draft.cancel());
    else if (mode && this.draft.unit) this.edit((draft) => draft.choose(mode));
    else return this.board.viewport.press(event);
    return true;
  }

  async download(path, suffix) {
    const reply = await request(`games/${this.ticket.id}/${path}`, { token: this.ticket.token });
    const href = URL.createObjectURL(await reply.blob());
    html("a", { href, download: `detente-${this.ticket.id.slice(0, 8)}.${suffix}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  show() {
    keepingFocus(() => {
      this.showMap();
      this.showStatus();
      this.showOrders();
      showSummary(this);
      showPrevious(this);
      this.press.show();
    });
  }

  showMap() {
    const { view, board, draft } = this;
    const past = !$("previous").hidden && !view.finished && view.previous[this.past];
    const hinted = this.hints.orders.filter((text) => !draft.texts.includes(text)).map((text) => ({ text, faint: true }));
    const planned = [...draft.texts.map((text) => ({ text })), ...hinted].map((order) => ({ ...order, power: view.power }));
    if (past) board.draw(past);
    else board.draw(view.position, planned, draft.marked);
    const outcome = view.phase === "COMPLETED" ? ending(board, view.position) : "No human is left in the game.";
    const prompt = past ? `This was ${phaseTitle(past.name)}.` : this.mayOrder ? draft.prompt : "You have nothing to order in this phase.";
    put($("prompt"), view.finished ? html("b", {}, outcome) : prompt);
    put($("actions"), past ? this.button(`Back to ${phaseTitle(view.phase)}`, () => {}) : draftButtons(this));
  }

  showStatus() {
    const { view, board } = this;
    const others = view.waiting_for.filter((power) => power !== view.power).map(titled).join(", ");
    const invitation = view.open_seats.length > 0 && `Open seats: ${view.open_seats.map(titled).join(", ")}. To invite someone, send this page's address.`;
    put($("title"), `You play ${titled(view.power)}${view.fog ? ", under fog" : ""}`);
    put($("phase"), phaseTitle(view.phase));
    put($("status"), view.waiting_for.includes(view.power) ? "Your turn" : `Waiting for ${others || "others"}`).hidden = view.finished;
    put($("standings"), standings(board, view.position, view.position.hidden.length ? view.living.filter((power) => power !== view.power) : []));
    put($("note"), invitation).hidden = !invitation || view.finished;
  }

  showOrders() {
    const { view, draft } = this;
    put($("draft"), draftRows(this));
    put($("pledges"), pledgeRows(this));
    this.hints.show();
    $("typing").hidden = $("sending").hidden = !this.mayOrder;
    $("typed").placeholder = `Or type: ${Object.values(view.legal_orders)[0]?.find((order) => !order.endsWith("VIA"))}`;
    $("undo").ariaDisabled = !draft.earlier.length;
    put($("submit"), view.orders ? "Replace orders" : view.round != null ? "End talks, submit" : "Submit orders");
  }
}
