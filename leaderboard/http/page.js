// Whatever comes from the server enters the page as text nodes: the page's policy forbids parsing any as HTML.

const TOP_ENTRIES = 100;
const HISTORY_ROWS = 10;
const REFRESH_MILLISECONDS = 2000;
const SILENCE_MILLISECONDS = 40000; // a healthy stream says something every 15 seconds

const $ = (id) => document.getElementById(id);
const place = new URLSearchParams(location.hash.slice(1));
let key = sessionStorage.getItem("key") ?? "";
let game = place.get("game") ?? "default";
let board = place.get("board");
let period = "current";
let player = null;
let boardPages = 1;
let historyPages = 1;
let shownScores = new Map();
// Aborted when the choice changes, so that a late answer never shows under the wrong name.
let boardReads = new AbortController();
let playerReads = new AbortController();

// Talking to the node

class Refusal extends Error {
  constructor({ status, detail }) {
    super(detail);
    this.status = status;
  }
}

// A number that a double would change is kept as it was written.
function parse(json) {
  return JSON.parse(json, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

function pathOf(...names) {
  // A browser resolves these even when escaped, which would turn the request into another one.
  if (names.some((name) => name === "." || name === "..")) {
    throw new Refusal({ status: 400, detail: "A browser cannot ask for the ids . and .. Use the API for those." });
  }
  return ["v1", "games", ...names].map(encodeURIComponent).join("/");
}

const boardPath = (...names) => pathOf(game, "boards", board, ...names);

async function request(path, query, options) {
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { headers, ...options });
  if (response.ok) return response;
  const detail = `The server answered ${response.status}.`;
  throw new Refusal(await response.json().catch(() => ({ status: response.status, detail })));
}

async function read(path, query, signal) {
  return parse(await (await request(path, query, { signal })).text());
}

async function readPages(path, list, limit, pages, signal) {
  const all = await read(path, { limit }, signal);
  while (all.next_cursor && --pages) {
    const page = await read(path, { limit, cursor: all.next_cursor }, signal);
    all[list].push(...page[list]);
    all.next_cursor = page.next_cursor;
  }
  return all;
}

// EventSource cannot send a key, so the stream is read by hand.
async function* events(path, query, signal) {
  const silence = new AbortController();
  const response = await request(path, query, { signal: AbortSignal.any([signal, silence.signal]) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const timer = setTimeout(() => silence.abort(), SILENCE_MILLISECONDS);
    const { value, done } = await reader.read().finally(() => clearTimeout(timer));
    if (done) return;
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop();
    for (const lines of blocks.map((block) => block.split("\n"))) {
      const data = lines.find((line) => line.startsWith("data: "))?.slice(6);
      if (lines.includes("event: end")) throw new Refusal(parse(data));
      if (data) yield parse(data);
    }
  }
}

// Drawing

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const cell = (className, ...children) => element("td", { className }, ...children);
const row = (...cells) => element("tr", {}, ...cells);
const name = (id) => element("bdi", { title: id }, id);
const digits = (number) => (JSON.isRawJSON(number) ? number.rawJSON : String(number));
const grouped = (number) => digits(number).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

function moment(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : { dateStyle: "medium" };
  return date.toLocaleString([], { ...day, timeStyle: "medium", hourCycle: "h23" });
}

// Rows that have not changed stay, and with them the focus, a selection, or a click under way.
function fill(id, children) {
  const parent = $(id);
  children.forEach((child, index) => {
    const present = parent.children[index];
    if (!present) parent.append(child);
    else if (!present.isEqualNode(child)) present.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
}

function say(message) {
  $("error").textContent = message;
  $("error").hidden = !message;
}

function showState(state) {
  $("state").textContent = state;
  $("state").className = state.toLowerCase();
}

function detailsOf({ subscores, segments, league, metadata }) {
  return [
    subscores?.map(grouped).join(" / "),
    ...Object.values(segments ?? {}),
    league && `${league.tier} ${league.number}`,
    ...Object.entries(metadata ?? {}).map(
      ([field, value]) => `${field}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
    ),
  ].filter(Boolean).join(" · ");
}

function entryRow(entry) {
  const details = detailsOf(entry);
  const made = row(
    cell("number", element("span", { className: `rank rank-${entry.rank}` }, grouped(entry.rank))),
    cell("", element("button", { value: entry.player }, name(entry.player))),
    cell("number score", grouped(entry.score)),
    element("td", { className: "quiet", title: details }, details),
    cell("number quiet", moment(entry.achieved_at)),
  );
  made.classList.toggle("chosen", entry.player === player);
  made.classList.toggle("changed", shownScores.size > 0 && shownScores.get(entry.player) !== digits(entry.score));
  return made;
}

function showEntries(entries, whenEmpty) {
  fill("entries", entries.map(entryRow));
  shownScores = new Map(entries.map((entry) => [entry.player, digits(entry.score)]));
  $("empty").textContent = entries.length ? "" : whenEmpty;
}

function duration(text) {
  const units = { W: " wk ", D: " d ", H: " h ", M: " min ", S: " s " };
  return text.replace(/[A-Z]/g, (letter) => units[letter] ?? "").trim();
}

function showRules(rules) {
  $("rules").textContent = [
    { best: "Best score", latest: "Latest score", sum: "Sum of scores" }[rules.operator],
    rules.order === "desc" ? "highest first" : "lowest first",
    rules.reset && `resets ${rules.reset.cron ? `at ${rules.reset.cron}` : `every ${duration(rules.reset.every)}`}`,
    rules.window && `over the last ${duration(rules.window.length)}`,
    rules.feeds.length && `feeds ${rules.feeds.join(", ")}`,
  ].filter(Boolean).join(" · ");
}

function showPeriods({ periods }) {
  const option = ({ id, state, starts_at }) =>
    new Option([`Period ${id}`, state, starts_at && moment(starts_at)].filter(Boolean).join(" · "), id);
  fill("period", [new Option("Current period", "current"), ...periods.map(option)]);
  if ($("period").value !== period) $("period").value = period;
}

function showStats({ count, min, max, quantiles, histogram }) {
  const tallest = Math.max(...histogram.map((bucket) => bucket.count));
  const bar = (bucket) => {
    const made = element("div", { title: `${grouped(bucket.min)} to ${grouped(bucket.max)}: ${grouped(bucket.count)}` });
    made.style.height = `${bucket.count && Math.max((100 * bucket.count) / tallest, 2)}%`;
    return made;
  };
  const figure = ([label, quantile]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, grouped(quantiles[quantile])));
  fill("histogram", histogram.map(bar));
  fill("quantiles", count ? Object.entries({ Median: "p50", "90th": "p90", "99th": "p99" }).map(figure) : []);
  $("count").textContent = `${grouped(count)} ${count === 1 ? "player" : "players"}`;
  $("lowest").textContent = count ? grouped(min) : "";
  $("highest").textContent = count ? grouped(max) : "";
}

function showPlayer(standing, { history, next_cursor }) {
  const standingRow = (entry) =>
    row(
      cell("", name(entry.board)),
      cell("number quiet", entry.rank ? `${grouped(entry.rank)} of ${grouped(entry.total)}` : "unranked"),
      cell("number score", grouped(entry.score)),
    );
  const historyRow = (each) =>
    row(
      cell("quiet", moment(each.submitted_at)),
      cell("number", grouped(each.score)),
      cell(each.changed ? "number score" : "number quiet", grouped(each.result)),
    );
  const orElse = (rows, text) => (rows.length ? rows : [row(element("td", { className: "quiet", colSpan: 3 }, text))]);
  fill("name", [name(standing.player)]);
  fill("standings", orElse(standing.boards.map(standingRow), "On no board. An id must match exactly."));
  fill("history", orElse(history.map(historyRow), "No submissions."));
  $("hide").textContent = standing.hidden ? "Unhide" : "Hide";
  $("is-hidden").hidden = !standing.hidden;
  $("more-history").hidden = !next_cursor;
  $("player").hidden = false;
}

// Keeping it current

async function refreshBoards(signal) {
  const { boards, next_cursor } = await readPages(pathOf(game, "boards"), "boards", 100, boardPages, signal);
  const item = ({ id, total }) => {
    const count = element("span", { className: "quiet" }, grouped(total));
    return element("li", {}, element("button", { value: id, ariaCurrent: id === board }, name(id), count));
  };
  fill("boards", boards.map(item));
  $("more-boards").hidden = !next_cursor;
  if (board === null && boards.length) chooseBoard(boards[0].id);
}

async function refreshBoard(signal) {
  await Promise.all([
    read(boardPath(), {}, signal).then(showRules),
    read(boardPath("periods"), { limit: 200 }, signal).then(showPeriods),
    read(boardPath("stats"), { period, buckets: 30 }, signal).then(showStats),
  ]);
}

async function refreshPlayer() {
  playerReads.abort();
  playerReads = new AbortController();
  const signal = AbortSignal.any([playerReads.signal, boardReads.signal]);
  if (player === null) return;
  const [standing, history] = await Promise.all([
    read(pathOf(game, "players", player), { limit: 1000 }, signal),
    board === null
      ? { history: [] }
      : readPages(boardPath("entries", player, "history"), "history", HISTORY_ROWS, historyPages, signal),
  ]);
  showPlayer(standing, history);
}

async function follow(signal) {
  try {
    for await (const top of events(boardPath("stream"), { period, limit: TOP_ENTRIES }, signal)) {
      showState(top.stale ? "Stale" : period === "current" ? "Live" : `Period ${top.period}`);
      showEntries(top.entries, "No scores yet.");
    }
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) throw error;
    if (error.status < 500) {
      showState("");
      showEntries([], error.message);
      return;
    }
  }
  showState("Reconnecting");
}

// The table's own state tells of an outage, so background reads fail quietly unless the key is at fault.
async function repeat(work, signal) {
  while (!signal.aborted) {
    await work(signal).catch((error) => error.status === 401 && !signal.aborted && report(error));
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  }
}

function report(error) {
  if (error.name === "AbortError") return;
  if (error.status !== 401) return say(error instanceof Refusal ? error.message : `That failed: ${error.message}`);
  say(key && "The server does not know this key, or it has been revoked.");
  askForKey();
}

// What the user chooses

function chooseBoard(id, wantedPeriod = "current") {
  boardReads.abort();
  boardReads = new AbortController();
  [board, period, historyPages] = [id, wantedPeriod, 1];
  history.replaceState(null, "", `#${new URLSearchParams(id === null ? { game } : { game, board })}`);
  fill("title", [name(id ?? "No boards")]);
  $("period").hidden = id === null;
  $("rules").textContent = "";
  showState("");
  showEntries([], id === null ? "This game has no boards yet." : "");
  showStats({ count: 0, histogram: [] });
  for (const work of id === null ? [refreshBoards] : [refreshBoards, refreshBoard, follow]) {
    repeat(work, boardReads.signal);
  }
  refreshPlayer().catch(report);
}

async function choosePlayer(id) {
  [player, historyPages, $("wanted").value, $("player").hidden] = [id, 1, id, true];
  for (const each of $("entries").children) each.classList.toggle("chosen", each.querySelector("button").value === id);
  await refreshPlayer();
}

async function enter(wantedGame, wantedBoard) {
  await request(pathOf(wantedGame), {});
  sessionStorage.setItem("key", key);
  [game, player, boardPages] = [wantedGame, null, 1];
  $("game").value = game;
  $("entrance").hidden = $("player").hidden = true;
  $("desk").hidden = false;
  $("forget").hidden = !key;
  chooseBoard(wantedBoard);
  // Only the server's admin key may list games. Others type the name.
  const { games } = await read(pathOf(), { limit: 1000 }).catch(() => ({ games: [] }));
  fill("games", games.map(({ id }) => new Option(id)));
}

function askForKey() {
  boardReads.abort();
  sessionStorage.removeItem("key");
  key = $("key").value = "";
  $("key-game").value = game;
  $("desk").hidden = $("forget").hidden = true;
  $("entrance").hidden = false;
  $("key").focus();
}

function on(id, type, act) {
  $(id).addEventListener(type, async (event) => {
    if (type === "submit") event.preventDefault();
    say("");
    try {
      await act(event.target);
    } catch (error) {
      report(error);
    }
  });
}

on("entrance", "submit", () => {
  key = $("key").value.trim();
  return enter($("key-game").value, $("key-game").value === game ? board : null);
});
on("forget", "click", askForKey);
on("game", "change", (input) => enter(input.value, null).finally(() => (input.value = game)));
on("boards", "click", (target) => target.closest("button") && chooseBoard(target.closest("button").value));
on("more-boards", "click", () => {
  boardPages += 1;
  return refreshBoards(boardReads.signal);
});
on("period", "change", (select) => chooseBoard(board, select.value));
// A busy table can replace a row between the press and the release, and then there is no click on it.
for (const type of ["mousedown", "click"]) {
  on("entries", type, (target) => target.closest("tr") && choosePlayer(target.closest("tr").querySelector("button").value));
}
on("search", "submit", () => choosePlayer($("wanted").value));
on("more-history", "click", () => {
  historyPages += 1;
  return refreshPlayer();
});
on("hide", "click", async () => {
  await request(pathOf(game, "players", player, "hidden"), {}, { method: $("is-hidden").hidden ? "PUT" : "DELETE" });
  await refreshPlayer();
});

enter(game, board).catch((error) => {
  report(error);
  askForKey();
});
