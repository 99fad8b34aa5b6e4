// The press tab: the whole conversation by power, the deals, and the form for this round's messages.

class Press {
  constructor(table) {
    Object.assign(this, { table, thread: "", earlier: [] });
    this.outbox = new Outbox(table, () => keepingFocus(() => this.show()));
    this.phrases = new Phrases(table, this.outbox);
    $("recipient").onchange = () => this.open(this.thread && $("recipient").value);
    $("send").onclick = action(() => this.outbox.send());
    $("to-orders").onclick = () => table.open("orders");
  }

  // For a new view of the game.
  async update(isNewPhase) {
    const { view, maySpeak } = this.table;
    if (!view.press_rounds) return;
    const others = view.living.filter((power) => power !== view.power);
    const nearest = view.position.messages.map((one) => one.sender).concat(this.table.neighbours);
    offer($("recipient"), [...others, "GLOBAL"], (name) => `To ${addressee(name)}`, nearest);
    if (maySpeak) await Promise.all([this.phrases.load(), this.outbox.understand()]);
    if (isNewPhase) this.earlier = await this.table.ask("conversation");
    keepingFocus(() => this.show());
  }

  // A message that is being written keeps its recipient.
  open(thread) {
    this.thread = thread;
    if (!this.outbox.typed.length && [...$("recipient").options].some((one) => one.value === thread)) $("recipient").value = thread;
    this.phrases.write();
  }

  show() {
    const { view, maySpeak, closing } = this.table;
    if (closing.signal.aborted) return;
    const offers = view.position.deals.filter((deal) => deal.state === "open" && deal.recipient === view.power).length;
    put($("press-tab"), `Press (${view.position.messages.length})`, maySpeak && offers > 0 && html("span", { class: "tag open" }, counted(offers, "offer")));
    $("press-tab").hidden = !view.press_rounds;
    $("compose").hidden = !maySpeak;
    $("talked").hidden = maySpeak || view.finished;
    $("to-orders").hidden = !this.table.mayOrder;
    put($("silence"), view.round != null ? "You have spoken in this round." : view.phase.endsWith("M") ? "The talks are over for this turn." : "Talks are held before moves.");
    this.showThreads();
    this.showMessages();
    if (maySpeak) this.showForm();
  }

  // Each counts what it brought in the last round.
  showThreads() {
    const { view, board } = this.table;
    const news = view.position.messages.filter((one) => one.sender !== view.power && one.round === (view.round ?? view.press_rounds) - 1);
    const chip = (thread, name) => {
      const count = thread ? news.filter(inThread(thread)).length : 0;
      const attributes = { class: "small row", value: thread, "aria-pressed": String(thread === this.thread), "data-key": `thread ${thread}` };
      return html("button", { ...attributes, style: coloured(board, thread), onclick: () => this.open(thread) },
        board.drawing.colours[thread] && html("span", { class: "dot" }), name, count > 0 && html("b", {}, count));
    };
    put($("threads"), chip("", "All"), Object.keys(view.seats).filter((power) => power !== view.power).map((power) => chip(power, titled(power))), chip("GLOBAL", "Public"));
  }

  showMessages() {
    const { view, board } = this.table;
    const phases = [...this.earlier.filter((frame) => frame.name !== view.phase), view.position].map((frame) => {
      const [messages, deals] = [frame.messages, frame.deals].map((all) => all.filter(inThread(this.thread)));
      const isTalking = frame === view.position && view.round != null;
      return (messages.length + deals.length > 0 || isTalking) && [
        html("h3", {}, phaseTitle(frame.name)),
        isTalking && !messages.length && aside("Nothing has been said yet. Everyone writes at once, and reads in the next round."),
        messages.map((one) => messageCard(board, one, one.sender === view.power)),
        deals.toSorted((one, other) => (one.state === "open") - (other.state === "open")).map((deal) => dealCard(board, deal, this.answers(deal))),
      ];
    });
    const unsent = this.outbox.messages.map((message) => this.unsent(message));
    put($("messages"), phases, unsent.length > 0 && [html("h3", {}, "Not sent yet"), unsent]);
    const contents = [this.thread, view.phase, view.round, this.earlier.length, $("press").hidden].join();
    if (contents !== this.contents || unsent.length > this.unsentCount) $("messages").scrollTop = $("messages").scrollHeight;
    Object.assign(this, { contents, unsentCount: unsent.length });
  }

  answers({ state, sender, recipient, answers }) {
    const button = (text, number) => html("button", {
      class: "small", "aria-pressed": String(this.outbox.has(sender, text)), "data-key": `${sender} ${text}`, onclick: () => this.outbox.answer(sender, text, answers),
    }, ["Accept", "Refuse"][number]);
    if (state !== "open" || !this.table.maySpeak) return null;
    return recipient === this.table.view.power ? answers.map(button) : aside("Pass or send to hear back.");
  }

  unsent(message) {
    const { sentences: understood, isGuess } = this.outbox.meaningOf(message) ?? {};
    const card = messageCard(this.table.board, { ...message, understood, sender: this.table.view.power }, !!understood);
    const remove = () => this.outbox.change(this.outbox.messages.filter((other) => other !== message));
    card.classList.add("own", "unsent");
    card.firstChild.append(html("button", { class: "small", onclick: remove }, "Remove"));
    const isConfirmed = message.confirmed?.length > 0;
    if (isGuess || isConfirmed) card.append(confirmation(isConfirmed, () => this.outbox.confirm(message, isConfirmed ? [] : understood)));
    return card;
  }

  showForm() {
    const { round, press_rounds, seats } = this.table.view;
    const [{ length }, [typed], recipient] = [this.outbox.all, this.outbox.typed, $("recipient").value];
    const { sentences: understood, isGuess } = (typed && this.outbox.meaningOf(typed)) ?? {};
    const { problem } = this.outbox;
    const isSilent = agents.some(({ name, talks }) => name === seats[recipient] && !talks);
    this.phrases.follow();
    if (!typed || understood || problem) put($("reading"), problem || (understood && meaning(understood)));
    put($("confirming"), isGuess && confirmation(false, () => this.outbox.addOrComplain(understood)));
    put($("no-answer"), isSilent ? `${titled(recipient)} is played by ${seats[recipient]}, which never answers.`
      : round === press_rounds - 1 && "Last round: your answers count, but no reply can come before orders.");
    put($("round"), `Round ${round + 1} of ${press_rounds}`);
    put($("send"), length ? `Send ${counted(length, "message")}` : "Pass");
  }
}

// What the server reads in a player's own words binds nobody until the player agrees with it.
const confirmation = (isConfirmed, onclick) => html("div", { class: "row" },
  html("span", { class: "cause grow" }, isConfirmed ? "You stand by this reading." : "Your own words are only talk unless you confirm this reading."),
  html("button", { type: "button", class: "small", onclick }, isConfirmed ? "Make it talk" : "Confirm"));

const inThread = (thread) => (thread ? concerns(thread) : () => true);
