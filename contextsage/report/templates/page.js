"use strict";

addEventListener("keydown", (event) => {
  const box = document.getElementById("search");
  const isTyping = event.target.closest("input, select, textarea");
  if (box && event.key === "/" && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    box.focus();
  }
});

// Paper cannot be clicked, so all that is folded away is printed.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const one of openedForPrint) one.open = true;
});
addEventListener("afterprint", () => {
  for (const one of openedForPrint) one.open = false;
});
