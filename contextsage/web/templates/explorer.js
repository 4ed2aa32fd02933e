
// Back must not bring typed filters that disagree with the rows.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.forms) form.reset();
});

// Slow checks go on in the server. Their parts of the page are fetched until they are done.
function awaitChecks(pause) {
  if (!document.querySelector("[data-pending]")) return;
  setTimeout(() => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.responseType = "document";
    request.onload = () => {
      if (request.status !== 200) return;
      for (const old of document.querySelectorAll("[data-pending]")) {
        const fresh = request.response.getElementById(old.id);
        if (fresh && !fresh.isEqualNode(old)) replaceKeepingFocus(old, fresh);
      }
      awaitChecks(Math.min(pause * 1.5, 5000));
    };
    request.send();
  }, pause);
}

function replaceKeepingFocus(old, fresh) {
  const hadFocus = old.contains(document.activeElement);
  old.replaceWith(fresh);
  if (hadFocus) {
    fresh.tabIndex = -1;
    fresh.focus({ preventScroll: true });
  }
}

awaitChecks(500);
