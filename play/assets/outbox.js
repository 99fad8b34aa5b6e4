// The messages being written for this round. The browser keeps them, and the text box, until the server has them.

const MAX_CHARACTERS = 1000;
const MAX_PER_ROUND = 24;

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
      this.addOrComplain();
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

  // Why the text in the box cannot join this round's messages, if it cannot.
  get problem() {
    const length = [...(this.typed[0]?.text ?? "")].length;
    if (length > MAX_CHARACTERS) return `This message has ${length} characters, and the limit is ${MAX_CHARACTERS}. Shorten it or split it.`;
    return this.all.length > MAX_PER_ROUND && `A round allows ${MAX_PER_ROUND} messages. Remove one, or join two.`;
  }

  // Text that is refused stays in the box.
  add(confirmed = []) {
    if (this.problem) throw new Error(this.problem);
    const added = this.typed.map((one) => ({ ...one, confirmed }));
    $("text").value = "";
    this.change([...this.messages, ...added]);
  }

  addOrComplain(confirmed) {
    complain(this.problem);
    if (!this.problem) this.add(confirmed);
  }

  confirm(message, confirmed) {
    message.confirmed = confirmed;
    this.change(this.messages);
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
    const messages = this.problem ? this.messages : this.all;
    if (!messages.length || !this.table.maySpeak) return;
    const found = await this.table.ask("check", { phase: this.table.view.phase, messages }).catch(() => ({ messages: [] }));
    this.meanings = new Map();
    for (const [number, sentences] of found.messages.entries()) {
      const message = messages[number];
      // A reading can change with the round, and the new one has to be confirmed again.
      if (message.confirmed?.some((one) => !sentences.includes(one))) this.confirm(message, []);
      this.meanings.set(`${message.recipient} ${message.text}`, { sentences, isGuess: found.unconfirmed[number].length > 0 });
    }
    this.onChange();
  }

  async send() {
    this.add();
    const [{ phase, round }, { messages }] = [this.table.view, this];
    await this.table.send("press", { phase, round, messages });
    this.change(this.messages.filter((one) => !messages.includes(one)));
  }
}
