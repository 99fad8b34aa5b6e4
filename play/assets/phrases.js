// The composer. Up to three short lists choose a sentence that the game understands, and it appears in the text box.

// A pattern's last group is the sentence's subject. The first of two is its detail.
const PHRASES = {
  "Propose peace": /^I propose peace/,
  "Propose an alliance": /^I propose an alliance/,
  "Keep a province empty": /^I propose that (\w+) stay/,
  "Ask for an order": /^Could you order ((\S+ \S+) .+)\?/,
  "Promise an order": /^I will order ((\S+ \S+) .+)\./,
  "Promise not to order": /^I will not order ((\S+ \S+) .+)\./,
  "End the alliance": /^I refuse an alliance/,
};

class Phrases {
  constructor(table, outbox) {
    Object.assign(this, { table, outbox, sentences: {}, written: "" });
    $("phrase").onchange = $("subject").onchange = $("detail").onchange = () => this.write();
  }

  // The chosen sentence takes the place of the last, and the player's own words stay.
  write() {
    this.show();
    const others = $("text").value.replace(this.written, "").trim();
    this.written = this.chosen.find(({ detail }) => !detail || detail === $("detail").value)?.sentence ?? "";
    this.outbox.write(`${others}\n${this.written}`.trim());
  }

  reset() {
    this.written = $("phrase").value = "";
  }

  // Once its sentence is added or edited, the composer starts again.
  follow() {
    if (!$("text").value.includes(this.written)) this.reset();
    this.show();
  }

  async load() {
    this.sentences = await this.table.ask("sentences");
  }

  matching(name) {
    const found = (this.sentences[this.outbox.recipient] ?? []).map((sentence) => PHRASES[name]?.exec(sentence)).filter(Boolean);
    return found.map((match) => ({ sentence: match.input, subject: match[2] ?? match[1], detail: match[2] && match[1] }));
  }

  get chosen() {
    return this.matching($("phrase").value).filter(({ subject }) => !subject || subject === $("subject").value);
  }

  show() {
    const { names } = this.table.board.drawing;
    offer($("phrase"), ["", ...Object.keys(PHRASES).filter((name) => this.matching(name).length)], (name) => name || "Choose a sentence…");
    offer($("subject"), this.matching($("phrase").value).map((one) => one.subject).filter(Boolean), (subject) => names[subject] ?? subject);
    offer($("detail"), this.chosen.map((one) => one.detail).filter(Boolean).sort(), (order) => order, this.table.draft.texts);
  }
}

// Fills a list, and keeps its choice or else takes a preferred one. An empty list is hidden.
// A list that is already right is left alone, since the player may have it open.
function offer(select, values, label, preferred = []) {
  const [choice, distinct] = [[select.value, ...preferred].find((value) => values.includes(value)), [...new Set(values)]];
  select.hidden = !values.length;
  if (`${distinct}` === `${[...select.options].map((one) => one.value)}` && select.length) return;
  put(select, distinct.map((value) => option(value, label(value))));
  if (choice) select.value = choice;
}
