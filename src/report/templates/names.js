// Finds the entries that a typed name means, as the command line does.

const plain = (text) => text.normalize("NFKD").toLowerCase().replaceAll("−", "-");
/** A hyphen at the end is a charge, and stays. */
const squeezed = (text) => plain(text).replace(/[\s_]|-(?!$)/g, "").replaceAll("sulph", "sulf");
const raised = (digits) => [...digits].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]).join("");

/** The rare isotopes of this run, such as 13C. Only they can be told from a count, as in CH313CN. */
const isotopes = new Set(run.molecules.flatMap((each) => each?.name.match(/[⁰¹²³⁴-⁹]+[A-Z][a-z]?/g) ?? []).map((isotope) => isotope.normalize("NFKD")));
const ISOTOPE = new RegExp([...isotopes].map((isotope) => `${isotope}(?![a-z])`).join("|") || "$^", "g");

/** A formula's atoms in the order written, then its charge. Null if it is no formula. */
function atomsOf(formula) {
  let text = formula.normalize("NFKD").replaceAll("−", "-").replace(/^(?:[a-z][A-Za-z]*-)+/, "");
  text = text.replace(ISOTOPE, (isotope) => isotope.replace(/\d+/, raised));
  text = text.replace(/([A-Z][a-z]?)-(\d+)(?:-(?!$))?/g, (_, symbol, mass) => raised(mass) + symbol);
  text = text.replace(/\(([^()]*)\)(\d?)/g, (_, group, count) => group.repeat(count || 1));
  const parts = [...text.matchAll(/([⁰¹²³⁴-⁹]*[A-Z][a-z]?|[+-]$)(\d{0,2})/g)];
  if (!text || parts.map(([all]) => all).join("") !== text) return null;
  return parts.flatMap(([, atom, count]) => Array(+(count || 1)).fill(atom));
}

const known = run.molecules.flatMap((molecule, entry) => {
  if (!molecule) return [];
  const [formula, level = ""] = molecule.entry.split(";");
  const aliases = run.aliases.filter(([, formulas]) => formulas.includes(formula)).map(([alias]) => alias);
  const names = [formula, molecule.name.split(/, | \(/)[0], ...aliases];
  return { entry, level: squeezed(level), names: names.map(squeezed), atoms: [formula, ...aliases].map(atomsOf).filter(Boolean) };
});

/** The entries of one name, and whether they only have the same atoms. */
function entriesOfName(typed) {
  const [, name, level] = typed.match(/^(.*?)(?:[;,\s]+(v\w*\s*=[^;]*).*|;)?$/is);
  const atoms = [name, name.toUpperCase()].map(atomsOf).filter(Boolean);
  const hasAtoms = (arrange) => (each) => each.atoms.some((own) => atoms.some((other) => `${arrange(own)}` === `${arrange(other)}`));
  const tests = [(each) => each.names.includes(squeezed(name)), hasAtoms((list) => list), hasAtoms((list) => list.toSorted())];
  const tier = tests.findIndex((test) => known.some(test));
  const found = tier < 0 ? [] : known.filter(tests[tier]).filter((each) => !level || each.level === squeezed(level));
  return { entries: found.map((each) => each.entry), isLoose: tier === 2 };
}

/** A test for a row. Names, with commas between them, mean their entries. Anything else is sought in the cells. */
function rowFilter(typed) {
  const names = typed.split(/,(?!\s*(?:\d+\s*(?:[,;]|$)|v\w*\s*=))/i).map((name) => name.trim()).filter(Boolean);
  const found = names.map(entriesOfName);
  const entries = new Set(found.flatMap((each) => each.entries));
  if (entries.size) return { matches: (row) => entries.has(row.entry), isLoose: found.some((each) => each.isLoose) };
  const [text, part] = [plain(typed), squeezed(typed)];
  const begun = new Set(known.filter((each) => each.names.some((name) => name.includes(part))).map((each) => each.entry));
  return { matches: (row) => begun.has(row.entry) || row.cells.some((cell) => typeof cell === "string" && plain(cell).includes(text)) };
}
