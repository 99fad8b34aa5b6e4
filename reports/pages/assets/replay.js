const { drawing, frames, notes, moments, values } = JSON.parse($("game").textContent);
const board = new Board($("board"), drawing);
const powers = Object.keys(drawing.colours);
const last = frames.length - 1;
const years = frames.map((frame) => yearOf(frame.name));
const chart = new Chart($("chart"), drawing.colours, years, (phase) => go({ phase }));
const PANES = ["orders", "press", "moments"];
const state = { phase: 0, power: "", tab: "orders", chart: "centres" }; // all of it is in the address
const scrolled = {}; // by pane: where the reader left it, which a short phase must not undo
let timer = null;
let writing = null;

function address() {
  const { phase, power, tab, chart } = state;
  const rest = [power && `power=${power}`, tab !== "orders" && `tab=${tab}`, chart !== "centres" && `chart=${chart}`];
  return `#${[encodeURIComponent(frames[phase].name), ...rest.filter(Boolean)].join("&")}`;
}

function followAddress() {
  const asked = new URLSearchParams(`phase=${location.hash.slice(1)}`);
  const [name, power] = [asked.get("phase").toUpperCase(), asked.get("power")?.toUpperCase()];
  const phase = frames.findIndex((frame) => frame.name === name);
  clearTimeout(writing);
  Object.assign(state, {
    phase: Math.max(phase, 0),
    power: powers.includes(power) ? power : "",
    tab: PANES.includes(asked.get("tab")) ? asked.get("tab") : "orders",
    chart: values && asked.get("chart") === "value" ? "value" : "centres",
  });
  show(name && phase < 0 && `This game has no phase ${name.slice(0, 40)}.`);
}

// A held key or a dragged slider leaves one entry in the browser's history, and playing leaves none.
function go(change) {
  Object.assign(state, change, { phase: clamp(change.phase ?? state.phase, 0, last) });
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
  board.draw(frame, (frame.orders ?? []).filter((order) => !power || order.power === power));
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
    class: "moment row", "data-key": `moment ${moments.indexOf(moment)}`, "aria-current": String(moment.phase === state.phase), onclick: () => go({ phase: moment.phase }),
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
