// A game from one seat: the map, the tabs beside it, and what is sent to the server.

const FIRST_YEAR = 1901; // the API counts `max_year` as though every map began then

class Table {
  constructor(ticket, view, drawing) {
    this.ticket = ticket;
    this.closing = new AbortController();
    $("table").classList.toggle("with-press", view.press_rounds > 0);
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
    put($("status"), "Thinking…").className = "tag";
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
    if (isNewPhase) this.lapsed = this.draft?.lapse(view);
    this.board.home = unitsOf(view.position).filter((unit) => unit.power === view.power).map((unit) => unit.place);
    if (isNewPhase) {
      this.draft = new Draft(view, this.board.drawing.names);
      this.past = 0; // which of the last turn's phases the map shows with that tab
      this.board.describe(null);
      if (innerWidth < 700) this.showHome(!before);
      showTab(view.round != null ? "press" : view.finished ? "previous" : "orders");
    }
    this.draft.load(view.orders);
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

  // Another tab has changed what the browser remembers of this seat.
  reload({ key }) {
    const { outbox } = this.press;
    if (key === stored(this.draft.key)) this.draft.load();
    if (key === stored(this.typing.key)) this.typing.load();
    if ([outbox.key, outbox.boxesKey].map(stored).includes(key)) outbox.address();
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
    if (unsent && !(await this.press.outbox.send())) return;
    await this.send("orders", { phase: draft.phase, orders: draft.texts });
  }

  listen() {
    this.board.onPick = (province) => !this.view.finished && $("previous").hidden && this.edit((draft) => draft.click(province));
    for (const tab of document.querySelectorAll("[role=tab]")) tab.onclick = () => this.open(tab.dataset.pane);
    for (const id of ["press-tab", "threads"]) $(id).addEventListener("click", () => $("tabs").scrollIntoView(), this.closing); // on a phone
    addEventListener("storage", (event) => this.reload(event), this.closing);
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

  async fetchFile(path) {
    const reply = await request(`games/${this.ticket.id}/${path}`, { token: this.ticket.token });
    return URL.createObjectURL(await reply.blob());
  }

  // The review opens from a link, because a browser blocks a window that opens long after the click.
  reviewOffer() {
    if (this.view.map !== "standard") return null;
    if (this.review) {
      return [
        html("a", { href: `${this.review}#&power=${this.view.power}`, target: "_blank" }, html("b", {}, "Open the review")),
        html("a", { href: this.review, download: `detente-${this.ticket.id.slice(0, 8)}-review.html` }, "Download it"),
      ];
    }
    const onclick = action(async () => {
      put($("actions"), "Grading every turn…");
      try {
        this.review = await this.fetchFile("replay?review=true");
      } finally {
        if (!this.closing.signal.aborted) this.show();
      }
    });
    return html("button", { class: "main", onclick }, "Review this game");
  }

  async download(path, suffix) {
    const href = await this.fetchFile(path);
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
    const outcome = view.phase === "COMPLETED" ? ending(board, view.position) : "The game stops here, since no human is left in it.";
    const idle = view.power in view.eliminated ? "You can watch the rest of the game." : "You have nothing to order in this phase.";
    const prompt = past ? `This was ${phaseTitle(past.name)}.` : this.mayOrder ? draft.prompt : idle;
    put($("prompt"), view.finished ? html("b", {}, outcome) : prompt);
    put($("actions"), view.finished ? this.reviewOffer() : past ? this.button(`Back to ${phaseTitle(view.phase)}`, () => {}) : draftButtons(this));
  }

  showStatus() {
    const { view, board, draft } = this;
    const others = view.waiting_for.filter((power) => power !== view.power).map(titled).join(", ");
    const isChanged = !!view.orders && (draft.isChanged || !!$("typed").value.trim());
    const waiting = `${view.orders ? "Submitted. " : ""}Waiting for ${others || "others"}`;
    const [status, tone] = isChanged ? ["Changes not submitted", "bad"] : view.waiting_for.includes(view.power) ? ["Your turn", "open"] : [waiting, ""];
    const isNews = ([power, phase]) => power === view.power || view.previous.some((frame) => frame.name === phase);
    const fallen = Object.entries(view.eliminated).filter(isNews)
      .map(([power, phase]) => `${power === view.power ? "You were" : `${titled(power)} was`} eliminated in ${yearOf(phase)}.`);
    const invitation = view.open_seats.length > 0 && !view.finished && `Open seats: ${view.open_seats.map(titled).join(", ")}. To invite someone, send this page's address.`;
    const note = [...fallen, this.lapsed, invitation].filter(Boolean).join(" ");
    put($("title"), `You play ${titled(view.power)} to ${yearOf(board.drawing.opening.name) + view.max_year - FIRST_YEAR}${view.fog ? ", under fog" : ""}`);
    put($("phase"), view.finished ? "Game over" : phaseTitle(view.phase));
    fill($("status"), { class: `tag ${tone}` }, [status]).hidden = view.finished;
    put($("standings"), standings(board, view.position, view.position.hidden.length ? view.living.filter((power) => power !== view.power) : []));
    put($("note"), note).hidden = !note;
    $("download").hidden = $("replay").hidden = view.fog && !view.finished;
    put($("submit"), view.orders ? (isChanged ? "Submit changes" : "Submitted") : view.round != null ? "End talks, submit" : "Submit orders");
    $("submit").ariaDisabled = !!view.orders && !isChanged;
  }

  showOrders() {
    const { view, draft } = this;
    put($("draft"), draftRows(this));
    put($("pledges"), pledgeRows(this));
    this.hints.show();
    $("typing").hidden = $("sending").hidden = !this.mayOrder;
    $("typed").placeholder = `Or type: ${Object.values(view.legal_orders)[0]?.find((order) => !order.endsWith("VIA"))}`;
    $("undo").ariaDisabled = !draft.earlier.length;
  }
}
