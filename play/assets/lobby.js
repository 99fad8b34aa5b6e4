// Starting, joining and returning to a game. The address holds a game's id, and the browser holds its token.

const MAP_TITLES = {
  standard: "Standard", standard_france_austria: "France v Austria", standard_germany_italy: "Germany v Italy",
  pure: "Pure", ancmed: "Ancient Mediterranean", modern: "Modern",
};
let table = null;
let maps = null;
let agents = null;
let hasChosenOpponent = false;

function sit(ticket) {
  remember("seats", { ...remembered("seats", {}), [ticket.id]: ticket });
  if (location.hash === `#${ticket.id}`) return route();
  location.hash = ticket.id;
}

function forget(id) {
  const { [id]: ticket, ...others } = remembered("seats", {});
  remember("seats", others);
  for (const kind of ["draft", "typed", "outbox", "letter"]) remember(`${kind}:${id}:${ticket?.power}`, null);
}

function showSeats() {
  const choices = () => [option("", "As the rest"), agents.map(({ name }) => option(name)), option("human", "A friend")];
  const others = maps[$("map").value].filter((power) => power !== $("power").value);
  put($("seats"), others.map((power) => html("label", {}, titled(power), html("select", { name: power }, choices()))));
}

async function showMap() {
  const name = $("map").value;
  put($("power"), maps[name].map((power) => option(power, titled(power))));
  if (maps[name].includes("FRANCE")) $("power").value = "FRANCE";
  showSeats();
  const last = Object.assign($("max-year"), { disabled: true });
  const drawing = await ask(`maps/${name}`);
  if (name !== $("map").value || $("lobby").hidden) return;
  const shift = yearOf(drawing.opening.name) - last.min; // the game keeps its length in this map's calendar
  Object.assign(last, { disabled: false, min: +last.min + shift, max: +last.max + shift, value: last.value && +last.value + shift });
  new Board($("preview"), drawing).draw(drawing.opening);
}

function showTalkers() {
  const [rounds, talkers] = [Number($("press-rounds").value), agents.filter((one) => one.talks).map((one) => one.name)];
  if (!hasChosenOpponent) $("opponent").value = rounds > 0 ? talkers[0] : agents[0].name;
  const warning = [
    rounds > 0 && !talkers.includes($("opponent").value) && `${$("opponent").value} never answers press.`,
    rounds === 1 && "With one round, no offer can be answered. Choose 3, so that you can read the answers too.",
  ].filter(Boolean);
  put($("talkers"), warning.join(" "), ` Agents that talk, in a game with press: ${talkers.join(", ")}.`).className = warning.length ? "note" : "soft";
}

async function showMyGames() {
  const rows = Object.values(remembered("seats", {})).reverse().map(async ({ id, power, token }) => {
    const game = await ask(`games/${id}`).catch(() => null);
    const remove = action(async () => {
      if (!confirm("Delete this game?")) return;
      await request(`games/${id}`, { token, method: "DELETE" }).catch((error) => {
        if (error.status !== 403) throw error; // another's game is only forgotten
      });
      forget(id);
      await showMyGames();
    });
    return game && html("div", { class: "row" },
      html("a", { class: "grow", href: `#${id}` }, `${titled(power)}, ${MAP_TITLES[game.map]}`),
      html("span", { class: "soft" }, phaseTitle(game.finished ? "" : game.phase)),
      html("button", { class: "small", onclick: remove }, "Delete"));
  });
  $("mine").hidden = !put($("my-games"), await Promise.all(rows)).children.length;
}

function showScreen(name) {
  for (const screen of ["lobby", "invitation", "table"]) $(screen).hidden = screen !== name;
  $("download").hidden = $("replay").hidden = true; // a game shows them when it can give its record
}

async function route() {
  const id = encodeURIComponent(location.hash.slice(1));
  const ticket = remembered("seats", {})[id];
  table?.close();
  complain("");
  put($("title"), "Play");
  try {
    if (ticket?.token) {
      const view = await ask(`games/${id}/view`, ticket);
      const drawing = await ask(`maps/${view.map}`);
      $("adviser").value = view.press_rounds ? "diplomat:pretrained" : "search:pretrained"; // search would break your deals
      showScreen("table");
      table = new Table(ticket, view, drawing);
      return;
    }
    if (id) {
      const seats = (await ask(`games/${id}`)).open_seats.map((power) =>
        html("button", { onclick: action(async () => sit(await ask(`games/${id}/join`, { body: { power } }))) }, `Play ${titled(power)}`));
      put($("open-seats"), seats.length ? seats : "Every seat is taken.");
      return showScreen("invitation");
    }
  } catch (error) {
    complain(error.message);
  }
  showScreen("lobby");
  await Promise.all([showMap(), showMyGames()]);
}

$("map").onchange = showMap;
$("power").onchange = showSeats;
$("new-game").onsubmit = action(async () => {
  const seats = [...$("seats").querySelectorAll("select")].filter((seat) => seat.value).map((seat) => [seat.name, seat.value]);
  const body = {
    map: $("map").value, power: $("power").value, opponent: $("opponent").value, seats: Object.fromEntries(seats),
    fog: $("fog").checked, press_rounds: Number($("press-rounds").value), max_year: $("max-year").value - $("max-year").min + FIRST_YEAR,
  };
  sit(await ask("games", { body }));
});

[maps, agents] = await Promise.all([ask("maps"), ask("agents")]);
put($("map"), Object.keys(maps).map((name) => option(name, MAP_TITLES[name])));
for (const id of ["opponent", "adviser"]) put($(id), agents.map(({ name }) => option(name)));
$("press-rounds").oninput = showTalkers;
$("opponent").onchange = () => {
  hasChosenOpponent = true;
  showTalkers();
};
showTalkers();
window.onhashchange = route;
await route();
