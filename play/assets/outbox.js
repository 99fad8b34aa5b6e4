// The messages being written for this round. Each conversation has its own text box, so a text never changes its recipient.
// They are all kept in the browser's storage, which every tab shares, until the server has them.

const MAX_CHARACTERS = 1000;
const MAX_PER_ROUND = 24;
const isSameLetter = (one) => (other) => one.recipient === other.recipient && one.text === other.text;

class Outbox {
  constructor(table, onChange) {
    const { id, power } = table.ticket;
    Object.assign(this, { table, onChange, key: `outbox:${id}:${power}`, boxesKey: `letter:${id}:${power}`, recipient: "", meanings: new Map() });
    $("text").oninput = () => this.write($("text").value);
    $("text").onkeydown = submitsOnEnter;
    $("compose").onsubmit = (event) => {
      event.preventDefault();
      this.addOrComplain();
    };
  }

  get messages() { return remembered(this.key, []); }
  get boxes() { return [remembered(this.boxesKey, [])].flat().filter((one) => this.reaches(one.recipient)); }
  get typed() { return this.boxes.find((one) => one.recipient === this.recipient); }
  get all() { return [...this.messages, ...this.boxes]; }

  reaches(recipient) {
    return recipient === "GLOBAL" || this.table.view.living.includes(recipient);
  }

  // Puts the text for this recipient in the box.
  address(recipient = this.recipient) {
    this.recipient = recipient;
    $("text").value = this.typed?.text ?? "";
    put($("reading"));
    this.change();
  }

  change(messages) {
    if (messages) remember(this.key, messages);
    clearTimeout(this.asking);
    this.asking = setTimeout(() => this.understand().catch(() => {}), 250); // sending reports a failure
    this.onChange();
  }

  write(text) {
    const others = this.boxes.filter((one) => one.recipient !== this.recipient);
    remember(this.boxesKey, text.trim() ? [...others, { recipient: this.recipient, text }] : others);
    if ($("text").value !== text) $("text").value = text;
    this.change();
  }

  // Why the texts in the boxes cannot join this round's messages, if they cannot.
  get problem() {
    for (const { recipient, text } of this.boxes) {
      const { length } = [...text.trim()];
      if (length > MAX_CHARACTERS) return `Your message to ${addressee(recipient)} has ${length} characters, and the limit is ${MAX_CHARACTERS}. Shorten it or split it.`;
    }
    return this.all.length > MAX_PER_ROUND && `A round allows ${MAX_PER_ROUND} messages. Remove one, or join two.`;
  }

  // Text that is refused stays in the box. A model reads only finished messages, since each reading may cost money.
  addOrComplain(confirmed = []) {
    complain(this.problem);
    if (this.problem || !this.typed) return;
    remember(this.key, [...this.messages, { ...this.typed, confirmed, use_reader: !confirmed.length }]);
    this.write("");
  }

  confirm(message, confirmed) {
    this.change(this.messages.map((one) => (isSameLetter(message)(one) ? { ...one, confirmed } : one)));
  }

  has(recipient, text) {
    return this.messages.some(isSameLetter({ recipient, text }));
  }

  // An answer replaces the other answer to the same offer, and the same answer again takes it back.
  answer(recipient, text, answers) {
    const others = this.messages.filter((one) => one.recipient !== recipient || !answers.includes(one.text));
    this.change(this.has(recipient, text) ? others : [...others, { recipient, text }]);
  }

  meaningOf({ recipient, text }) {
    return this.meanings.get(`${recipient} ${text}`);
  }

  async understand() {
    const messages = this.problem ? this.messages : this.all;
    if (!messages.length || !this.table.maySpeak) return;
    const found = await this.table.ask("check", { phase: this.table.view.phase, messages });
    for (const [number, sentences] of found.messages.entries()) {
      const message = messages[number];
      // A reading can change with the round, and the new one has to be confirmed again.
      if (message.confirmed?.some((one) => !sentences.includes(one))) this.confirm(message, []);
      this.meanings.set(`${message.recipient} ${message.text}`, { sentences, isGuess: found.unconfirmed[number].length > 0, isByModel: found.by_model[number] });
    }
    this.onChange();
  }

  // Resolves to whether the messages were sent. What is written while the server answers stays for the next round.
  async send() {
    if (this.problem) throw new Error(this.problem);
    const { phase, round } = this.table.view;
    remember(this.key, [...this.messages, ...this.boxes.map((one) => ({ ...one, use_reader: true }))]);
    remember(this.boxesKey, null);
    this.address();
    if (!(await this.confirmReadings())) return false;
    const { messages } = this;
    await this.table.send("press", { phase, round, messages });
    this.meanings.clear();
    this.change(this.messages.filter((one) => !messages.some(isSameLetter(one))));
    return true;
  }

  // Asks about each reading that the player has not confirmed, and resolves to whether to go on.
  async confirmReadings() {
    const failure = await this.understand().catch((error) => error);
    if (failure?.status === 502) return confirmed([failure.message], "Send as talk");
    if (failure) throw failure;
    const guesses = this.messages.map((message) => ({ message, ...this.meaningOf(message) })).filter((one) => one.isGuess);
    const reason = ({ message, sentences, isByModel }) =>
      `${isByModel ? "A model" : "The game"} reads “${message.text}”, to ${addressee(message.recipient)}, as: ${sentences.join(" ")}`;
    const answer = !guesses.length || (await confirmed(guesses.map(reason), "Confirm and send", "Send as talk"));
    if (answer === "Confirm and send") for (const { message, sentences } of guesses) this.confirm(message, sentences);
    return answer;
  }
}
