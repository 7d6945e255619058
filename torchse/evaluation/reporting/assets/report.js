"use strict";
const PAGE_ROWS = 50;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // strings stay text
  return made;
}

for (const select of all("select[data-shows]")) {
  const parts = all(`[data-part="${select.dataset.shows}"]`);
  select.onchange = () => parts.forEach((part, k) => (part.hidden = k !== select.selectedIndex));
}
// After Back, a browser may restore the menus, but not what they showed.
addEventListener("pageshow", () => all("select").forEach((select) => select.onchange?.()));

// The versions of an example share one position.
for (const example of all(".example")) {
  const seconds = Number(example.dataset.seconds);
  let current = example.querySelector("audio");
  const play = (audio, time) => {
    all("audio").forEach((other) => other !== audio && other.pause());
    current = audio;
    audio.currentTime = time;
    audio.play().catch(() => {}); // a quick second click cancels the first
  };
  const follow = () => {
    example.style.setProperty("--position", `${Math.min(100, (100 * current.currentTime) / seconds)}%`);
    if (!current.paused) requestAnimationFrame(follow);
  };
  for (const figure of all("figure", example)) {
    const [picture, button, audio] = all(".picture, button, audio", figure);
    button.onclick = () => (audio.paused ? play(audio, current.ended ? 0 : current.currentTime) : audio.pause());
    picture.onclick = (event) => play(audio, (seconds * event.offsetX) / picture.clientWidth);
    audio.onplay = audio.onpause = () => {
      button.setAttribute("aria-pressed", !audio.paused);
      follow();
    };
  }
}

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length).map((_, k) => text.charCodeAt(k));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Only one page of the files is ever in the document.
async function showFiles(table) {
  const { files, scores, units } = await unpack(table.dataset.packed);
  const input = scores["noisy input"];
  const views = new Map();
  for (const [system, columns] of Object.entries(scores).filter(([, columns]) => columns !== input)) {
    views.set(system, () => columns);
    const gains = ([name, values]) => [name, values.map((v, k) => (v === null || input[name][k] === null ? null : v - input[name][k]))];
    if (input) views.set(`${system}, less the input`, () => Object.fromEntries(Object.entries(columns).map(gains)));
  }
  if (input) views.set("noisy input", () => input);
  one("view").append(...[...views.keys()].map((name) => element("option", name)));
  let [columns, rows, first, sortedBy, direction] = [{}, [], 0, null, 1];

  const players = new Map(all(".example").reverse().map((example) => [example.dataset.file, example.id]));
  const named = (file) => (players.has(file) ? Object.assign(element("a", file), { href: `#${players.get(file)}` }) : file);

  function draw() {
    const heading = (name, position) => {
      const cell = element("th", element("button", units[name] ? `${name} (${units[name]})` : (name ?? "file")));
      if (name === sortedBy) cell.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      cell.onclick = () => {
        [direction, sortedBy] = [name === sortedBy ? -direction : 1, name];
        arrange();
        all("button", table.tHead)[position].focus(); // the old heading is gone
      };
      return cell;
    };
    const number = (value) => element("td", value === null ? "-" : (value / 1000).toFixed(3));
    const line = (k) => element("tr", element("th", named(files[k])), ...Object.values(columns).map((values) => number(values[k])));
    table.tHead.replaceChildren(element("tr", ...[null, ...Object.keys(columns)].map(heading)));
    table.tBodies[0].replaceChildren(...rows.slice(first, first + PAGE_ROWS).map(line));
    const last = Math.min(rows.length, first + PAGE_ROWS);
    one("range").textContent = `${Math.min(first + 1, last)} to ${last} of ${rows.length}`;
    one("previous").disabled = first === 0;
    one("next").disabled = last === rows.length;
  }

  function arrange() {
    columns = [...views.values()][one("view").selectedIndex]();
    const [wanted, values] = [one("filter").value.toLowerCase(), columns[sortedBy]];
    rows = [...files.keys()].filter((k) => files[k].toLowerCase().includes(wanted));
    const missingLast = (a, b) => (values[a] === null) - (values[b] === null);
    rows.sort((a, b) => (values ? missingLast(a, b) || direction * (values[a] - values[b]) : direction * (a - b)));
    first = 0;
    draw();
  }

  one("view").onchange = one("filter").oninput = arrange;
  for (const [id, step] of [["previous", -PAGE_ROWS], ["next", PAGE_ROWS]]) {
    one(id).onclick = () => {
      first += step;
      draw();
    };
  }
  arrange();
}

if (one("files")) showFiles(one("files"));
