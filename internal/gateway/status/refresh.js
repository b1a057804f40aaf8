"use strict";
const period = 2000, timeout = 5000;

// patch changes only what differs, so that a selection and a table's scrolling outlast a refresh.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
    return;
  }
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // Samples come and go, and one that is being copied must stay.
  const selection = getSelection();
  if (old.matches(".samples") && !selection.isCollapsed && old.contains(selection.anchorNode)) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const {name, value} of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// patchChildren pairs children by kind, since a notice or a card may have come or gone between them.
function patchChildren(old, fresh) {
  const kind = node => node.nodeName + (old.nodeName === "MAIN" ? node.className : "") +
    (node.nodeName === "SECTION" ? node.querySelector("h2").firstChild.data : "");
  const unpaired = [...old.childNodes];
  for (const child of [...fresh.childNodes]) {
    const next = unpaired.findIndex(node => kind(node) === kind(child));
    if (next < 0 || next > 0 && child.nodeType !== Node.ELEMENT_NODE) {
      old.insertBefore(child, unpaired[0] ?? null);
      continue;
    }
    for (const gone of unpaired.splice(0, next)) gone.remove();
    patch(unpaired.shift(), child);
  }
  for (const gone of unpaired) gone.remove();
}

function showUnreachable() {
  if (document.body.classList.contains("stale")) return;
  document.body.classList.add("stale");
  const make = (tag, className, textContent) => Object.assign(document.createElement(tag), {className, textContent});
  document.querySelector(".badges").replaceChildren(make("span", "bad", "Unreachable"));
  document.querySelector(".warnings")?.remove();
  const notice = make("ul", "warnings", "");
  notice.role = "alert";
  notice.append(make("li", "", "The gateway cannot be reached. These are the last figures that it gave; the page keeps trying."));
  document.querySelector("main").prepend(notice);
}

async function refresh() {
  try {
    const reply = await fetch(location.href, {signal: AbortSignal.timeout(timeout)});
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !fresh.querySelector(".badges")) throw new Error("not the status page");
    patch(document.body, fresh.body);
  } catch {
    showUnreachable();
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, period);
}
setTimeout(keepFresh, period);

// A hidden page asks for nothing, so it is out of date when it is shown again.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) {
    document.querySelector(".badges").replaceChildren(Object.assign(document.createElement("span"), {className: "muted", textContent: "Paused"}));
    document.body.classList.remove("stale");
  } else {
    refresh();
  }
});
