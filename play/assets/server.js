// The game API, and what the browser remembers.

const stored = (key) => `detente:${key}`;
const remembered = (key, fallback) => JSON.parse(localStorage.getItem(stored(key))) ?? fallback;
const remember = (key, value) => (value == null ? localStorage.removeItem(stored(key)) : localStorage.setItem(stored(key), JSON.stringify(value)));

async function request(path, { token, body, method, signal } = {}) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const options = { method: method ?? (body ? "POST" : "GET"), headers, body: body && JSON.stringify(body), signal };
  const reply = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Your game is kept, and goes on when it is back.");
  });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ detail: `The server answered ${reply.status}.` }));
  throw Object.assign(new Error(problem.detail), { status: reply.status });
}

const ask = async (path, options) => (await request(path, options)).json();

// Calls `show` with each view, and connects again after a break. EventSource cannot send a token.
async function follow({ id, token }, show, signal) {
  while (!signal.aborted) {
    try {
      const reader = (await request(`games/${id}/events`, { token, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk; !(chunk = await reader.read()).done; ) {
        const events = (rest + chunk.value).split("\n\n");
        rest = events.pop();
        for (const view of events.filter((event) => event.startsWith("data:")).map((event) => JSON.parse(event.slice(5)))) {
          show(view);
          if (view.finished) return;
        }
      }
    } catch (error) {
      if (error.status === 401 || error.status === 404) return complain(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, 1500));
  }
}

function complain(message) {
  put($("error"), message).hidden = !message;
}

// One action at a time, and its error is shown. The second click of a double click does nothing.
const action = (work) => async (event) => {
  event?.preventDefault();
  if (event?.detail > 1 || document.body.classList.contains("busy")) return;
  complain("");
  document.body.classList.add("busy");
  try {
    await work();
  } catch (error) {
    complain(error.message);
  } finally {
    document.body.classList.remove("busy");
  }
};

// Resolves to the verb with which the player goes on in spite of the reasons, or to nothing.
function confirmed(reasons, verb, otherVerb) {
  put($("reasons"), reasons.map((reason) => html("li", {}, reason)));
  for (const [id, value] of [["go-on", verb], ["go-otherwise", otherVerb]]) {
    fill($(id), { value, onclick: (event) => event.detail < 2 }, [value]).hidden = !value;
  }
  $("question").returnValue = "";
  $("question").showModal();
  return new Promise((resolve) => ($("question").onclose = () => resolve($("question").returnValue)));
}

$("error").onclick = () => complain("");
