// The press tab: a conversation with each power and with everyone, and an overview of what is offered and agreed.

class Press {
  constructor(table) {
    Object.assign(this, { table, earlier: [], read: new Map() });
    this.outbox = new Outbox(table, () => keepingFocus(() => this.show()));
    this.phrases = new Phrases(table, this.outbox);
    $("send").onclick = action(() => this.send());
    $("to-orders").onclick = () => table.open("orders");
  }

  // The power whose conversation is open, or GLOBAL. It is empty in the overview.
  get thread() { return this.outbox.recipient; }

  // Every phase with press, up to the current one.
  get frames() {
    const { phase, position } = this.table.view;
    return [...this.earlier.filter((frame) => frame.name !== phase), position];
  }

  // What the others have said in this phase.
  get heard() {
    const { position, power } = this.table.view;
    return position.messages.filter((one) => one.sender !== power);
  }

  // For a new view of the game. A new phase opens on the overview, which has the last turn's results.
  async update(isNewPhase) {
    const { view, maySpeak } = this.table;
    if (!view.press_rounds) return;
    if (isNewPhase) {
      this.read.clear();
      this.open("");
    }
    if (maySpeak) await this.phrases.load();
    this.outbox.change();
    if (isNewPhase) this.earlier = await this.table.ask("conversation");
    keepingFocus(() => this.show());
  }

  open(thread) {
    this.phrases.reset();
    this.outbox.address(thread);
  }

  // Text in another conversation's box may be unfinished, so the player sees it before it goes out.
  async send() {
    const unseen = this.outbox.boxes.filter((one) => one.recipient !== this.thread);
    const reasons = unseen.map(({ recipient, text }) => `You were still writing to ${addressee(recipient)}: “${text}”`);
    if (!unseen.length || (await confirmed(reasons, "Send it all"))) await this.outbox.send();
  }

  show() {
    const { view, maySpeak, closing } = this.table;
    if (closing.signal.aborted) return;
    const offers = view.position.deals.filter((deal) => this.awaitsAnswer(deal)).length;
    put($("press-tab"), "Press", offers > 0 && html("span", { class: "tag open" }, counted(offers, "offer"))).hidden = !view.press_rounds;
    if (!view.press_rounds) return;
    $("overview").hidden = !!this.thread;
    $("conversation").hidden = !this.thread;
    this.showThreads();
    if (this.thread) this.showConversation();
    else this.showOverview();
    $("compose").hidden = !maySpeak || !this.outbox.reaches(this.thread);
    if (!$("compose").hidden) this.showForm();
    this.showRound();
    const contents = [this.thread, $("messages").children.length, $("press").hidden].join();
    if (contents !== this.contents) $("messages").scrollTop = $("messages").scrollHeight; // now that the form has its height
    this.contents = contents;
  }

  awaitsAnswer({ state, sender, recipient, answers }) {
    const { view, maySpeak } = this.table;
    return maySpeak && state === "open" && recipient === view.power && !answers.some((text) => this.outbox.has(sender, text));
  }

  // The most pressing thing about a conversation, in a word or two.
  stateOf(thread) {
    const { view } = this.table;
    const deals = view.position.deals.filter(concerns(thread));
    const agreed = deals.filter((deal) => deal.state === "agreed");
    const count = (items, word) => items.length > 0 && `${items.length} ${word}`;
    if (thread in view.eliminated) return "eliminated";
    return count(deals.filter((deal) => this.awaitsAnswer(deal)), "to answer")
      || count(this.outbox.all.filter(concerns(thread)), "unsent")
      || (agreed.some((deal) => deal.is_standing) ? "allied" : count(agreed, "agreed"));
  }

  showThreads() {
    const { view, board } = this.table;
    const count = (thread) => this.heard.filter(concerns(thread)).length;
    if (!$("press").hidden) this.read.set(this.thread, count(this.thread));
    const button = (thread, name) => {
      const unread = count(thread) - (this.read.get(thread) ?? 0);
      const attributes = { value: thread, "aria-current": String(thread === this.thread), "data-key": `thread ${thread}` };
      return html("button", { ...attributes, style: board.drawing.colours[thread] && coloured(board, thread), onclick: () => this.open(thread) },
        html("span", {}, name), unread > 0 && html("b", { title: "New messages" }, unread), html("small", {}, thread && this.stateOf(thread)));
    };
    const others = Object.keys(view.seats).filter((power) => power !== view.power);
    put($("threads"), button("", "Overview"), others.map((power) => button(power, titled(power))), button("GLOBAL", "Public"));
  }

  showOverview() {
    const { view, board } = this.table;
    const deals = (...states) => view.position.deals.filter((deal) => states.includes(deal.state)).map((deal) => this.card(deal));
    put($("deals"),
      headed("Offered", deals("open")),
      headed("Agreed", deals("agreed")) || (view.round != null && [html("h3", {}, "Agreed"), aside("Nothing yet. Choose a power to talk to.")]),
      headed("Refused or ended", deals("refused", "ended")),
      this.unsent(() => true),
      headed("Said in the latest round", this.heard.filter((one) => one.round === (view.round ?? view.press_rounds) - 1).map((one) => messageCard(board, one))));
  }

  // In the current phase, open offers come last, next to the box in which they are answered.
  showConversation() {
    const [{ view, board }, { thread }] = [this.table, this];
    const phases = this.frames.map((frame) => headed(phaseTitle(frame.name), [
      ...frame.messages.filter(concerns(thread)).map((one) => messageCard(board, one, one.sender === view.power)),
      ...frame.deals.filter(concerns(thread)).sort((one, other) => (one.state === "open") - (other.state === "open")).map((deal) => this.card(deal)),
    ]));
    const broken = this.frames.flatMap((frame) => frame.deals).filter((deal) => deal.state === "broken" && deal.by.includes(thread)).length;
    put($("partner"), html("b", {}, thread === "GLOBAL" ? "Everyone" : titled(thread)), html("span", { class: "soft grow" }, view.seats[thread]),
      broken > 0 && html("span", { class: "tag bad" }, `broke ${counted(broken, "deal")}`));
    put($("messages"), phases.some(Boolean) ? phases : aside("Nothing has been said yet."), this.unsent(concerns(thread)));
  }

  card(deal) {
    const { view, board, maySpeak } = this.table;
    const { state, sender, recipient, answers } = deal;
    const button = (text, number) => html("button", {
      class: "small", "aria-pressed": String(this.outbox.has(sender, text)), "data-key": `${sender} ${text}`, onclick: () => this.outbox.answer(sender, text, answers),
    }, ["Accept", "Refuse"][number]);
    return dealCard(board, deal, state === "open" && maySpeak && recipient === view.power && answers.map(button));
  }

  unsent(isShown) {
    const { outbox, table } = this;
    return headed("Not sent yet", outbox.messages.map((message, number) => {
      if (!isShown(message)) return null;
      const { sentences: understood, isGuess, isByModel } = outbox.meaningOf(message) ?? {};
      const card = messageCard(table.board, { ...message, understood, sender: table.view.power }, !!understood);
      const isConfirmed = message.confirmed?.length > 0;
      card.classList.add("own", "unsent");
      card.firstChild.append(html("button", { class: "small", onclick: () => outbox.change(outbox.messages.toSpliced(number, 1)) }, "Remove"));
      if (isGuess || isConfirmed) card.append(confirmation(isConfirmed, () => outbox.confirm(message, isConfirmed ? [] : understood), isByModel));
      return card;
    }).filter(Boolean));
  }

  showForm() {
    const [{ thread }, { typed, problem }, agent] = [this, this.outbox, this.table.view.seats[this.thread]];
    const { sentences: understood, isGuess } = (typed && this.outbox.meaningOf(typed)) ?? {};
    this.phrases.follow();
    $("text").placeholder = $("text").ariaLabel = `Write to ${addressee(thread)}`;
    if (!typed || understood || problem) put($("reading"), problem || (understood && meaning(understood)));
    put($("confirming"), isGuess && confirmation(false, () => this.outbox.addOrComplain(understood)));
    put($("no-answer"), agents.some(({ name, talks }) => name === agent && !talks) && `${titled(thread)} is played by ${agent}, which never answers.`);
  }

  showRound() {
    const { view: { round, press_rounds, phase, finished }, maySpeak, mayOrder } = this.table;
    const { length } = this.outbox.all;
    const prospect = ["Your answers count, but no reply can come.", "Replies come after the last round.", "Everyone writes at once, so a reply takes two rounds."];
    const silence = round != null ? "You have spoken in this round." : phase.endsWith("M") ? "The talks are over for this turn." : "Talks are held before moves.";
    put($("round"), maySpeak ? [html("b", {}, `Round ${round + 1} of ${press_rounds}. `), prospect[Math.min(2, press_rounds - 1 - round)]] : !finished && mayOrder && silence);
    put($("send"), length ? `Send ${counted(length, "message")}` : "Pass").hidden = !maySpeak;
    $("to-orders").hidden = maySpeak || !mayOrder;
  }
}

const headed = (title, cards) => cards.length > 0 && [html("h3", {}, title), cards];

// What the server reads in a player's own words binds nobody until the player agrees with it.
const confirmation = (isConfirmed, onclick, isByModel) => html("div", { class: "row" },
  html("span", { class: "cause grow" }, isConfirmed ? "You stand by this reading." : `Your own words are only talk unless you confirm this reading${isByModel ? ", which a model made" : ""}.`),
  html("button", { type: "button", class: "small", onclick }, isConfirmed ? "Make it talk" : "Confirm"));
