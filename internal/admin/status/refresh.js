"use strict";
const period = 2000, patience = 5000;

function show(fresh) {
  const tables = () => [...document.querySelectorAll(".table")];
  const scrolled = tables().map(table => table.scrollLeft);
  document.body.replaceWith(fresh.body);
  tables().forEach((table, i) => { table.scrollLeft = scrolled[i] ?? 0; });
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
    const reply = await fetch(location.href, {signal: AbortSignal.timeout(patience)});
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !fresh.querySelector(".badges")) throw new Error("not the status page");
    // Redrawing would take away what somebody is about to copy.
    if (getSelection().isCollapsed || document.body.classList.contains("stale")) show(fresh);
  } catch {
    showUnreachable();
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, period);
}
setTimeout(keepFresh, period);
