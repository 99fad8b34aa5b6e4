// What the last turn brought: the player's own results in short, and everyone's in full.

// From the last phase in which the player had a unit to order.
function showSummary({ view, board }) {
  const isOwn = (order) => order.power === view.power;
  const frames = view.previous.slice(Math.max(0, view.previous.findLastIndex((frame) => frame.orders.some(isOwn))));
  const pane = $($("press").hidden ? "sheet" : "overview");
  if ($("summary").parentNode !== pane) pane.prepend($("summary"));
  $("summary").hidden = !frames.length;
  if (!frames.length) return;
  const orders = frames[0].orders.filter(isOwn);
  const isNotable = (order) => order.cause || order.results.length > 0;
  const quiet = orders.filter((order) => !isNotable(order)).map((order) => order.text);
  const failures = orders.filter((order) => order.results.length).length;
  put($("summary-title"), `Your ${phaseTitle(frames[0].name)} `, failures > 0 && html("span", { class: "tag bad" }, `${failures} failed`));
  put($("own-results"),
    centreChanges(board, view.power, frames[0], view.position),
    frames[0].deals.filter((deal) => deal.state === "broken").map((deal) => dealCard(board, deal)),
    orders.filter(isNotable).sort((one, other) => other.results.length - one.results.length).map((order) => orderRow(board, order)),
    quiet.length > 0 && aside("Went as ordered: ", quiet.map((text, number) => [number > 0 && ", ", html("span", { class: "whole" }, text)])));
}

function showPrevious(table) {
  const { view, board } = table;
  const powers = new Set([view.power, ...(view.fog && !view.finished ? [] : Object.keys(board.drawing.colours))]);
  const heading = (frame, number) => {
    const onclick = () => Object.assign(table, { past: number }).show();
    return html("h3", { class: "row" }, html("span", { class: "grow" }, phaseTitle(frame.name)),
      html("button", { class: "small", "aria-pressed": String(number === table.past), "data-key": frame.name, onclick }, "On the map"));
  };
  put($("previous"), !view.previous.length && aside("No phase has been played yet."),
    view.previous.map((frame, number) => [heading(frame, number), orderList(board, [...powers], frame, view.previous[number + 1] ?? view.position)]));
}
