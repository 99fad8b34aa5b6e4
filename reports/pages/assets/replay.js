const { drawing, frames, notes, moments, mistakes, values } = JSON.parse($("game").textContent);
const board = new Board($("board"), drawing);
const powers = Object.keys(drawing.colours);
const last = frames.length - 1;
const years = frames.map((frame) => yearOf(frame.name));
const chart = new Chart($("chart"), drawing.colours, years, (phase, costly) => go({ phase, better: mistakes && costly }));
const PANES = ["orders", "press", "moments", ...(mistakes ? ["review"] : [])];
// All of the state is in the address. `better` is the power whose better orders the map shows.
const DEFAULTS = { power: "", tab: mistakes ? "review" : "orders", chart: mistakes ? "value" : "centres", better: "" };
const state = { phase: 0, ...DEFAULTS };
const phaseNamed = (name) => frames.findLastIndex((frame) => frame.name === name);
const ownMistakes = () => (mistakes ?? []).filter((one) => !state.power || one.power === state.power);
const scrolled = {}; // by pane: where the reader left it, which a short phase must not undo
let timer = null;
let writing = null;

function address() {
  const rest = Object.keys(DEFAULTS).filter((key) => state[key] !== DEFAULTS[key]).map((key) => `${key}=${state[key]}`);
  return `#${[encodeURIComponent(frames[state.phase].name), ...rest].join("&")}`;
}

function followAddress() {
  const asked = new URLSearchParams(`phase=${location.hash.slice(1)}`);
  const name = asked.get("phase").toUpperCase();
  const choice = (key, choices) => choices.find((one) => one.toUpperCase() === asked.get(key)?.toUpperCase()) ?? DEFAULTS[key];
  const phase = phaseNamed(name);
  clearTimeout(writing);
  Object.assign(state, {
    phase: Math.max(phase, 0),
    power: choice("power", powers),
    tab: choice("tab", PANES),
    chart: choice("chart", values ? ["value", "centres"] : []),
    better: choice("better", powers),
  });
  const [worst] = ownMistakes();
  if (worst && !name) Object.assign(state, { phase: phaseNamed(worst.phase), better: worst.power });
  show(name && phase < 0 && `This game has no phase ${name.slice(0, 40)}.`);
}

// A held key or a dragged slider leaves one entry in the browser's history, and playing leaves none.
function go(change) {
  Object.assign(state, change);
  if ("phase" in change) Object.assign(state, { phase: clamp(change.phase, 0, last), better: change.better ?? "" });
  const write = timer ? "replaceState" : "pushState";
  keepingFocus(show);
  clearTimeout(writing);
  writing = setTimeout(() => location.hash !== address() && history[write](null, "", address()), 120);
}

function show(complaint) {
  const { phase, power } = state;
  const frame = frames[phase];
  const own = moments.filter((moment) => !power || moment.powers.includes(power));
  const happened = own.filter((moment) => moment.phase === phase && moment.kind !== "costly").map((moment) => `${moment.text}.`);
  const note = [complaint, frame.name === "COMPLETED" && ending(board, frame), notes[phase]].filter(Boolean).join(" ");
  const isScored = (one) => !!frame.orders?.some((order) => order.power === one && order.probability != null);
  board.home = power && frame.centers[power];
  showMap(frame);
  put($("phase"), phaseTitle(frame.name));
  put($("count"), `${phase + 1} / ${last + 1}`);
  put($("note"), note).hidden = !note;
  put($("orders"), happened.length > 0 && html("p", { class: "note" }, happened.join(" ")),
    orderList(board, power ? [power] : powers.toSorted((one, other) => isScored(other) - isScored(one)), frame, frames[phase + 1]));
  showChart(own);
  showPress(frame);
  showMoments(own);
  showTab(state.tab);
  if (scrolled[state.tab]) $(state.tab).scrollTop = scrolled[state.tab];
  $("whose").value = power;
  $("slider").value = phase;
  $("back").ariaDisabled = phase === 0; // a disabled button would lose the keyboard's focus
  $("forward").ariaDisabled = phase === last;
  if (phase === last && timer) togglePlay();
}

// Better orders are drawn alone, over the faint ones that they replace.
function showMap(frame) {
  const here = ownMistakes().filter((one) => one.phase === frame.name);
  const shown = here.find((one) => one.power === state.better);
  const drawn = (texts, faint) => texts.map((text) => ({ text, faint, power: shown.power }));
  if (shown) board.draw(frame, [...drawn(shown.orders.filter((text) => !shown.better.includes(text)), true), ...drawn(shown.better)]);
  else board.draw(frame, (frame.orders ?? []).filter((order) => !state.power || order.power === state.power));
  if (!mistakes) return;
  const button = (text, better) => html("button", {
    class: "small", "data-key": `better ${better}`, "aria-pressed": String(better === (shown?.power ?? "")), onclick: () => go({ better }),
  }, text);
  put($("choices"), button("As played", ""), here.map((one) => button(`Better for ${titled(one.power)}`, one.power)));
  showReview(shown);
}

function showReview(shown) {
  const open = ({ phase, power }) => {
    go({ phase: phaseNamed(phase), better: power });
    $("board").scrollIntoView({ block: "nearest" }); // on a phone
  };
  const changes = ({ orders, better }) => {
    const units = new Set([...orders, ...better].filter((text) => orders.includes(text) !== better.includes(text)).map(unitOfOrder));
    const cell = (texts, unit) => html("td", {}, html("code", {}, texts.find((text) => unitOfOrder(text) === unit) ?? "no order"));
    return html("table", {}, html("thead", {}, html("tr", {}, html("th", {}, "Played"), html("th", {}, "Better"))),
      html("tbody", {}, [...units].map((unit) => html("tr", {}, cell(orders, unit), cell(better, unit)))));
  };
  const rows = ownMistakes().map((one) => [
    html("button", {
      class: "moment row", style: coloured(board, one.power), "data-key": `${one.phase} ${one.power}`, "aria-current": String(one === shown), onclick: () => open(one),
    }, html("span", { class: "dot" }), html("span", { class: "grow" }, `${titled(one.power)}, ${phaseTitle(one.phase)}`), html("b", {}, `−${(100 * one.regret).toFixed(1)}`)),
    one === shown && changes(one),
  ]);
  put($("review"), rows.length ? [aside("The points of expected score, out of 100, that each turn gave away against the rivals' likely orders."), rows]
    : aside("No turn gave away as much as one point of expected score."));
}

function showChart(own) {
  const isValue = state.chart === "value";
  const height = (index, power) => (isValue ? 100 * values[index][power] : frames[index].centers[power]?.length ?? 0);
  const series = frames.map((_, index) => Object.fromEntries(powers.map((power) => [power, height(index, power)])));
  chart.draw(series, isValue ? "%" : "", own.filter((moment) => moment.kind !== (isValue ? "turning" : "costly")), state.power);
  chart.point(state.phase);
  put($("legend"), `${isValue ? "■ costly turn" : "◆ turning point"} ▲ betrayal`);
  put($("standings"), standings(board, frames[state.phase], [], isValue && values[state.phase]));
  for (const button of $("measures").children) button.ariaPressed = button.value === state.chart;
}

function showPress(frame) {
  const isShown = (one) => !state.power || concerns(state.power)(one) || one.recipient === "GLOBAL";
  const [messages, deals] = [frame.messages, frame.deals].map((all = []) => all.filter(isShown));
  const broken = deals.filter((deal) => deal.state === "broken");
  put($("press-tab"), `Press (${messages.length})`, broken.length > 0 && html("span", { class: "tag bad", title: "Broken deals" }, broken.length));
  put($("press"),
    deals.length > 0 && [html("h3", {}, "Deals"), [...new Set([...broken, ...deals])].map((deal) => dealCard(board, deal)), html("h3", {}, "Messages")],
    messages.length ? messages.map((one) => messageCard(board, one)) : aside("No press in this phase."));
}

function showMoments(own) {
  const row = (moment) => html("button", {
    class: "moment row", "data-key": `moment ${moments.indexOf(moment)}`, "aria-current": String(moment.phase === state.phase), onclick: () => go({ phase: moment.phase, better: mistakes && moment.kind === "costly" ? moment.powers[0] : "" }),
  }, svg("svg", { width: 12, height: 12 }, chart.symbol(moment, 6, 6)), html("code", {}, frames[moment.phase].name), html("span", { class: "grow" }, moment.text));
  put($("moments"), own.length ? own.map(row) : aside("No turning point or betrayal was found."));
}

function togglePlay() {
  if (!timer && state.phase === last) go({ phase: 0 });
  timer = timer ? clearInterval(timer) : setInterval(() => go({ phase: state.phase + 1 }), 1100);
  put($("play"), timer ? "Pause" : "Play");
}

function goToYear(year) {
  const phase = years.findIndex((one) => one >= year);
  go({ phase: phase < 0 ? last : phase });
}

const KEYS = {
  ArrowLeft: () => go({ phase: state.phase - 1 }),
  ArrowRight: () => go({ phase: state.phase + 1 }),
  ArrowUp: () => goToYear(years[Math.max(state.phase - 1, 0)]),
  ArrowDown: () => goToYear(years[state.phase] + 1),
  Home: () => go({ phase: 0 }),
  End: () => go({ phase: last }),
  " ": togglePlay,
};
document.onkeydown = (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const isTaken = (target.matches("select, .pane") && /Up|Down| /.test(key)) || (target.matches("button") && key === " ");
  if (board.viewport.press(event)) return event.preventDefault();
  if (!KEYS[key] || isTaken) return;
  event.preventDefault();
  KEYS[key]();
};
$("back").onclick = KEYS.ArrowLeft;
$("forward").onclick = KEYS.ArrowRight;
$("play").onclick = togglePlay;
$("slider").max = last;
$("slider").oninput = () => go({ phase: Number($("slider").value) });
// A filter that was chosen with the keyboard keeps the focus. Otherwise every key goes back to the replay.
$("whose").onkeydown = $("whose").onpointerdown = (event) => ($("whose").dataset.by = event.type);
$("whose").onchange = () => {
  if ($("whose").dataset.by !== "keydown") $("whose").blur();
  go({ power: $("whose").value });
};
for (const button of $("measures").children) button.onclick = () => go({ chart: button.value });
for (const tab of document.querySelectorAll("[role=tab]")) tab.onclick = () => go({ tab: tab.dataset.pane });
for (const name of PANES) {
  const pane = $(name);
  const isCutShort = () => pane.scrollTop < scrolled[name] && pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 1;
  pane.onscroll = () => isCutShort() || (scrolled[name] = pane.scrollTop);
}
put($("whose"), option("", "All powers"), powers.map((power) => option(power, titled(power))));
window.onhashchange = followAddress;
followAddress();
