// The address says what is shown: the leaderboard, `#player=NAME`, or `#game=1-2&phase=S1901M&power=FRANCE`.

const { drawing, agents, seats } = JSON.parse($("data").textContent);
const address = (place) => `#${new URLSearchParams(place)}`;
const opened = new Set(["Reasoning", "Reply"]); // the parts of an exchange that the reader has unfolded
let board = null;
let unpacked = {};

function reveal(view) {
  const isNew = $(view).hidden;
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  if (isNew) scrollTo(0, 0);
}

function showPlayer(name, agent) {
  const row = ({ game, power, centres, score }) => {
    const rivals = new Set(seats.filter((seat) => seat.game === game && seat.player !== name).map((seat) => seat.player));
    const title = `${game} as ${titled(power)}`;
    return html("tr", {},
      html("td", {}, $(`game-${game}`) ? html("a", { href: address({ game, power }) }, title) : [title, html("small", {}, "only in the folder")],
        html("small", {}, `with ${listed(rivals)}`)),
      html("td", {}, centres), html("td", {}, score.toFixed(3)));
  };
  put($("player"), html("section", { class: "card" },
    html("h2", {}, name), html("pre", {}, agent.startsWith('{"provider"') ? JSON.stringify(JSON.parse(agent), null, 1) : agent),
    html("table", {},
      html("thead", {}, html("tr", {}, ["Game", "Centres", "Score"].map((text) => html("th", {}, text)))),
      html("tbody", {}, seats.filter((seat) => seat.player === name).map(row)))));
  reveal("player");
}

async function unpack(game) {
  const bytes = Uint8Array.from(atob($(`game-${game}`).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function exchange({ round, attempt, system, prompt, reasoning, text, is_cut, usage }) {
  const part = (name, content) => html("details", { open: opened.has(name), ontoggle: ({ target }) => opened[target.open ? "add" : "delete"](name) },
    html("summary", {}, name), content ? html("pre", {}, content) : aside("Empty."));
  return html("section", { class: "exchange" },
    html("div", { class: "row wrap" },
      html("b", {}, round == null ? "Orders" : `Press round ${round + 1}`),
      attempt > 0 && html("span", { class: "tag bad" }, "asked again"),
      is_cut && html("span", { class: "tag bad" }, "cut off"),
      html("span", { class: "soft" }, `${usage.input_tokens ?? 0} tokens in, ${usage.output_tokens ?? 0} out, ${(usage.milliseconds / 1000).toFixed(1)} s`)),
    system && part("System prompt", system), part("Prompt", prompt), reasoning && part("Reasoning", reasoning), part("Reply", text));
}

function showTurn(game, { frames, replies }, asked) {
  const table = seats.filter((seat) => seat.game === game);
  const { power } = table.find((seat) => seat.power === asked.get("power")) ?? table[0];
  const index = Math.max(frames.findIndex((frame) => frame.name === asked.get("phase")), 0);
  const frame = frames[index];
  // Steps within a game replace the address, so that Back leads to the list of games.
  const go = (change) => location.replace(address({ game, phase: frame.name, power, ...change }));
  reveal("game");
  if (!board) {
    board = new Board($("board"), drawing);
    if (innerWidth < 700) board.viewport.frame(drawing.centres.map((place) => drawing.places[place]), 0);
  }
  board.home = frame.centers[power];
  board.draw(frame);
  put($("name"), `Game ${game}`);
  put($("phase"), frames.map(({ name }) => option(name, phaseTitle(name)))).value = frame.name;
  put($("power"), table.map((seat) => option(seat.power, `${titled(seat.power)}: ${seat.player}`))).value = power;
  for (const name of ["phase", "power"]) $(name).onchange = () => go({ [name]: $(name).value });
  for (const [name, other] of [["back", frames[index - 1]], ["forward", frames[index + 1]]]) {
    $(name).ariaDisabled = !other;
    $(name).onclick = () => other && go({ phase: other.name });
  }
  const messages = (frame.messages ?? []).filter((one) => concerns(power)(one) || one.recipient === "GLOBAL");
  put($("turn"),
    html("div", { class: "standings" }, standings(board, frame)),
    orderList(board, [power], frame, frames[index + 1]),
    replies.filter((one) => one.phase === frame.name && one.power === power).map(exchange),
    messages.length > 0 && [html("h3", {}, "Press"), messages.map((one) => messageCard(board, one))]);
}

async function follow() {
  const { hash } = location;
  const asked = new URLSearchParams(hash.slice(1));
  const [game, player] = [asked.get("game"), agents.find(([name]) => name === asked.get("player"))];
  if (!$(`game-${game}`)) return player ? showPlayer(...player) : reveal("overview");
  if (unpacked.game !== game) unpacked = { game, data: unpack(game) };
  const data = await unpacked.data;
  if (hash === location.hash) showTurn(game, data, asked);
}

document.onkeydown = (event) => {
  if ($("game").hidden || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
  if (board.viewport.press(event)) return event.preventDefault();
  $({ ArrowLeft: "back", ArrowRight: "forward" }[event.key])?.click();
};
window.onhashchange = follow;
follow();
