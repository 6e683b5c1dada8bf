// What every part of the page uses. Text only ever enters the page as text nodes.

export const $ = (id) => document.getElementById(id);

/** An element. Children are nodes or strings, and those that are empty are left out. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  return fill(made, children);
}

export function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat()) if (child) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

export async function ask(name, question = {}) {
  const response = await fetch(name, { method: "POST", body: JSON.stringify(question) }).catch(() => {
    throw new Error("The console does not answer. Start `seamgate console`, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Like `ask`, but an answer that a later question has overtaken never comes. */
export function asker(name) {
  let latest = 0;
  return async (question) => {
    const turn = ++latest;
    const answer = ask(name, question);
    await answer.catch(() => {});
    return turn === latest ? answer : new Promise(() => {});
  };
}

let marker;

export function setMarker(pattern) {
  marker = new RegExp(pattern, "g");
}

/** Text as nodes, with each redaction marked. */
export function marked(text) {
  const nodes = [];
  let start = 0;
  for (const found of text.matchAll(marker)) {
    nodes.push(text.slice(start, found.index), element("mark", "", found[0]));
    start = found.index + found[0].length;
  }
  nodes.push(text.slice(start));
  return nodes;
}

export function chips(counts, none = "None") {
  const sorted = Object.entries(counts).sort(([, a], [, b]) => b - a);
  const made = sorted.map(([name, count]) => element("span", "chip", `${name} `, element("b", "", number(count))));
  return made.length ? made : [element("span", "quiet", none)];
}

export const number = (count) => count.toLocaleString("en");
export const records = (count) => `${number(count)} record${count === 1 ? "" : "s"}`;
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { hourCycle: "h23" });
export const day = (seconds) => new Date(seconds * 1000).toLocaleDateString([], { dateStyle: "medium" });
export const seqs = (entry) => (entry.first_seq === null ? "" : `seq ${entry.first_seq} to ${entry.last_seq}`);

export function size(bytes) {
  const [unit, name] = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([it]) => bytes >= it) ?? [];
  return unit ? `${(bytes / unit).toFixed(1)} ${name}` : `${bytes} B`;
}

export function span(seconds) {
  const [unit, name] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([it]) => seconds >= 2 * it) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / unit)} ${name}`;
}
