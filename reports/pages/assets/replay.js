const { drawing, frames, notes } = JSON.parse($("game").textContent);
const board = new Board($("board"), drawing);
const powers = Object.keys(drawing.colours);
const last = frames.length - 1;
const years = frames.map((frame) => Number(/\d+/.exec(frame.name)?.[0] ?? Infinity));
const PLOT = { left: 20, right: 350, top: 8, bottom: 112 };
const xOf = (index) => PLOT.left + ((PLOT.right - PLOT.left) * index) / Math.max(last, 1);
const cursor = svg("line", { y1: PLOT.top - 4, y2: PLOT.bottom, stroke: "#23262d" });
let shown = 0;
let timer = null;

function drawChart() {
  const counts = (power) => frames.map((frame) => frame.centers[power]?.length ?? 0);
  const most = Math.max(6, ...powers.flatMap(counts));
  const yOf = (count) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * count) / most;
  const step = Math.ceil(most / 3);
  const levels = [0, step, 2 * step, 3 * step].filter((count) => count <= most);
  const starts = frames.map((_, index) => index).filter((index) => years[index] < Infinity && years[index] !== years[index - 1]);
  const labelled = starts.filter((index, place) => place % Math.ceil(starts.length / 5) === 0 && xOf(index) < PLOT.right - 12);
  const betrayals = frames.flatMap((frame, index) => (frame.messages?.some(isBroken) ? [index] : []));
  put($("chart"),
    levels.map((count) => [
      svg("line", { x1: PLOT.left, x2: PLOT.right, y1: yOf(count), y2: yOf(count), stroke: "#e8e3d7" }),
      svg("text", { x: PLOT.left - 5, y: yOf(count) + 3, "text-anchor": "end" }, count),
    ]),
    labelled.map((index) => svg("text", { x: xOf(index), y: 127, "text-anchor": "middle" }, years[index])),
    powers.map((power) => svg("polyline", {
      points: counts(power).map((count, index) => [xOf(index), yOf(count)]).join(" "),
      fill: "none", stroke: drawing.colours[power], "stroke-width": 1.8, "stroke-linejoin": "round",
    })),
    betrayals.map((index) =>
      svg("circle", { cx: xOf(index), cy: PLOT.bottom + 3, r: 2, fill: ALARM }, svg("title", {}, "A promise was broken"))),
    cursor);
}

function show(index) {
  shown = Math.max(0, Math.min(last, index));
  const frame = frames[shown];
  const whose = $("whose").value;
  const orders = (frame.orders ?? []).filter((order) => !whose || order.power === whose);
  const messages = (frame.messages ?? []).filter((one) => !whose || [one.sender, one.recipient].includes(whose) || one.recipient === "GLOBAL");
  const broken = messages.filter(isBroken).length;
  const note = [frame.name === "COMPLETED" ? ending(board, frame) : "", notes[shown]].join(" ").trim();
  board.draw(frame, orders);
  put($("phase"), phaseTitle(frame.name));
  put($("count"), `${shown + 1} / ${last + 1}`);
  put($("standings"), standings(board, frame));
  put($("note"), note).hidden = !note;
  put($("orders"), orderList(board, orders));
  put($("press-tab"), `Press (${messages.length}) `, broken > 0 && html("span", { class: "tag bad" }, `${broken} broken`));
  put($("press"), messages.length ? messages.map((one) => messageCard(board, one)) : html("p", { class: "soft" }, "No press in this phase."));
  $("slider").value = shown;
  $("back").disabled = shown === 0;
  $("forward").disabled = shown === last;
  fill(cursor, { x1: xOf(shown), x2: xOf(shown) }, []);
  if (shown === last && timer) togglePlay();
}

function togglePlay() {
  if (!timer && shown === last) show(0);
  timer = timer ? clearInterval(timer) : setInterval(() => show(shown + 1), 1100);
  put($("play"), timer ? "Pause" : "Play");
}

function showYear(year) {
  const index = years.findIndex((one) => one >= year);
  show(index < 0 ? last : index);
}

const KEYS = {
  ArrowLeft: () => show(shown - 1),
  ArrowRight: () => show(shown + 1),
  ArrowUp: () => showYear(years[Math.max(shown - 1, 0)]),
  ArrowDown: () => showYear(years[shown] + 1),
  Home: () => show(0),
  End: () => show(last),
  " ": togglePlay,
};
document.onkeydown = (event) => {
  const isTaken = event.target.matches("select") || (event.key === " " && event.target.matches("button"));
  if (!KEYS[event.key] || isTaken || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
$("back").onclick = KEYS.ArrowLeft;
$("forward").onclick = KEYS.ArrowRight;
$("play").onclick = togglePlay;
$("slider").max = last;
$("slider").oninput = () => show(Number($("slider").value));
$("whose").onchange = () => show(shown);
$("chart").onclick = (event) => {
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("chart").getScreenCTM().inverse());
  show(Math.round((last * (x - PLOT.left)) / (PLOT.right - PLOT.left)));
};
put($("whose"), html("option", { value: "" }, "All powers"), powers.map((power) => html("option", { value: power }, titled(power))));
drawChart();
showTab("orders");
show(frames.findIndex((frame) => `#${frame.name}` === location.hash));
