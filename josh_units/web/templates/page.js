// Extras only: the page is whole without them.
"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const rows = () => all("tr[data-source]");

// The health pass runs every five minutes, so this is three passes missed.
const STALE_MINUTES = 15;
const REFRESH_SECONDS = 60;
const KEYWORDS = byId("filter").dataset.keywords.split(" ");

let hasRefreshFailed = false;
let receivedAt = Date.now();
let title = document.title;

function warnIfStale() {
  // The reader's clock may be behind, but no copy was made after it arrived.
  const minutes = (Date.now() - Math.min(Date.parse(byId("made").dateTime), receivedAt)) / 60000;
  const [size, unit] =
    minutes >= 2880 ? [1440, "day"] : minutes >= 120 ? [60, "hour"] : [1, "minute"];
  const count = Math.floor(minutes / size);
  const age = count < 1 ? "less than a minute" : `${count} ${unit}${count === 1 ? "" : "s"}`;
  write(byId("age"), age);
  byId("unreachable").hidden = !hasRefreshFailed;
  byId("stale").hidden = minutes < STALE_MINUTES && !hasRefreshFailed;
  document.title = byId("stale").hidden ? title : `Out of date: ${title}`;
}

// The filter lives in the address, as in #state=failed&q=feed.
function chosen() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { state: given.get("state") ?? "", q: given.get("q") ?? "" };
}

function addressOf(choice) {
  const given = new URLSearchParams(Object.entries(choice).filter(([, value]) => value));
  return `#${given.toString() || "all"}`; // a bare # would scroll to the top
}

// A state or a mode is matched as a whole word, or "ok" would find "slowpoke".
function matches({ source, state, tags, related = "" }, word) {
  const wordsOf = (...texts) => texts.flatMap((text) => [text, ...text.split(/[-_.]/)]);
  const labels = [state, ...tags.split(" ")];
  const [own, others] = [source.toLowerCase(), related.toLowerCase()];
  if (KEYWORDS.includes(word)) {
    return wordsOf(...labels, own).includes(word) || others.split(" ").includes(word);
  }
  const isInAName = own.includes(word) || others.includes(word);
  return isInAName || wordsOf(...labels).some((one) => one.startsWith(word));
}

function isInState({ state, tags }, wanted) {
  return wanted === "attention" ? tags.split(" ").includes(wanted) : !wanted || state === wanted;
}

// A screen reader speaks a status or an alert whenever it is written to.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function filter() {
  const { state, q } = chosen();
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  let inOtherStates = 0;
  for (const row of rows()) {
    const isMatch = words.every((word) => matches(row.dataset, word));
    row.hidden = !(isMatch && isInState(row.dataset, state));
    if (isMatch && row.hidden) inOtherStates += 1;
  }
  for (const link of all("nav a")) {
    const isOn = link.dataset.state === state;
    link.setAttribute("aria-current", isOn);
    link.href = addressOf({ state: isOn ? "" : link.dataset.state });
  }
  const isFiltered = Boolean(state || words.length);
  const [shown, total] = [rows().filter((row) => !row.hidden), rows()].map((some) =>
    some.length.toLocaleString("en"),
  );
  // The state is named here, since its count leaves the page when no source is in it.
  const only = state === "attention" ? "needing attention" : state.replaceAll("-", " ");
  const suffix = KEYWORDS.includes(state) ? `, only ${only}` : "";
  write(byId("shown"), isFiltered ? `${shown} of ${total}${suffix}` : "Worst first");
  const more = `${inOtherStates.toLocaleString("en")} match${inOtherStates === 1 ? " is" : "es are"}`;
  write(byId("elsewhere").firstChild, `${more} hidden by the chosen state.`);
  byId("elsewhere").hidden = !(words.length && inOtherStates);
  byId("any-state").href = addressOf({ q });
  byId("everything").hidden = !isFiltered;
  if (byId("filter").value !== q) byId("filter").value = q;
}

// Put in the parts of a newer copy, and leave the reader where they were.
function adopt(copy) {
  const top = scrollY;
  const heightOf = (row) => [row.dataset.source, row.getBoundingClientRect().height];
  const heights = new Map(rows().map(heightOf));
  const opened = all("details[open] > summary").map((summary) => summary.id);
  // What has the focus may be gone from the new copy. Its row or its section then takes it.
  const around = ["*", "tr", "section"].map((part) => document.activeElement.closest(part)?.id);
  const focused = document.activeElement.closest("main") ? [...around, "sources"] : [];
  receivedAt = Date.now();
  title = copy.title;
  for (const part of ["header", "nav", "#timeline", "table", "footer"]) {
    document.querySelector(part).replaceWith(copy.querySelector(part));
  }
  // Rows out of sight are not laid out, and a guess at their height would move the page.
  for (const row of rows()) {
    const height = heights.get(row.dataset.source);
    if (height) row.style.setProperty("--height", `${height}px`);
  }
  for (const id of opened) byId(id)?.parentElement.setAttribute("open", "");
  filter();
  const heir = focused.map(byId).find((element) => element && !element.closest("[hidden]"));
  if (heir?.matches("tr")) heir.tabIndex = -1;
  // A link may have moved in among those that "and 4 more" hides.
  if (heir?.matches(".more > a")) heir.parentElement.open = true;
  heir?.focus({ preventScroll: true });
  scrollTo(scrollX, top);
}

async function refresh() {
  if (document.hidden) return;
  try {
    const signal = AbortSignal.timeout(REFRESH_SECONDS * 500);
    const answer = await fetch(location.href, { cache: "no-cache", signal });
    const copy = new DOMParser().parseFromString(await answer.text(), "text/html");
    const made = copy.getElementById("made");
    const policy = (page) => page.querySelector("meta[http-equiv]").content;
    hasRefreshFailed = !answer.ok || !made;
    if (!hasRefreshFailed && made.dateTime !== byId("made").dateTime) {
      // The policy holds the hashes of the style and the script, which an upgrade changes.
      if (policy(copy) === policy(document)) adopt(copy);
      else location.reload();
    }
  } catch {
    hasRefreshFailed = true;
  }
  warnIfStale();
}

warnIfStale();
setInterval(warnIfStale, 30000);
filter();
addEventListener("hashchange", () => {
  filter();
  // The filter may have been hiding the row that a link leads to.
  document.querySelector(":target")?.scrollIntoView();
});
byId("filter").hidden = false;
byId("filter").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", addressOf({ ...chosen(), q: target.value }));
  filter();
});
if (location.protocol.startsWith("http")) {
  setInterval(refresh, REFRESH_SECONDS * 1000);
  document.addEventListener("visibilitychange", refresh);
}
