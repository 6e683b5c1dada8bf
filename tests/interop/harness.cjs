// Plays scripted sessions through the harness's published telemetry plugin.
//
//   node harness.cjs PLUGIN_CONFIG_JSON SCENARIO...
//
// A session's id starts with its scenario's name. What feedback must not release says PRIVATE.
const { Context } = require("@deepseek-ai/cordis");
const { recordFeedback } = require("@deepseek-ai/dsh-command-feedback");
const Sessions = require("@deepseek-ai/dsh-session").default;
const Telemetry = require("@deepseek-ai/dsh-session-telemetry-otel").default;

const config = JSON.parse(process.argv[2]);
if (!config.exporter.url.match(/^https?:\/\/127\.0\.0\.1:/)) throw new Error("loopback only");

// A scripted clock, so that a scenario gives the same records each time it is played.
let now;
Date.now = () => now;

function append(session, type, data, ...options) {
  now += 10;
  session.append(type, data, ...options);
}

function turn(session, text) {
  const at = { turn: session.seq, step: 1 };
  const content = [{ type: "text", text }];
  const message = { role: "user", id: `m${session.seq}`, source: { kind: "user" }, content };
  append(session, "turn/start", { turn: at.turn });
  append(session, "user/message", message, { surfaceOp: "append" });
  // Only the first chunk ships, which leaves a gap in the seqs.
  for (const piece of ["one", "two", "three"]) {
    append(session, "assistant/chunk", { ...at, chunk: { type: "text-delta", text: piece } });
  }
  append(session, "turn/end", { turn: at.turn, reason: { kind: "completed" } });
}

function feedback(session, text = "worth a look") {
  now += 10;
  recordFeedback(session, text);
}

// One life of the harness. A crash has sent its records, but leaves no shutdown marker.
async function run(script, { crash = false } = {}) {
  now += 1000;
  const context = new Context();
  await context.plugin(Sessions);
  const plugin = await context.plugin(Telemetry, config);
  const open = (id, seed, meta) =>
    context.sessions.create(id, { seed, meta: { cwd: "/srv/app", ...meta } });
  const log = script(open, context);
  now += 10;
  await (crash ? context.sessionTelemetry.shutdown() : plugin.dispose());
  return log;
}

// One run of one session, resumed from `seed` if there is one. It gives the session's log.
const play = (id, steps, seed, options) =>
  run((open) => {
    const session = open(id, seed);
    for (const step of steps) typeof step === "string" ? turn(session, step) : step(session);
    return session.events;
  }, options);

const note = (value) => (session) => append(session, "todo/write", { value });
const nested = (depth) => (depth ? { inner: nested(depth - 1) } : "core");

const scenarios = {
  "no-feedback": (id) => play(id, ["PRIVATE", "PRIVATE"]),
  "feedback-first": (id) => play(id, [feedback, "PRIVATE"]),
  "feedback-then-more": (id) => play(id, ["shared", feedback, "PRIVATE"]),
  "two-feedbacks": (id) => play(id, ["shared", feedback, "shared too", feedback, "PRIVATE"]),
  "feedback-as-text": (id) => play(id, ["PRIVATE", note({ "event.type": "feedback/record" })]),
  "several-batches": (id) => play(id, [...Array(300).fill("shared"), feedback, "PRIVATE"]),
  "odd-values": (id) => {
    const numbers = [1e21, 2 ** 63, -(2 ** 63), 2 ** 53, 0.1, -1e-300];
    const texts = ["", "a\ud800b", "\0", "a\u2028b", "中文 😀"];
    const shapes = [null, true, [], {}, [[null]], { "": 1, "\udc00": 2 }];
    return play(id, [...[...numbers, ...texts, ...shapes].map(note), feedback, "PRIVATE"]);
  },
  "deep-nesting": (id) => play(id, [...[25, 40, 200].map(nested).map(note), feedback]),
  resume: async (id) => play(id, ["shared", feedback, "PRIVATE"], await play(id, ["PRIVATE"])),
  "feedback-in-both-runs": async (id) =>
    play(id, ["shared too", feedback], await play(id, ["shared", feedback, "PRIVATE"])),
  "resume-twice": async (id) =>
    play(id, ["shared", feedback], await play(id, [], await play(id, ["PRIVATE"]))),
  // A crash loses the end of the saved log, so the next run uses those seqs again.
  crash: async (id) => {
    const log = await play(id, ["PRIVATE", "PRIVATE", "PRIVATE"], undefined, { crash: true });
    await play(id, ["shared", feedback, "PRIVATE"], log.slice(0, 6));
  },
  "crash-loses-feedback": async (id) => {
    const log = await play(id, ["shared", "shared", feedback], undefined, { crash: true });
    await play(id, ["PRIVATE", "PRIVATE"], log.slice(0, 6));
  },
  interleaved: (id) =>
    run((open) => {
      const [mine, other] = [open(id), open(`${id}/other`)];
      turn(other, "PRIVATE");
      turn(mine, "shared");
      turn(other, "PRIVATE");
      feedback(mine);
    }),
  "feedback-in-fork": (id) =>
    run((open, { sessions }) => {
      const parent = open(id);
      turn(parent, "PRIVATE");
      const fork = sessions.fork(parent, undefined, `${id}/fork`);
      turn(fork, "shared");
      turn(parent, "PRIVATE");
      feedback(fork);
    }),
  "fork-after-feedback": (id) =>
    run((open, { sessions }) => {
      const parent = open(id);
      turn(parent, "shared");
      feedback(parent);
      turn(sessions.fork(parent, undefined, `${id}/fork`), "PRIVATE");
    }),
  subagent: (id) =>
    run((open) => {
      const parent = open(id);
      turn(parent, "shared");
      turn(open(`${id}/sub`, undefined, { parentSession: id }), "PRIVATE");
      feedback(parent);
    }),
  "agent-error": (id) =>
    run((open, context) => {
      const session = open(id);
      turn(session, "shared");
      const error = new TypeError("PRIVATE");
      context.emit("agent/error", { agent: { id, session }, turn: 0, step: 1, error });
      append(session, "turn/end", { turn: 0, reason: { kind: "error" } });
      feedback(session);
    }),
  secret: (id) => play(id, [`my token is ${process.env.PLANTED}`, feedback, "PRIVATE"]),
};

(async () => {
  for (const name of process.argv.slice(3)) {
    now = 1_800_000_000_000;
    await scenarios[name](name);
  }
})();
