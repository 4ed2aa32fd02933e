"use strict";
// Text from the data reaches the page only as text nodes. The page's policy forbids any other way.

const ROWS_PER_PAGE = 50;
const MOST_COLUMN_LABELS = 12;
const CHARACTERS_AROUND = 20000;

const byId = (id) => document.getElementById(id);
const { columns, facts, messages } = JSON.parse(byId("data").textContent);
const number = (value) => value.toLocaleString("en");
let matching = facts;
let firstRow = 0;
let openFact = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const nameOf = (fact) => fact.text ?? fact.id;
const kindOf = (fact) =>
  [fact.kind, fact.mustKeep && "must-keep", fact.superseded && "superseded"].filter(Boolean).join(", ");
const messageName = ({ role, id }) => `${role} ${id ?? "(no ID)"}`;
const originOf = (fact) =>
  fact.places.map(([index]) => messages[index]).find(({ role }) => role !== "summary");
const fateText = ([first, last, fate]) =>
  `${fate} in ${columns[first]}${last > first ? ` to ${columns[last]}` : ""}`;

// The table

function overColumns(span, first, last) {
  span.style.left = `${(100 * first) / columns.length}%`;
  span.style.width = `calc(${(100 * (last - first + 1)) / columns.length}% - 2px)`;
  return span;
}

function bar(run) {
  const [first, last, fate] = run;
  const share = (last - first + 1) / columns.length;
  // The initial of an unrecognized fate would read as that of "unsourced".
  const initial = fate.startsWith("unrecognized") ? "?" : fate[0].toUpperCase();
  const letter = share >= 0.03 ? initial : "";
  const title = fateText(run);
  const properties = { className: `fate ${fate}`, role: "img", title, ariaLabel: title };
  return overColumns(element("span", properties, share >= 0.16 ? fate : letter), first, last);
}

function row(fact) {
  const origin = originOf(fact);
  const source = origin ? messageName(origin) : "none recorded";
  const className = fact.superseded ? "superseded" : "";
  const name = element("button", { type: "button", className, tabIndex: -1, dir: "auto" }, nameOf(fact));
  return element(
    "tr",
    { onclick: () => { name.focus(); showFact(fact); } },
    element("th", { scope: "row", title: nameOf(fact) }, name),
    element("td", { title: kindOf(fact) }, kindOf(fact)),
    element("td", { title: source }, source),
    element("td", {}, element("div", { className: "track" }, ...fact.fates.map(bar))),
  );
}

function showRows(first) {
  const page = matching.slice(first, first + ROWS_PER_PAGE);
  firstRow = first;
  byId("rows").replaceChildren(...page.map(row));
  // One tab stop serves all the rows; the arrow keys move within them.
  byId("rows").querySelector("button")?.setAttribute("tabindex", "0");
  byId("shown").value = page.length
    ? `${number(first + 1)}–${number(first + page.length)} of ${number(matching.length)}`
    : "No facts";
  byId("previous").ariaDisabled = first === 0;
  byId("next").ariaDisabled = first + page.length === matching.length;
}

function turnPage(direction) {
  const first = firstRow + direction * ROWS_PER_PAGE;
  const exists = first >= 0 && first < matching.length;
  if (exists) showRows(first);
  return exists;
}

function moveFocus(event) {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!direction) return;
  event.preventDefault();
  const rows = byId("rows").rows;
  let target = rows[event.target.closest("tr").sectionRowIndex + direction];
  if (!target && turnPage(direction)) target = rows[direction > 0 ? 0 : rows.length - 1];
  target?.querySelector("button").focus();
}

// The filter

function searchText(fact) {
  fact.searchText ??= [
    fact.id,
    fact.text,
    kindOf(fact),
    ...fact.fates.map(([, , fate]) => fate),
    ...fact.places.map(([index]) => messageName(messages[index])),
  ].join("\n").toLowerCase();
  return fact.searchText;
}

function hasFate(fact, wanted) {
  if (wanted === "lost") return fact.lost;
  return !wanted || fact.fates.some(([, , fate]) => fate === wanted);
}

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = byId("fate").value;
  matching = facts.filter(
    (fact) => hasFate(fact, wanted) && words.every((word) => searchText(fact).includes(word)),
  );
  showRows(0);
}

// One fact

function showFact(fact) {
  openFact = fact;
  byId("detail-title").textContent = nameOf(fact);
  byId("detail-id").textContent = fact.id;
  byId("detail-kind").textContent = kindOf(fact);
  byId("detail-fates").textContent = fact.fates.map(fateText).join("; ");
  const places = byId("places");
  places.replaceChildren();
  for (const [index, start, end] of fact.places) {
    const note = places.length === 0 && originOf(fact) ? " (origin)" : "";
    places.add(new Option(`${messageName(messages[index])}, characters ${start}–${end}${note}`));
  }
  byId("detail").showModal();
  showPlace();
}

function showPlace() {
  const [index, start, end] = openFact.places[byId("places").selectedIndex] ?? [];
  const { text, reason } = messages[index] ?? { reason: "No recorded message holds this fact." };
  const view = byId("message");
  view.hidden = text === undefined;
  if (view.hidden) {
    view.replaceChildren();
    byId("message-note").textContent =
      reason ?? "This report holds no content. One made with --checkpoints shows the message.";
    return;
  }
  // Spans count code points, as Python does. A JavaScript string counts an emoji as two.
  const characters = Array.from(text);
  const from = Math.max(start - CHARACTERS_AROUND, 0);
  const to = Math.min(end + CHARACTERS_AROUND, characters.length);
  const part = (first, last) => characters.slice(first, last).join("");
  const mark = element("mark", {}, part(start, end));
  view.replaceChildren(part(from, start), mark, part(end, to));
  mark.scrollIntoView({ block: "center" });
  byId("message-note").textContent =
    to - from < characters.length
      ? `Characters ${number(from)}–${number(to)} of ${number(characters.length)}.`
      : "";
}

// Setting up

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").ariaPressed = dark;
}

const labelStep = Math.ceil(columns.length / MOST_COLUMN_LABELS);
for (let column = 0; column < columns.length; column += labelStep) {
  const label = element("span", { title: `Generation ${columns[column]}` }, columns[column]);
  byId("generations").append(overColumns(label, column, column));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");

byId("filter").oninput = byId("fate").onchange = applyFilter;
byId("filter").onkeydown = (event) => {
  if (event.isComposing || !["ArrowDown", "Enter"].includes(event.key)) return;
  event.preventDefault();
  byId("rows").querySelector("button")?.focus();
};
byId("previous").onclick = () => { turnPage(-1); };
byId("next").onclick = () => { turnPage(1); };
byId("rows").onkeydown = moveFocus;
byId("places").onchange = showPlace;
byId("close").onclick = () => byId("detail").close();
byId("show-unsourced")?.addEventListener("click", () => {
  byId("filter").value = "";
  byId("fate").value = "unsourced";
  applyFilter();
});
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("filter") || byId("detail").open) return;
  event.preventDefault();
  byId("filter").focus();
};
applyFilter();
