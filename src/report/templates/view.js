// What the page shows, kept in its address, so that a link, a reload and Back all restore it.

const VIEW_KEYS = ["range", "highlight", "magnify", "line", "tab", "filter", "sort", "molecule"];
/** Typing and wheeling make one step of the history once they pause for this long. */
const PAUSE_MS = 400;

/** A string for each key, which is empty by default. */
let state = null;
let recording = null;
const watchers = [];

/** Calls `draw` at the start, and whenever one of the keys changes. */
const watch = (keys, draw) => watchers.push({ keys, draw });

function show(next) {
  const before = state;
  state = next;
  for (const { keys, draw } of watchers) if (keys.some((key) => before?.[key] !== next[key])) draw();
}

function record() {
  clearTimeout(recording);
  recording = null;
  const pairs = VIEW_KEYS.filter((key) => state[key]).map((key) => `${key}=${encodeURIComponent(state[key])}`);
  const hash = pairs.join("&").replaceAll("%2C", ",");
  if (hash !== location.hash.slice(1)) history.pushState(null, "", `#${hash}`);
}

function go(changes, { isPassing = false } = {}) {
  if (recording && !isPassing) record();
  show({ ...state, ...changes });
  clearTimeout(recording);
  if (isPassing) recording = setTimeout(record, PAUSE_MS);
  else record();
}

function followAddress() {
  clearTimeout(recording);
  recording = null;
  const stated = new URLSearchParams(location.hash.slice(1));
  show(Object.fromEntries(VIEW_KEYS.map((key) => [key, stated.get(key) ?? ""])));
}

/** The index of the entry that the address names, or −1. */
const entryNamed = (name) => run.molecules.findIndex((molecule) => molecule?.entry === name);
const openMolecule = (entry) => go({ molecule: run.molecules[entry].entry });
addEventListener("popstate", followAddress);
