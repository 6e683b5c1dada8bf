// One session: what has left, the consent boundary, and what the next feedback would release.

import { $, ask, asker, clock, day, element, fill, marked, number, records, seqs } from "./page.js";

const SPEAKERS = ["user", "assistant", "tool", "feedback"];
const askTranscript = asker("transcript");
let session = null;
let wasEarlier = false;

export const openKey = () => session?.key;

export function showNothing(message) {
  session = null;
  $("session-bar").hidden = true;
  fill($("transcript"), [element("p", "empty", message)]);
}

/** A transcript never moves under its reader's eyes: a button offers the change. */
export function noteChanges(sessions) {
  const now = sessions.find((each) => each.key === session?.key);
  $("reload").hidden = !session || (now?.held === session.held && now?.queued === session.queued);
  $("reload").onclick = () => (now ? open(now) : showNothing("This session has no records in the spool any more."));
}

export async function open(chosen) {
  session = chosen;
  $("session-bar").hidden = false;
  $("reload").hidden = true;
  $("session-name").textContent = chosen.name;
  $("session-summary").textContent = "Reading…";
  fill($("transcript"), []);
  const page = await read("");
  if (!page || session !== chosen) return;
  const local = page.local ? `, and ${number(page.local)} of earlier runs would stay local` : "";
  $("session-summary").textContent = `Feedback now would release ${records(Math.max(chosen.held - page.local, 0))}${local}`;
  $("earlier").hidden = !page.local;
  wasEarlier = false;
  fill($("transcript"), [consented(page.deliveries), boundary(page)]);
  append(page);
}

async function read(after) {
  try {
    return await askTranscript({ key: session.key, after, local_too: $("local-too").checked });
  } catch (error) {
    $("session-summary").textContent = error.message;
  }
}

function consented({ entries, more }) {
  const line = (text, note) => element("p", "left", element("b", "", text), element("span", "quiet", note));
  const waiting = session.queued + session.set_aside;
  return [
    more && line("Earlier deliveries", "are in the ledger"),
    ...entries.toReversed().map((entry) =>
      line(`${records(entry.records)} sent`, [seqs(entry), entry.authority, `to ${entry.exporter} at ${clock(entry.at)}`].filter(Boolean).join(", ")),
    ),
    waiting && line(`${records(waiting)} may leave`, "queued or set aside, with no need of more feedback"),
  ];
}

function boundary({ consent, deliveries }) {
  const anyLeft = deliveries.entries.length || session.queued || session.set_aside;
  const where = consent ? `Consent ends at seq ${consent[0]}` : anyLeft ? "Consent ends here" : "No consent yet";
  return element("p", "boundary", element("span", "", `${where}. Everything below is held.`));
}

function append(page) {
  for (const entry of page.entries) {
    if (entry.covered === wasEarlier) {
      wasEarlier = !entry.covered;
      const words = wasEarlier ? "An earlier run, which stays local" : "This run, which feedback would release";
      $("transcript").append(element("p", "boundary run", element("span", "", words)));
    }
    if (entry.context) $("transcript").append(element("p", "context", `${day(entry.time)}  `, marked(entry.context)));
    $("transcript").append(row(entry));
  }
  if (!page.next) return;
  const more = element("button", "more", "Show more");
  more.onclick = async () => {
    const next = await read(page.next);
    if (!next || !more.isConnected) return;
    more.remove();
    append(next);
  };
  $("transcript").append(more);
}

function row(entry) {
  const speaker = SPEAKERS.find((name) => entry.kind.startsWith(`${name}/`)) ?? "";
  const only = entry.only_for.length && element("span", "chip", `as ${entry.only_for.join(", ")} gets it`);
  const details = entry.details && element("span", "details", marked(entry.details));
  return element(
    "div",
    `entry ${speaker} ${entry.covered ? "" : "local"}`,
    element("span", "place", entry.seq === null ? "" : `#${entry.seq}`),
    element("span", "time", clock(entry.time)),
    element("div", "said", element("span", "kind", marked(entry.kind)), only, entry.blocks.map(block), details),
  );
}

function block({ label, text, folded }) {
  const prose = () => element("pre", "", marked(text));
  if (!folded) return element("div", "", !["text", "body"].includes(label) && element("div", "label", marked(label)), prose());
  const fold = element("details", "", element("summary", "", marked(`${label}: ${folded}`)));
  fold.addEventListener("toggle", () => fold.append(prose()), { once: true });
  return fold;
}

export function offerDiscard(afterwards) {
  let doomed;
  $("discard").onclick = () => {
    doomed = session;
    $("confirm-text").textContent = `Every stored record of ${doomed.name} will be erased from the spool's files. What has been sent stays sent.`;
    $("confirm").showModal();
  };
  $("keep").onclick = () => $("confirm").close();
  $("erase").onclick = async () => {
    $("confirm").close();
    showNothing("Erasing…");
    try {
      const { discarded } = await ask("discard", { key: doomed.key });
      showNothing(`Erased ${records(discarded)} of ${doomed.name}.`);
    } catch (error) {
      showNothing(error.message);
    }
    afterwards();
  };
}

$("local-too").onchange = () => open(session);
