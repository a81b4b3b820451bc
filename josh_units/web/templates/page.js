// Extras only: the page is whole without them.
"use strict";
const byId = (id) => document.getElementById(id);

// The health pass runs every five minutes, so this is three passes missed.
const STALE_MINUTES = 15;

function warnIfStale() {
  const minutes = (Date.now() - Date.parse(byId("made").dateTime)) / 60000;
  const [size, unit] =
    minutes >= 2880 ? [1440, "days"] : minutes >= 120 ? [60, "hours"] : [1, "minutes"];
  byId("age").textContent = `${Math.floor(minutes / size)} ${unit}`;
  byId("stale").hidden = minutes < STALE_MINUTES;
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = [...document.querySelectorAll("tr[data-source]")];
  for (const row of rows) {
    const text = `${row.dataset.source} ${row.dataset.state}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  byId("shown").textContent = words.length ? `${shown} of ${rows.length}` : "Worst first";
}

warnIfStale();
setInterval(warnIfStale, 30000);
byId("filter").hidden = false;
byId("filter").addEventListener("input", filter);
