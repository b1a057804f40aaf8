"use strict";
addEventListener("DOMContentLoaded", () => {
  const host = document.getElementById("flames");
  if (!host) return;
  const [box, search, reset, detail, found, note] =
    [".frames", "input", ".reset", ".detail", "output", ".note"].map(selector => host.querySelector(selector));
  const tabs = [...host.querySelectorAll(".tabs button")];
  const rowHeight = 20, origins = ["library", "own", "runtime"];
  const units = {
    nanoseconds: [1000, " ns", " µs", " ms", " s"],
    bytes: [1024, " B", " KiB", " MiB", " GiB", " TiB"],
    count: [1, ""],
  };
  let unit, root, zoomed, current, drawn;

  const number = value => value.toLocaleString("en", value < 100 ? {maximumSignificantDigits: 3} : {maximumFractionDigits: 0});
  const percent = value => number(100 * value / root.value) + "%";
  const shortName = name => name.replace(/^[^([ ]*\//, "");
  const matches = frame => search.value !== "" && frame !== root && frame.name.toLowerCase().includes(search.value.toLowerCase());
  const matched = frame => matches(frame) ? frame.value : frame.callees.reduce((sum, callee) => sum + matched(callee), 0);

  function amount(value) {
    const [step, ...names] = units[unit];
    for (; names.length > 1 && value >= step; names.shift()) value /= step;
    return number(value) + names[0];
  }

  function open(tab) {
    const graph = JSON.parse(tab.dataset.graph), path = [];
    for (const [depth, name, origin, value] of graph.frames) {
      const caller = path[depth - 1], before = caller?.callees.at(-1);
      const start = before ? before.start + before.value : caller?.start ?? 0;
      path[depth] = {name: graph.names[name], origin: origins[origin], depth, value, start, caller, callees: []};
      caller?.callees.push(path[depth]);
    }
    for (const other of tabs) other.setAttribute("aria-pressed", other === tab);
    note.textContent = tab.dataset.note;
    unit = graph.unit;
    root = path[0];
    zoom(root);
  }

  // Where a name will not fit, its end says more than its package.
  function label(frame, pixels) {
    const name = shortName(frame.name);
    return pixels < 28 ? "" : pixels < 5.5 * name.length ? name.replace(/^[^.]*\.(\(.*\)\.)?/, "") : name;
  }

  function place(frame, left, width) {
    const element = document.createElement("div");
    element.frame = frame;
    element.className = matches(frame) ? "match" : frame.origin;
    element.classList.toggle("caller", frame.depth < zoomed.depth);
    Object.assign(element.style, {left: 100 * left + "%", width: 100 * width + "%", top: frame.depth * rowHeight + "px"});
    drawn.set(frame, element);
    return element;
  }

  function draw() {
    const pixels = box.clientWidth;
    let deepest = 0;
    const descend = frame => {
      const width = frame.value / zoomed.value;
      if (width * pixels < 2 && frame !== zoomed) return;
      deepest = Math.max(deepest, frame.depth);
      place(frame, (frame.start - zoomed.start) / zoomed.value, width).textContent = label(frame, width * pixels);
      frame.callees.forEach(descend);
    };
    drawn = new Map();
    for (let frame = zoomed.caller; frame; frame = frame.caller) place(frame, 0, 1).textContent = shortName(frame.name);
    descend(zoomed);
    box.replaceChildren(...drawn.values());
    box.style.height = (deepest + 1) * rowHeight + "px";
    found.textContent = search.value && "Found in " + percent(matched(root)) + ".";
    reset.disabled = zoomed === root && !search.value;
    select(drawn.has(current) ? current : zoomed);
  }

  function describe(frame) {
    detail.textContent = `${frame.name} · ${amount(frame.value)} · ${percent(frame.value)}`;
  }

  function select(frame) {
    drawn.get(current)?.classList.remove("current");
    drawn.get(current = frame).classList.add("current");
    describe(frame);
  }

  function zoom(frame) {
    zoomed = current = frame;
    draw();
  }

  function move(frame) {
    if (!drawn.has(frame)) return;
    select(frame);
    drawn.get(frame).scrollIntoView({block: "nearest"});
  }

  function beside(step) {
    const row = [...drawn.keys()].filter(frame => frame.depth === current.depth);
    return row[row.indexOf(current) + step];
  }

  function clear() {
    search.value = "";
    zoom(root);
  }

  const keys = {
    ArrowUp: () => move(current.caller),
    ArrowDown: () => move(current.callees.find(callee => drawn.has(callee))),
    ArrowLeft: () => move(beside(-1)),
    ArrowRight: () => move(beside(1)),
    Enter: () => zoom(current),
    Escape: clear,
    "/": () => search.focus(),
  };
  box.onkeydown = event => {
    if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  box.onclick = event => event.target.frame && zoom(event.target.frame);
  box.onpointerover = event => describe(event.target.frame ?? current);
  box.onpointerleave = () => describe(current);
  search.oninput = draw;
  reset.onclick = clear;
  for (const tab of tabs) tab.onclick = () => open(tab);
  for (const link of document.querySelectorAll("[data-flame]")) {
    link.onclick = () => {
      search.value = link.dataset.find;
      open(tabs.find(tab => tab.textContent === link.dataset.flame));
    };
  }
  addEventListener("resize", draw);
  open(tabs[0]);
});
