// The page's live parts: status, sessions, the ledger and the box for trying rules.

import { chart } from "./chart.js";
import { $, ask, asker, chips, clock, day, element, fill, marked, number, records, seqs, setMarker, size, span } from "./page.js";
import { noteChanges, offerDiscard, open, openKey, showNothing } from "./transcript.js";

const POLL_MS = 2000;
const TYPING_MS = 200;
const MOST_SESSIONS = 200;
const COUNTS = { accepted: "Received", held: "Held", sent: "Sent", queued: "Queued", set_aside: "Set aside" };

let sessions = [];
let hasOpened = false;
let lastSent;

async function refresh() {
  try {
    const overview = await ask("overview");
    setMarker(overview.marker);
    showStatus(overview);
    chart(overview.status);
    sessions = overview.sessions;
    if (!hasOpened && sessions.length) open(sessions[0]);
    hasOpened ||= sessions.length > 0;
    showSessions();
    noteChanges(sessions);
    if (lastSent !== overview.status.sent && !isPaging) showLedger();
    lastSent = overview.status.sent;
  } catch (error) {
    warn([error.message]);
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

/** Leaves alone what has not changed, so that a selection or the focus survives a poll. */
function update(id, children) {
  const fresh = fill($(id).cloneNode(), children);
  if (!fresh.isEqualNode($(id))) $(id).replaceChildren(...fresh.childNodes);
}

function warn(warnings) {
  update("warnings", warnings.map((text) => element("p", "", text)));
}

function showStatus({ status, meaning, spool }) {
  $("mode").className = `pill ${status.mode}`;
  $("running").className = `health ${status.running ? "good" : ""}`;
  update("mode", [status.mode]);
  update("meaning", [meaning]);
  update("running", [status.running ? "Gateway running" : "Gateway not running"]);
  update("counts", Object.entries(COUNTS).map(([name, label]) =>
    element("div", name, element("dt", "", label), element("dd", "", number(status[name]))),
  ));
  const exporters = Object.entries(status.exporters).map(([name, it]) => exporter(name, it, status));
  update("exporters", exporters.length ? exporters : [element("p", "quiet", "None")]);
  update("findings", chips(status.findings));
  update("dropped", chips(status.dropped));
  update("spool", [`Spool: ${spool}`]);
  warn(status.warnings);
}

function exporter(name, it, status) {
  const [grade, health] =
    !status.running || status.mode === "DISABLED" ? ["", "Not sending"]
    : it.failing ? ["bad", "Failing"]
    : it.sent ? ["good", "Healthy"]
    : ["", "Nothing sent yet"];
  const waiting = it.queued ? `, ${number(it.queued)} queued for up to ${span(it.oldest_queued_age)}` : "";
  return element(
    "div",
    "exporter",
    element("p", "", element("b", "", name), element("span", `health ${grade}`, health)),
    element("code", "", it.destination),
    element("p", "quiet", `${records(it.sent)} sent${waiting}`),
    it.last_error && element("p", "quiet", `Last error: ${it.last_error}`),
  );
}

// Each session keeps its button, so that a poll takes away neither the focus nor a click.
let buttons = new Map();

function showSessions() {
  const matching = sessions.filter((each) => each.name.includes($("session-filter").value.trim()));
  buttons = new Map(matching.slice(0, MOST_SESSIONS).map((each) => [each.key, sessionButton(each)]));
  const wanted = [...buttons.values()];
  const shown = $("sessions").querySelectorAll("button");
  if (!wanted.length || wanted.length !== shown.length || wanted.some((button, at) => button !== shown[at])) {
    const note = wanted.length ? matching.length > wanted.length && "Filter to find the older ones." : "No session.";
    fill($("sessions"), [wanted, note && element("p", "empty", note)]);
  }
}

function sessionButton(session) {
  const button = buttons.get(session.key) ?? element("button", "session", element("b", "", session.name), element("span", "quiet"));
  const waiting = session.queued + session.set_aside;
  button.lastChild.textContent = [
    `${number(session.held)} held`,
    waiting && `${number(waiting)} waiting`,
    session.held && size(session.held_bytes),
    session.expires && `expires in ${span(session.expires - Date.now() / 1000)}`,
  ].filter(Boolean).join(" · ");
  button.title = button.firstChild.textContent = session.name;
  button.setAttribute("aria-current", session.key === openKey());
  button.onclick = () => {
    open(session);
    showSessions();
  };
  return button;
}

const askLedger = asker("ledger");
let isPaging = false;

async function showLedger(past = 0) {
  const { entries, more } = await askLedger({ text: $("ledger-filter").value.trim(), past });
  isPaging = past > 0;
  fill($("ledger"), [isPaging && [...$("ledger").children], entries.map(delivery)]);
  $("no-deliveries").hidden = $("ledger").children.length > 0;
  $("older").hidden = !more;
  $("older").onclick = () => showLedger(entries.at(-1).id);
}

function delivery(entry) {
  const cell = (className, main, note) => element("td", className, main, note && element("small", "", note));
  const rejected = entry.rejected ? `; ${number(entry.rejected)} of the request rejected` : "";
  const digest = element("span", "", entry.digest.slice(0, 16));
  digest.title = `SHA-256 ${entry.digest}`;
  return element(
    "tr",
    "",
    cell("", clock(entry.at), day(entry.at)),
    cell("id", entry.session_id ?? `${entry.signal} of no session`, `to ${entry.destination}`),
    cell("", number(entry.records), seqs(entry) + rejected),
    cell("", entry.authority),
    element("td", "", element("div", "chips", chips(entry.findings))),
    cell("id", entry.rules, digest),
  );
}

const askRules = asker("redact");

async function tryRules() {
  const text = $("sample").value;
  fill($("fired"), [element("span", "quiet", "Running the rules…")]);
  try {
    const answer = await askRules({ text: text.toWellFormed() });
    fill($("redacted"), answer.text === null ? ["A rule withholds a record with this text."] : marked(answer.text));
    fill($("fired"), text ? chips(answer.findings, "No rule fires") : []);
  } catch (error) {
    fill($("redacted"), []);
    fill($("fired"), [error.message]);
  }
}

function afterTyping(id, action) {
  let timer;
  $(id).oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_MS);
  };
}

afterTyping("sample", tryRules);
afterTyping("ledger-filter", () => showLedger());
$("session-filter").oninput = showSessions;
showNothing("Sessions with records in the spool appear here.");
offerDiscard(refresh);
poll();
