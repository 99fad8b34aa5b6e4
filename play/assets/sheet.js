// The draft as the page shows it: a row for each unit, the buttons under the map, and the deals that bind the player.

function draftRows(table) {
  const { draft, board } = table;
  const otherwise = { M: "holds", R: "disbands", A: draft.quota > 0 ? (draft.waived ? "waived" : "no build") : "stays" }[draft.phase.at(-1)];
  return Object.entries(draft.legal).map(([province, [first]]) => {
    const text = draft.orders[province];
    const unit = draft.quota > 0 ? province : first.split(" ").slice(0, 2).join(" ");
    return html("div", { class: `order row wrap ${text ? "" : "unset"}` },
      table.button([html("code", {}, text ?? unit), !text && html("span", { class: "soft" }, ` ${board.drawing.names[province]}`)],
        () => draft.select(province), { class: "pick grow", "data-key": `unit ${province}` }),
      text ? table.button("✕", () => draft.remove(province), { class: "small", "aria-label": `Remove ${text}` }) : html("span", { class: "soft" }, otherwise),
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

// The orders that the player has promised in this phase and that the draft lacks, each with its other party.
function unkeptPromises({ view, draft }) {
  const isOwed = ({ kind, sender, recipient }) => ({ promise: sender, request: recipient })[kind] === view.power;
  const isOrdered = (text) => (draft.orders[unitOfOrder(text)] ?? `${text.split(" ", 2).join(" ")} H`) === text;
  return view.position.deals.filter((deal) => deal.state === "agreed" && isOwed(deal) && !deal.terms.split(" or ").some(isOrdered))
    .map((deal) => `You promised ${addressee(deal.kind === "promise" ? deal.recipient : deal.sender)} ${deal.terms}, and have not ordered it.`);
}

function pledgeRows(table) {
  const agreed = table.view.position.deals.filter((deal) => deal.state === "agreed");
  return agreed.length > 0 && [
    html("h3", {}, "Agreed for this turn"),
    unkeptPromises(table).map((text) => html("p", { class: "warning" }, text)),
    agreed.map((deal) => dealCard(table.board, deal)),
  ];
}
