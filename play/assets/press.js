// The press tab: what was said, and the messages being written for this round.

class Press {
  constructor(table) {
    this.table = table;
    $("compose").onsubmit = (event) => {
      event.preventDefault();
      this.add();
      this.show();
    };
    $("recipient").onchange = () => this.suggest();
    $("text").oninput = () => this.label();
    $("send").onclick = action(async () => {
      this.add();
      const { phase, round } = table.view;
      await table.send("press", { phase, round, messages: this.outbox });
    });
  }

  get moment() {
    return `${this.table.view.phase} ${this.table.view.round}`;
  }

  get outbox() {
    const kept = remembered(`outbox:${this.table.view.id}`);
    return kept?.moment === this.moment ? kept.messages : [];
  }

  set outbox(messages) {
    remember(`outbox:${this.table.view.id}`, { moment: this.moment, messages });
  }

  add() {
    if ($("text").value.trim()) this.outbox = [...this.outbox, { recipient: $("recipient").value, text: $("text").value }];
    $("text").value = "";
  }

  label() {
    const { round, press_rounds } = this.table.view;
    put($("send"), `${this.outbox.length || $("text").value.trim() ? "Send" : "Pass"} (${round + 1}/${press_rounds})`);
  }

  suggest() {
    put($("sentences"), (this.sentences?.[$("recipient").value] ?? []).map((text) => html("option", { value: text })));
  }

  show() {
    const { view, board } = this.table;
    const maySpeak = view.round != null && view.waiting_for.includes(view.power);
    const unsent = (maySpeak ? this.outbox : []).map((message, number) => {
      const card = messageCard(board, { ...message, sender: view.power });
      const remove = () => {
        this.outbox = this.outbox.filter((_, other) => other !== number);
        this.show();
      };
      card.classList.add("unsent");
      card.firstChild.append(html("button", { class: "small", onclick: remove }, "Remove"));
      return card;
    });
    const said = [...view.previous, view.position].filter((frame) => frame.messages.length)
      .map((frame) => [html("h3", {}, phaseTitle(frame.name)), frame.messages.map((one) => messageCard(board, one))]);
    put($("messages"), said, unsent, !said.length && !unsent.length && html("p", { class: "soft" }, "Nothing has been said yet. Everyone writes at once, and reads in the next round."));
    $("messages").scrollTop = $("messages").scrollHeight;
    put($("press-tab"), `Press (${view.position.messages.length})`).hidden = !view.press_rounds;
    $("compose").hidden = !maySpeak;
    if (!maySpeak) return;
    this.label();
    if (this.prepared === this.moment) return;
    this.prepared = this.moment;
    const before = $("recipient").value;
    const others = view.living.filter((power) => power !== view.power);
    put($("recipient"), others.map((power) => option(power, `To ${titled(power)}`)), option("GLOBAL", "To everyone"));
    if ([...others, "GLOBAL"].includes(before)) $("recipient").value = before;
    this.table.ask("sentences").then((sentences) => Object.assign(this, { sentences }).suggest(), () => {});
  }
}
