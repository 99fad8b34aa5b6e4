// The draft as the page shows it: a row for each unit, the buttons under the map, and the deals that bind the player.

function draftRows(table) {
  const { draft, board } = table;
  const otherwise = { M: "holds", R: "disbands", A: draft.quota > 0 ? (draft.waived ? "waived" : "no build") : "stays" }[draft.phase.at(-1)];
  return Object.entries(draft.legal).map(([province, [first]]) => {
    const text = draft.orders[province];
    const unit = draft.quota > 0 ? province : first.split(" ").slice(0, 2).join(" ");
    const submitted = draft.submitted?.find((one) => unitOfOrder(one) === province);
    return html("div", { class: `order row wrap ${text ? "" : "unset"}` },
      table.button([html("code", {}, text ?? unit), !text && html("span", { class: "soft" }, ` ${board.drawing.names[province]}`)],
        () => draft.select(province), { class: "pick grow", "data-key": `unit ${province}` }),
      text ? table.button("✕", () => draft.remove(province), { class: "small", "aria-label": `Remove ${text}` }) : html("span", { class: "soft" }, otherwise),
      draft.submitted && submitted !== text && html("p", { class: "cause warning" }, `Not submitted. The game has ${submitted ?? "no order here"}.`),
      text && draft.warning(text) && html("p", { class: "cause warning" }, draft.warning(text)));
  });
}

function draftButtons(table) {
  const { draft } = table;
  const modes = draft.modes.map((mode) => table.button(MODES[mode], () => draft.choose(mode),
    { "aria-pressed": String(mode === draft.mode), title: `Key: ${MODES[mode][0]}`, "data-key": mode }));
  const choices = draft.choices.map((text) => table.button(text, () => draft.set(text)));
  return [choices.length ? choices : modes, draft.unit && table.button("Cancel", () => draft.cancel(), { title: "Key: Esc" })];
}

// How the draft would break what the player has promised or agreed in this phase.
function unkeptPromises({ view, draft, board }) {
  const plain = (text) => text.replace(" VIA", "");
  const isOrdered = (text) => plain(draft.orders[unitOfOrder(text)] ?? `${text.split(" ", 2).join(" ")} H`) === plain(text);
  const { deals, units, centers } = view.position;
  return deals.filter((deal) => deal.state === "agreed").flatMap(({ kind, sender, recipient, terms }) => {
    const partner = sender === view.power ? recipient : sender;
    const name = addressee(partner);
    if (kind !== "proposal") {
      const [isOwed, isGiven] = [(kind === "request" ? recipient : sender) === view.power, terms.split(" or ").some(isOrdered)];
      if (!isOwed || isGiven !== (kind === "denial")) return [];
      return isGiven ? `You promised ${name} not to order ${terms}, and have ordered it.` : `You promised ${name} ${terms}, and have not ordered it.`;
    }
    const [place, theirs] = [board.drawing.names[terms], (units[partner] ?? []).map(unitOfOrder)];
    const intrudes = ({ kind: verb, other, end }) =>
      place ? verb === "move" && provinceOf(end) === terms : !theirs.includes(other?.slice(0, 3)) && [...theirs, ...(centers[partner] ?? [])].includes(provinceOf(end));
    const isAsked = (text) => deals.some((one) => one.kind === "request" && one.sender === partner && one.terms.split(" or ").includes(text));
    return draft.texts.map(readOrder).filter((order) => order.end && intrudes(order) && !isAsked(order.text))
      .map(({ text }) => (place ? `You agreed with ${name} that ${place} stay empty, and have ordered ${text}.` : `You agreed on ${terms} with ${name}, and ${text} may break it.`));
  });
}

function pledgeRows(table) {
  const agreed = table.view.position.deals.filter((deal) => deal.state === "agreed");
  return agreed.length > 0 && [
    html("h3", {}, "Agreed for this turn"),
    unkeptPromises(table).map((text) => html("p", { class: "warning" }, text)),
    agreed.map((deal) => dealCard(table.board, deal)),
  ];
}
