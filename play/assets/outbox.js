// The messages being written for this round. The browser keeps them, and the text box, until the server has them.

class Outbox {
  constructor(table, onChange) {
    const { id, power } = table.ticket;
    Object.assign(this, { table, onChange, key: `outbox:${id}:${power}`, textKey: `letter:${id}:${power}`, meanings: new Map() });
    this.messages = remembered(this.key, []);
    const { recipient = "", text = "" } = remembered(this.textKey, {});
    put($("recipient"), option(recipient));
    $("text").value = text;
    $("text").oninput = () => this.change(this.messages);
    $("text").onkeydown = submitsOnEnter;
    $("compose").onsubmit = (event) => {
      event.preventDefault();
      this.add();
    };
  }

  get typed() {
    return $("text").value.trim() ? [{ recipient: $("recipient").value, text: $("text").value.trim() }] : [];
  }

  get all() {
    return [...this.messages, ...this.typed];
  }

  change(messages) {
    this.messages = messages;
    remember(this.key, messages);
    remember(this.textKey, this.typed[0]);
    clearTimeout(this.asking);
    this.asking = setTimeout(() => this.understand(), 250);
    this.onChange();
  }

  add() {
    const { all } = this;
    $("text").value = "";
    this.change(all);
  }

  write(text) {
    $("text").value = text;
    this.change(this.messages);
  }

  has(recipient, text) {
    return this.messages.some((one) => one.recipient === recipient && one.text === text);
  }

  // An answer replaces the other answer to the same offer, and the same answer again takes it back.
  answer(recipient, text, answers) {
    const others = this.messages.filter((one) => one.recipient !== recipient || !answers.includes(one.text));
    this.change(this.has(recipient, text) ? others : [...others, { recipient, text }]);
  }

  meaningOf({ recipient, text }) {
    return this.meanings.get(`${recipient} ${text}`);
  }

  // A failure here only leaves the readings out. Sending reports it.
  async understand() {
    const messages = this.all;
    if (!messages.length || !this.table.maySpeak) return;
    const found = await this.table.ask("check", { phase: this.table.view.phase, messages }).catch(() => ({ messages: [] }));
    this.meanings = new Map(found.messages.map((sentences, number) => [`${messages[number].recipient} ${messages[number].text}`, sentences]));
    this.onChange();
  }

  async send() {
    this.add();
    const [{ phase, round }, { messages }] = [this.table.view, this];
    await this.table.send("press", { phase, round, messages });
    this.change(this.messages.filter((one) => !messages.includes(one)));
  }
}
