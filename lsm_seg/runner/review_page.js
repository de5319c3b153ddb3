"use strict";
const find = (selector) => document.querySelector(selector);
const rows = [...document.querySelectorAll("nav button")];
const items = [...document.querySelectorAll("article")];
const stage = find("#stage");
let current = 0, view = "changes", zoom = 1, x = 0, y = 0;

// A browser may refuse to store anything for a local file.
function stored(action) {
  try { return action(localStorage); } catch { tell("This browser keeps nothing: save before you leave."); }
}
const tell = (text) => { find("#status").textContent = text; };
const decided = () => rows.filter((row) => row.dataset.decision);

function record(row, decision) {
  row.dataset.decision = decision;
  const key = `lsm-seg ${row.dataset.id}`;
  stored((store) => decision ? store.setItem(key, decision) : store.removeItem(key));
}

function draw() {
  find("#count").textContent = `${decided().length} of ${rows.length} decided`;
  stage.dataset.view = view;
  for (const button of document.querySelectorAll("button[data-view]")) {
    button.setAttribute("aria-pressed", button.dataset.view === view);
  }
  items.forEach((item, index) => {
    item.hidden = index !== current;
    item.dataset.decision = rows[index].dataset.decision;
    rows[index].setAttribute("aria-current", index === current);
  });
  for (const picture of items[current]?.querySelectorAll("img") ?? []) {
    picture.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
  }
}

function go(index) {
  [current, zoom, x, y] = [Math.max(0, Math.min(index, rows.length - 1)), 1, 0, 0];
  rows[current]?.scrollIntoView({ block: "nearest" });
  draw();
}

function decide(decision) {
  if (!rows.length) return;
  tell("Not saved to a file yet.");
  record(rows[current], decision);
  if (decision) go(current + 1);
}

// About a point, which is measured from the middle of the picture.
function magnify(factor, atX = 0, atY = 0) {
  const step = Math.max(1, Math.min(zoom * factor, 32)) / zoom;
  zoom *= step;
  [x, y] = zoom > 1.001 ? [atX + (x - atX) * step, atY + (y - atY) * step] : [0, 0];
}

function save() {
  const decisions = decided().map(({ dataset: { id, name, decision } }) => ({ id, name, decision }));
  const text = JSON.stringify({ version: Number(stage.dataset.version), decisions }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.json" }).click();
  tell("Saved. Next: lsm-seg apply decisions.json --results THIS_FOLDER");
}

find("#file").onchange = async ({ target }) => {
  try {
    const given = new Map(JSON.parse(await target.files[0].text()).decisions.map((each) => [each.id, each.decision]));
    const known = rows.filter((row) => ["accept", "reject"].includes(given.get(row.dataset.id)));
    tell(`Loaded ${known.length} of the file's ${given.size} decisions.`);
    known.forEach((row) => record(row, given.get(row.dataset.id)));
  } catch { tell("That is not a file of decisions."); }
  target.value = "";
  draw();
};

const actions = {
  a: () => decide("accept"), r: () => decide("reject"), u: () => decide(""),
  arrowleft: () => go(current - 1), arrowright: () => go(current + 1),
  arrowup: () => go(current - 1), arrowdown: () => go(current + 1),
  "+": () => magnify(1.5), "=": () => magnify(1.5), "-": () => magnify(1 / 1.5), 0: () => go(current),
  " ": () => { view = view === "before" ? "after" : "before"; },
  s: save, l: () => find("#file").click(),
};
for (const button of document.querySelectorAll("button[data-key]")) {
  actions[button.dataset.key] ??= () => { view = button.dataset.view; };
  button.onclick = () => { actions[button.dataset.key](); draw(); };
}
rows.forEach((row, index) => {
  row.onclick = () => go(index);
  row.dataset.decision = stored((store) => store.getItem(`lsm-seg ${row.dataset.id}`)) ?? "";
});
onkeydown = (event) => {
  const action = actions[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || !/^[ars]$/i.test(event.key)) action();
  draw();
};
stage.onwheel = (event) => {
  const box = event.target.closest("figure")?.getBoundingClientRect();
  if (!box) return;
  event.preventDefault();
  magnify(event.deltaY < 0 ? 1.25 : 0.8, event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
  draw();
};
stage.onpointermove = (event) => {
  if (event.buttons && zoom > 1) { x += event.movementX; y += event.movementY; draw(); }
};
go(rows.findIndex((row) => !row.dataset.decision));
