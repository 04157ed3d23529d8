// The sortable tables. Rows are added as they are scrolled to, so that a long one opens at once.

const ROWS_AT_ONCE = 200;
let [sheet, shownRows] = [null, []];

function cellContent(cell) {
  if (typeof cell === "string") return typeset(cell);
  const flag = ({ letter, meaning, is_grave }) => [element("abbr", { title: meaning, className: is_grave ? "grave" : "" }, letter), " "];
  if (Array.isArray(cell)) return cell.flatMap(flag);
  const [up, down] = cell.errors ?? [];
  const errors = cell.errors ? [element("span", { className: "errors" }, `+${up}\n−${down}`)] : [];
  return [cell.digits, ...errors, ...typeset(cell.power)];
}

function rowElement(columns, row) {
  const cells = row.cells.map((cell, at) => {
    const opens = columns[at].kind === "name" && cell && run.molecules[row.entry];
    const content = opens ? [element("button", { tabIndex: row.freq_mhz === null ? -1 : 0 }, ...cellContent(cell))] : cellContent(cell);
    return element("td", { className: columns[at].kind }, ...content);
  });
  return element("tr", { className: row.continues ? "continues" : "" }, ...cells);
}

/** With `order`, a click on a head sorts by its column. */
function headElement(columns, order) {
  const heads = columns.map((column, at) => {
    const content = [element("span", {}, ...typeset(column.head)), element("small", {}, ...typeset(column.unit))];
    if (order === undefined) return element("th", { className: column.kind }, ...content);
    const ariaSort = Math.abs(order) !== at + 1 ? null : order > 0 ? "ascending" : "descending";
    const onclick = () => {
      go({ sort: String(order === at + 1 ? -order : at + 1) });
      byId("sheet").querySelectorAll("th button")[at].focus();
    };
    return element("th", { className: column.kind, ariaSort, onclick }, element("button", {}, ...content));
  });
  return element("thead", {}, element("tr", {}, ...heads));
}

/** What the flags in some rows mean. */
function flagLegend(rows) {
  const flags = new Map(rows.flatMap((row) => row.cells.filter(Array.isArray).flat()).map((flag) => [flag.letter, flag]));
  return [...flags.keys()].sort().map((letter) => element("li", {}, ...cellContent([flags.get(letter)]), flags.get(letter).meaning));
}

/** A molecule's rows stay together, and go by the first. Empty cells come last, whichever way the rest runs. */
function sorted(groups, order) {
  const at = Math.abs(order) - 1;
  const keyOf = (cell) => {
    if (typeof cell !== "string") return cell.exact ?? cell.map((flag) => flag.letter).join();
    return sheet.columns[at].kind === "number" ? parseFloat(plain(cell).replace(/^[<>]/, "")) : plain(cell);
  };
  const keyed = groups.filter(([row]) => row.cells[at] !== "").map((group) => [keyOf(group[0].cells[at]), group]);
  keyed.sort(([a], [b]) => Math.sign(order) * ((a > b) - (a < b)));
  return [...keyed.map(([, group]) => group), ...groups.filter(([row]) => row.cells[at] === "")];
}

const sheetBody = () => byId("sheet").querySelector("tbody");
const isMarked = (row) => row.freq_mhz !== null && mhzText(row.freq_mhz) === state.line;

/** Makes sure that the table has so many rows. */
function addRows(count) {
  const body = sheetBody();
  for (const row of shownRows.slice(body.rows.length, count)) {
    const made = activates(rowElement(sheet.columns, row), ({ target }) => {
      if (row.freq_mhz === null || target.closest("button")) return openMolecule(row.entry);
      go({ range: rangeAround(row.freq_mhz), line: mhzText(row.freq_mhz) });
      byId("spectrum").scrollIntoView({ block: "nearest" });
    });
    for (const stop of [made, ...made.querySelectorAll("button")]) stop.tabIndex = -1;
    body.append(made);
  }
}

/** Tab stops at one row only, and at the name in it. The arrow keys move among the rows. */
function makeCurrent(index) {
  addRows(index + ROWS_AT_ONCE);
  for (const stop of sheetBody().querySelectorAll('[tabindex="0"]')) stop.tabIndex = -1;
  const made = sheetBody().rows[index];
  if (made) for (const stop of [made, ...(shownRows[index].freq_mhz === null ? [] : made.querySelectorAll("button"))]) stop.tabIndex = 0;
  return made;
}

const tabButton = (each, count, properties) =>
  element("button", { onclick: () => go({ tab: each.id, sort: "" }), ...properties }, `${each.title} (${count})`);

function showSheet() {
  const typed = state.filter.trim();
  const filter = typed ? rowFilter(typed) : { matches: () => true };
  const found = new Map(run.sheets.map((each) => [each, each.groups.filter((group) => group.some(filter.matches))]));
  sheet = run.sheets.find((each) => each.id === state.tab) ?? run.sheets.find((each) => each.rows.length) ?? run.sheets[0];
  const order = sheet.columns[Math.abs(state.sort) - 1] ? +state.sort : 0;
  shownRows = (order ? sorted(found.get(sheet), order) : found.get(sheet)).flat();
  if (byId("filter").value !== state.filter) byId("filter").value = state.filter;
  for (const [each, groups] of found) {
    Object.assign(byId(`tab-${each.id}`), { ariaPressed: each === sheet, textContent: `${each.title} (${groups.length})` });
  }
  const elsewhere = [...found].filter(([, groups]) => groups.length).map(([each, groups]) => tabButton(each, groups.length));
  let notice = filter.isLoose ? [`No species is spelled “${typed}” here. These have the same atoms.`] : [];
  if (!shownRows.length && !typed) notice = ["This table has no rows."];
  else if (!elsewhere.length) notice = [`Nothing in this run matches “${typed}”. The run did not search for a species of that name.`];
  else if (!shownRows.length) notice = [`Nothing in ${sheet.title} matches “${typed}”. It is in: `, ...elsewhere];
  byId("notice").replaceChildren(...notice);
  byId("caption").replaceChildren(...typeset(sheet.caption));
  byId("flags").replaceChildren(...flagLegend(shownRows));
  byId("sheet").replaceChildren(element("table", { hidden: !shownRows.length }, headElement(sheet.columns, order), element("tbody", {})));
  byId("sheet").scrollTop = 0;
  makeCurrent(0);
}

function markRow() {
  sheetBody().querySelector("[aria-current]")?.removeAttribute("aria-current");
  const index = shownRows.findIndex(isMarked);
  if (index < 0) return;
  const [made, box] = [makeCurrent(index), byId("sheet")];
  made.ariaCurrent = "true";
  // The page itself stays still, so that the spectrum does not move from under the mouse.
  const below = made.offsetTop - box.scrollTop;
  if (below < 50 || below > box.clientHeight - made.offsetHeight) box.scrollTop = made.offsetTop - 80;
}

/** Marks a line, and turns to the table that has its row. */
function markLine(mhz) {
  const isIt = (row) => row.freq_mhz === mhz;
  const tab = run.sheets.find((each) => each.rows.some(isIt)).id;
  go({ line: mhzText(mhz), ...(shownRows.some(isIt) ? {} : { tab, filter: "", sort: "" }) });
}

for (const each of run.sheets) {
  each.groups = [];
  for (const row of each.rows) row.continues ? each.groups.at(-1).push(row) : each.groups.push([row]);
  byId("tabs").append(tabButton(each, 0, { id: `tab-${each.id}` }));
}
watch(["tab", "filter", "sort"], showSheet);
watch(["tab", "filter", "sort", "line"], markRow);
byId("filter").oninput = ({ target }) => go({ filter: target.value }, { isPassing: true });
byId("sheet").onscroll = ({ target }) => {
  if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) addRows(sheetBody().rows.length + ROWS_AT_ONCE);
};
byId("sheet").onkeydown = (event) => {
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -15, PageDown: 15, Home: -Infinity, End: Infinity }[event.key];
  const from = event.target.closest("tbody tr");
  if (!step || !from) return;
  event.preventDefault();
  makeCurrent(Math.max(0, Math.min(from.sectionRowIndex + step, shownRows.length - 1))).focus();
};
addEventListener("beforeprint", () => addRows(Infinity));
