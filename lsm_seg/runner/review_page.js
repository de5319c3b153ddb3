"use strict";
const find = (selector) => document.querySelector(selector);
const changed = [...document.querySelectorAll("#changed button")];
const rows = [...changed, ...document.querySelectorAll("#unchanged button")];
const [stage, figure, canvas] = ["#stage", "figure", "canvas"].map(find);
const KINDS = [["added", "#00b4ff"], ["removed", "#ff5a00"], ["another class", "#ffee00"]];
const ONE_OBJECT = "#ff00c8", TINT = 50, STRONG = 190, PAN = 60;
let current = 0, view = "changes", zoom = 1, x = 0, y = 0, shown = null;

// Decisions. The browser's storage holds them, so that every tab of this page has them all.
const tell = (text) => { find("#status").textContent = text; };
const LISTING = `lsm-seg items ${location.pathname}`;
const ownItems = changed.map(({ dataset: { id, name } }) => ({ id, name }));
const unstored = new Map();

function recall(key) {
  try { return unstored.get(key) ?? localStorage.getItem(key) ?? ""; } catch { return ""; }
}

function keep(key, value) {
  try {
    if (value) localStorage.setItem(key, value); else localStorage.removeItem(key);
    unstored.delete(key);
  } catch {
    unstored.set(key, value);
    tell("This browser keeps nothing more: save before you leave.");
  }
}
const decisionOn = (id) => recall(`lsm-seg ${id}`);

function refresh(list = changed) {
  for (const row of list) {
    const decision = decisionOn(row.dataset.id);
    if (decision !== (row.dataset.decision ?? "")) row.dataset.decision = decision;
  }
  const open = changed.filter((row) => !row.dataset.decision).length;
  find("#count").textContent = `${changed.length - open} of ${changed.length} decided`;
  find("h2").dataset.decision = rows[current]?.dataset.decision ?? "";
}

function decide(decision) {
  if (current >= changed.length) return tell("Nothing changed here, so there is nothing to decide.");
  tell("Not saved to a file yet.");
  keep(`lsm-seg ${rows[current].dataset.id}`, decision);
  refresh([rows[current]]);
  if (decision && current + 1 < changed.length) go(current + 1);
}

function save() {
  // The tab that was opened last lists the items: the set may have grown since this one was.
  const items = JSON.parse(recall(LISTING) || "null") ?? ownItems;
  const decisions = items.map((item) => ({ ...item, decision: decisionOn(item.id) })).filter((item) => item.decision);
  const text = JSON.stringify({ version: Number(stage.dataset.version), decisions }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.json" }).click();
  tell(`Saved ${decisions.length} decisions. Next: lsm-seg apply decisions.json --results ${folder || "FOLDER"}`);
}

find("#file").onchange = async ({ target }) => {
  try {
    const given = new Map(JSON.parse(await target.files[0].text()).decisions.map((each) => [each.id, each.decision]));
    const known = ownItems.filter(({ id }) => ["accept", "reject"].includes(given.get(id)));
    tell(`Loaded ${known.length} of the file's ${given.size} decisions.`);
    known.forEach(({ id }) => keep(`lsm-seg ${id}`, given.get(id)));
  } catch { tell("That is not a file of decisions."); }
  target.value = "";
  refresh();
};

// Pictures. Those of one image are in the page, or in a script of their own that calls addPictures.
const pictures = new Map(), loading = new Map();
function addPictures(found) { Object.entries(found).forEach(([id, each]) => pictures.set(id, each)); }

async function picturesOf({ dataset: { id, pictures: name } }) {
  if (name && !loading.has(name)) {
    loading.set(name, new Promise((done) => {
      const own = document.getElementById(`pictures-${name}`), src = `${stage.dataset.folder}/${name}.js`;
      if (own) done(addPictures(JSON.parse(own.textContent)));
      else document.head.append(Object.assign(document.createElement("script"), { src, onload: done, onerror: done }));
    }));
  }
  await loading.get(name);
  return pictures.get(id);
}

async function decoded(row) {
  const found = await picturesOf(row);
  if (!found) return null;
  const packed = new Blob([Uint8Array.from(atob(found.labels), (each) => each.charCodeAt(0))]);
  const both = new Response(packed.stream().pipeThrough(new DecompressionStream("deflate")));
  const photo = Object.assign(new Image(), { src: `data:image/jpeg;base64,${found.photo}` });
  const [labels] = await Promise.all([both.arrayBuffer(), photo.decode()]);
  return { ...found, photo, labels: new Uint8Array(labels), layers: {} };
}

// A view's tint, and the outline of each of its colours along the pixels' edges.
function layerOf({ size: [width, height], labels, legend }) {
  const colourOf = (code) => view === "changes" ? "#ffffff" : legend[code]?.[1] ?? ONE_OBJECT;
  const tint = new ImageData(width, height), outlines = new Map(), side = view === "before" ? 0 : width;
  const bytes = (colour, alpha) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)).concat(alpha);
  const plain = Array.from({ length: 256 }, (_, code) => bytes(colourOf(code), code && TINT / (view === "changes" ? 2 : 1)));
  const strong = KINDS.map(([, colour]) => bytes(colour, STRONG));
  const edge = (code, ...corners) => {
    if (!outlines.has(colourOf(code))) outlines.set(colourOf(code), new Path2D());
    outlines.get(colourOf(code)).moveTo(...corners.slice(0, 2));
    outlines.get(colourOf(code)).lineTo(...corners.slice(2));
  };
  for (let row = 0; row < height; row++) {
    for (let column = 0, at = 2 * width * row; column < width; column++, at++) {
      const before = labels[at], after = labels[at + width], code = labels[at + side];
      const kind = view !== "changes" || before === after ? -1 : before === 0 ? 0 : after === 0 ? 1 : 2;
      if (code || kind >= 0) tint.data.set(strong[kind] ?? plain[code], 4 * (width * row + column));
      const left = column ? labels[at + side - 1] : code, above = row ? labels[at + side - 2 * width] : code;
      if (left !== code) edge(Math.max(left, code), column, row, column, row + 1);
      if (above !== code) edge(Math.max(above, code), column, row, column + 1, row);
    }
  }
  const sheet = Object.assign(document.createElement("canvas"), { width, height });
  sheet.getContext("2d").putImageData(tint, 0, 0);
  return { sheet, outlines };
}

function draw() {
  for (const button of document.querySelectorAll("button[data-view]")) {
    button.setAttribute("aria-pressed", button.dataset.view === view);
  }
  const classes = Object.values(shown?.legend ?? {});
  const keys = view === "changes" ? KINDS.slice(0, classes.length ? 3 : 2) : view === "image" ? [] : classes;
  find("#legend").replaceChildren(...keys.map(([name, colour]) => {
    const key = Object.assign(document.createElement("span"), { textContent: name });
    key.style.borderColor = colour;
    return key;
  }));
  const box = figure.getBoundingClientRect(), pen = canvas.getContext("2d");
  Object.assign(canvas, { width: box.width * devicePixelRatio, height: box.height * devicePixelRatio });
  if (!shown) return;
  const [width, height] = shown.size, scale = zoom * Math.min(box.width / width, box.height / height);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.transform(scale, 0, 0, scale, x + (box.width - scale * width) / 2, y + (box.height - scale * height) / 2);
  Object.assign(pen, { imageSmoothingEnabled: scale < 2, lineWidth: 1.5 / scale, lineCap: "square" });
  pen.drawImage(shown.photo, 0, 0, width, height);
  if (view === "image") return;
  const { sheet, outlines } = shown.layers[view] ??= layerOf(shown);
  pen.drawImage(sheet, 0, 0);
  outlines.forEach((outline, colour) => { pen.strokeStyle = colour; pen.stroke(outline); });
}

// Moving about.
async function go(index) {
  if (!rows.length) return;
  rows[current].removeAttribute("aria-current");
  [current, zoom, x, y, shown] = [Math.max(0, Math.min(index, rows.length - 1)), 1, 0, 0, null];
  const row = rows[current], { figures, note, decision, pictures: name } = row.dataset;
  row.setAttribute("aria-current", true);
  row.scrollIntoView({ block: "nearest" });
  find("h2").textContent = row.firstChild.textContent;
  find("h2").dataset.decision = decision ?? "";
  find("#figures").textContent = `Doubt ${row.lastChild.textContent}. Of the object's pixels, ${figures}.`;
  find("#note").textContent = note;
  stage.setAttribute("aria-busy", true);
  draw();
  const found = await decoded(row);
  if (row !== rows[current]) return;
  const missing = name && !document.getElementById(`pictures-${name}`) ? `Its picture is in the folder ${stage.dataset.folder}, which must lie beside this page.` : "The image has moved or changed.";
  find("figcaption").textContent = found ? "" : missing;
  shown = found;
  draw();
  stage.setAttribute("aria-busy", false);
  picturesOf(rows[current + 1] ?? row);
}

// About a point, which is measured from the middle of the picture.
function magnify(factor, atX = 0, atY = 0) {
  const step = Math.max(1, Math.min(zoom * factor, 32)) / zoom;
  zoom *= step;
  [x, y] = zoom > 1.001 ? [atX + (x - atX) * step, atY + (y - atY) * step] : [0, 0];
}

function pan(byX, byY) {
  if (zoom > 1) [x, y] = [x + byX, y + byY];
}

function nextUndecided(from) {
  const isOpen = (row) => !row.dataset.decision;
  const later = changed.findIndex((row, index) => index >= from && isOpen(row));
  return later < 0 ? changed.findIndex(isOpen) : later;
}

const actions = {
  a: () => decide("accept"), r: () => decide("reject"), u: () => decide(""),
  arrowleft: () => go(current - 1), arrowright: () => go(current + 1),
  arrowup: () => go(current - 1), arrowdown: () => go(current + 1),
  home: () => go(0), end: () => go(changed.length - 1), n: () => go(nextUndecided(current + 1)),
  "shift arrowleft": () => pan(PAN, 0), "shift arrowright": () => pan(-PAN, 0),
  "shift arrowup": () => pan(0, PAN), "shift arrowdown": () => pan(0, -PAN),
  "+": () => magnify(1.5), "=": () => magnify(1.5), "-": () => magnify(1 / 1.5), 0: () => magnify(0),
  " ": () => { view = view === "before" ? "after" : "before"; },
  s: save, l: () => find("#file").click(),
};
const ONCE = ["a", "r", "s"]; // A second click, or a held key, would decide an item that was not seen.
for (const button of document.querySelectorAll("button[data-key]")) {
  const { key } = button.dataset;
  actions[key] ??= () => { view = button.dataset.view; };
  button.onclick = ({ detail }) => {
    if (detail < 2 || !ONCE.includes(key)) actions[key]();
    button.blur(); // Or Enter would press it again.
    draw();
  };
}
find("aside").onclick = ({ target }) => {
  if (target.closest("nav button")) go(rows.indexOf(target.closest("nav button")));
};
onkeydown = (event) => {
  const key = event.key.toLowerCase(), action = (event.shiftKey && actions[`shift ${key}`]) || actions[key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || !ONCE.includes(key)) action();
  draw();
};
figure.onwheel = (event) => {
  const box = figure.getBoundingClientRect();
  event.preventDefault();
  magnify(event.deltaY < 0 ? 1.25 : 0.8, event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
  draw();
};
figure.onpointermove = (event) => {
  if (event.buttons) { pan(event.movementX, event.movementY); draw(); }
};
onresize = draw;
onstorage = onfocus = () => refresh();

const folder = decodeURIComponent(location.pathname.split("/").at(-2) ?? "");
find("#folder").textContent = folder && `${folder}: `;
keep(LISTING, JSON.stringify(ownItems));
refresh();
go(nextUndecided(0));
