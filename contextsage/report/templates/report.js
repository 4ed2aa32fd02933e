
const box = document.getElementById("search");
const items = [...document.querySelectorAll(".item")];
const texts = new Map();
let openedForFilter = [];

// Only the conversation's words are searched, so a number never matches an ID or a count.
function textOf(item) {
  if (!texts.has(item)) {
    const parts = [...item.querySelectorAll(".words")].map(
      (one) => (one.parentElement.matches(".rest") ? "" : " ") + one.textContent,
    );
    texts.set(item, parts.join("").toLowerCase());
  }
  return texts.get(item);
}

function matches(item, words) {
  const isFingerprint = (word) => word.length >= 8 && item.id.startsWith(`v${word}`);
  return words.every((word) => isFingerprint(word) || textOf(item).includes(word));
}

function applyFilter(query) {
  if (box.value !== query) box.value = query;
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const isOn = words.length > 0;
  document.body.classList.toggle("is-filtered", isOn);
  document.getElementById("filtered").hidden = !isOn;
  for (const item of items) item.classList.toggle("left-out", isOn && !matches(item, words));
  for (const one of openedForFilter) one.open = false;
  openedForFilter = [...document.querySelectorAll(".item:not(.left-out) details:not([open])")].filter(
    (one) => words.some((word) => textOf(one).includes(word)),
  );
  for (const one of openedForFilter) one.open = true;
  const counts = [];
  for (const section of document.querySelectorAll("section:not(.unfiltered)")) {
    const found = section.querySelectorAll(".item:not(.left-out, .item .item)").length;
    section.classList.toggle("left-out", isOn && !found);
    if (found) counts.push(`${section.querySelector("h2").textContent}: ${found.toLocaleString("en")}`);
  }
  document.getElementById("matches").textContent = counts.length
    ? `Showing only what has “${query.trim()}”. ${counts.join(". ")}.`
    : `Nothing in this report has “${query.trim()}”, so the filter hides everything.`;
}

// Each entry of the history has its own filter, so that Back restores the box and the rows together.
function setFilter(query) {
  history.replaceState({ query }, "");
  applyFilter(query);
}
const restoreFilter = () => applyFilter(history.state?.query ?? "");

box.addEventListener("input", () => setFilter(box.value));
document.getElementById("clear").addEventListener("click", () => {
  setFilter("");
  box.focus();
});
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']:not(.skip)");
  if (!link || !box.value) return;
  event.preventDefault();
  history.pushState({ query: "" }, "", link.hash);
  applyFilter("");
  location.replace(link.hash);
});
addEventListener("popstate", restoreFilter);
addEventListener("pageshow", restoreFilter);
document.getElementById("filtering").hidden = false;

const theme = document.getElementById("theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (document.documentElement.dataset.theme ?? (systemIsDark.matches && "dark")) === "dark";
const showTheme = () => theme.setAttribute("aria-pressed", isDark());
theme.addEventListener("click", () => {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  showTheme();
});
systemIsDark.addEventListener("change", showTheme);
showTheme();
theme.hidden = false;
