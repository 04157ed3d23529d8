//! Reads a formula as the catalogues and people write it, into a tree of bonded atoms.
//!
//! The bonds follow from the order of writing and a few rules of valence. They need not be the true ones, as long as
//! the spellings of one molecule give one tree and isomers give different trees.

/// More than any molecule with a rotational spectrum in a catalogue has.
const MAX_ATOMS: usize = 120;

const ELEMENTS: &str =
    "He Li Be Ne Na Mg Al Si Cl Ar Ca Sc Ti Cr Mn Fe Co Ni Cu Zn Ge As Se Br Kr Sr Zr Ba H B C N O F P S K V Y I";

/// Each element's mass numbers, the commonest in space first.
const ISOTOPES: &[(&str, &[u32])] = &[
    ("H", &[1, 2, 3]),
    ("He", &[4, 3]),
    ("Li", &[7, 6]),
    ("B", &[11, 10]),
    ("C", &[12, 13, 14]),
    ("N", &[14, 15]),
    ("O", &[16, 17, 18]),
    ("F", &[19]),
    ("Ne", &[20, 22]),
    ("Na", &[23]),
    ("Mg", &[24, 25, 26]),
    ("Al", &[27, 26]),
    ("Si", &[28, 29, 30]),
    ("P", &[31]),
    ("S", &[32, 33, 34, 36]),
    ("Cl", &[35, 36, 37]),
    ("Ar", &[36, 38, 40]),
    ("K", &[39, 40, 41]),
    ("Ti", &[48, 44, 46, 47, 49, 50]),
    ("Fe", &[56, 54, 57]),
    ("Cu", &[63, 65]),
    ("Zn", &[64, 66, 68]),
    ("Br", &[79, 81]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Atom {
    pub element: &'static str,
    /// None for the commonest isotope.
    pub mass: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Formula {
    /// Such as `c`, `aGg` or `oop`, in the order written.
    pub prefixes: Vec<String>,
    pub atoms: Vec<Atom>,
    /// For each atom, those that it is bonded to.
    pub bonds: Vec<Vec<usize>>,
    pub charge: &'static str,
    /// Where the name only numbers the rare atoms, as in `c-C5H6-13C2`, that mark. They stand in for the first of their kind.
    pub site: String,
}

#[derive(Clone)]
enum Part {
    Atoms(Atom, usize),
    Group(Vec<(Atom, usize)>, usize),
}

impl Formula {
    /// None for a name that is no formula, such as `Furan`.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, site) = super::spelling::plain(text);
        let mut formula = Self { site, ..Self::default() };
        let mut body = text.as_str();
        while let Some((head, rest)) = body.split_once('-') {
            let head = head.trim_start_matches('(').trim_end_matches(')');
            let word = !head.is_empty() && head.chars().all(|c| c.is_ascii_alphabetic() || c == '\'');
            let follows = rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '(');
            if !(word && (follows || head.starts_with(char::is_lowercase))) {
                break;
            }
            formula.prefixes.push(head.to_string());
            body = rest;
        }
        if let Some(rest) = body.strip_suffix('+') {
            (formula.charge, body) = ("+", rest);
        } else if let Some(rest) = body.strip_suffix('-') {
            (formula.charge, body) = ("-", rest);
        }
        formula.build(&parts(body)?, None)?;
        formula.straighten_triatomic();
        for (mark, element, mass) in [("13C", "C", 13), ("D", "H", 2)] {
            if formula.site.contains(mark) {
                formula.atoms.iter_mut().find(|atom| **atom == Atom { element, mass: None })?.mass = Some(mass);
            }
        }
        Some(formula)
    }

    pub fn hydrogens(&self, atom: usize) -> impl Iterator<Item = Atom> {
        self.bonds[atom].iter().map(|&other| self.atoms[other]).filter(|other| other.element == "H")
    }

    fn add(&mut self, atom: Atom, to: Option<usize>) -> Option<usize> {
        let new = self.atoms.len();
        self.atoms.push(atom);
        self.bonds.push(Vec::new());
        if let Some(to) = to {
            self.join(new, to);
        }
        (new < MAX_ATOMS).then_some(new)
    }

    fn join(&mut self, a: usize, b: usize) {
        self.bonds[a].push(b);
        self.bonds[b].push(a);
    }

    /// Adds a chain that hangs from `root`, and returns its first atom.
    fn build(&mut self, parts: &[Part], root: Option<usize>) -> Option<usize> {
        let (mut first, mut stem, mut last) = (None, root, None);
        // Hydrogens and groups written before the first atom of the chain, to which they belong.
        let mut leading = Vec::new();
        for part in &spell_out_alkyls(parts) {
            let (Part::Atoms(_, count) | Part::Group(_, count)) = part;
            for _ in 0..*count {
                match part {
                    Part::Atoms(atom, _) if atom.element == "H" => {
                        let new = self.add(*atom, last)?;
                        leading.extend(last.is_none().then_some(new));
                    }
                    Part::Atoms(atom, _) => {
                        if last.is_some_and(|last| !self.ends_branch(last, stem)) {
                            stem = last;
                        }
                        let new = self.add(*atom, stem)?;
                        leading.drain(..).for_each(|other| self.join(new, other));
                        last = Some(new);
                        first = first.or(last);
                    }
                    Part::Group(atoms, _) => {
                        // A methyl group has no room for a branch: in CH3(CH3)CHCN both belong to the next atom.
                        leading.extend(last.take_if(|&mut last| stem.is_none() && self.hydrogens(last).count() == 3));
                        let inner: Vec<Part> = atoms.iter().map(|&(atom, n)| Part::Atoms(atom, n)).collect();
                        let new = self.build(&inner, last)?;
                        leading.extend(last.is_none().then_some(new));
                    }
                }
            }
        }
        if first.is_none() {
            // Nothing but groups or hydrogens, as in (CH2OH)2 and H2D+.
            first = leading.first().copied();
            leading
                .iter()
                .skip(1)
                .copied()
                .chain(root)
                .for_each(|other| first.into_iter().for_each(|first| self.join(first, other)));
        }
        first
    }

    /// Whether the next atom bonds to `stem` and not to `last`: after the O of CH3COCH3 or the OH of CH2OHCHO.
    fn ends_branch(&self, last: usize, stem: Option<usize>) -> bool {
        let Some(stem) = stem else { return false };
        match (self.atoms[last].element, self.hydrogens(last).count()) {
            ("O", 0) => self.atoms[stem].element == "C" && self.bonds[stem].len() == 2,
            ("O" | "S", 1) | ("C", 3) | ("F" | "Cl" | "Br", 0) => true,
            _ => false,
        }
    }

    /// SO2, SOO and SiC2 have their odd atom in the middle.
    fn straighten_triatomic(&mut self) {
        if let [a, b, c] = self.atoms[..]
            && b.element == c.element
            && a.element != b.element
            && a.element != "H"
        {
            self.bonds = vec![vec![1, 2], vec![0], vec![0]];
        }
    }
}

/// C2H5 becomes CH3CH2, and C2H3 becomes CH2CH.
fn spell_out_alkyls(parts: &[Part]) -> Vec<Part> {
    let plain = |element| Atom { element, mass: None };
    let mut spelled = Vec::new();
    let mut rest = parts;
    while let [part, tail @ ..] = rest {
        rest = tail;
        if let (&Part::Atoms(c, n), [Part::Atoms(h, m), after @ ..]) = (part, tail)
            && (c, *h) == (plain("C"), plain("H"))
            && (*m == 2 * n + 1 || (n, *m) == (2, 3))
        {
            let each = (m - 1) / n;
            let mut hydrogens = vec![each; n];
            // The bare end of the group faces whatever came before it.
            hydrogens[if spelled.is_empty() || !after.is_empty() { 0 } else { n - 1 }] += 1;
            spelled.extend(hydrogens.into_iter().flat_map(|count| [Part::Atoms(c, 1), Part::Atoms(*h, count)]));
            rest = after;
        } else {
            spelled.push(part.clone());
        }
    }
    spelled
}

fn parts(mut text: &str) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        if let Some(rest) = text.strip_prefix('(') {
            let (inner, rest) = rest.split_once(')')?;
            let (count, rest) = count(rest)?;
            parts.push(Part::Group(atoms(inner)?, count));
            text = rest;
        } else {
            let (run, rest) = text.split_at(text.find('(').unwrap_or(text.len()));
            parts.extend(atoms(run)?.into_iter().map(|(atom, count)| Part::Atoms(atom, count)));
            text = rest;
        }
    }
    Some(parts)
}

/// Isotopes are read both as the catalogue writes them (`C-13-H3OH`) and as papers do (`13CH3OH`, `CH313CN`).
fn atoms(mut text: &str) -> Option<Vec<(Atom, usize)>> {
    let mut atoms = Vec::new();
    while !text.is_empty() {
        let (before, rest) = digits(text);
        let (mut atom, mut rest) = element(rest.strip_prefix('-').unwrap_or(rest))?;
        if !before.is_empty() {
            atom.mass = Some(before.parse().ok().filter(|mass| masses(atom.element).contains(mass))?);
        }
        if let Some((after, tail)) = rest.strip_prefix('-').map(digits) {
            rest = &rest[1..];
            // In OC-34-S and CC-13C-H the number belongs to the next atom.
            let mass = after.parse().unwrap_or(0);
            let next = element(tail.trim_start_matches('-')).filter(|(next, _)| masses(next.element).contains(&mass));
            let dashed = next.is_some_and(|(_, beyond)| !tail.starts_with('-') && beyond.starts_with('-'));
            if mass > 0 && !dashed && (next.is_none() || masses(atom.element).contains(&mass)) {
                atom.mass = Some(mass);
                rest = tail;
            } else if mass > 0 {
                atoms.push((atom, 1));
                text = rest;
                continue;
            }
        }
        let (count, rest) = count(rest)?;
        atom.mass = atom.mass.filter(|mass| masses(atom.element).first() != Some(mass));
        atoms.push((atom, count));
        text = rest.strip_prefix('-').unwrap_or(rest);
    }
    Some(atoms)
}

/// A count, less the digits that are the mass of the next atom.
fn count(text: &str) -> Option<(usize, &str)> {
    let (mut number, rest) = digits(text);
    if let (Some((next, _)), Some(at)) = (element(rest), number.len().checked_sub(2)) {
        let mass: u32 = number[at..].parse().ok()?;
        let known = masses(next.element);
        // A common isotope is not written out, but for chlorine.
        if known.contains(&mass) && (mass != known[0] || mass > 20) {
            number = &number[..at];
        }
    }
    let count = if number.is_empty() { 1 } else { number.parse().ok().filter(|n| (1..=MAX_ATOMS).contains(n))? };
    Some((count, &text[number.len()..]))
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

fn element(text: &str) -> Option<(Atom, &str)> {
    let known = ELEMENTS.split(' ').map(|symbol| (symbol, Atom { element: symbol, mass: None }));
    let heavy = [("D", 2), ("T", 3)].map(|(symbol, mass)| (symbol, Atom { element: "H", mass: Some(mass) }));
    known.chain(heavy).find_map(|(symbol, atom)| Some((atom, text.strip_prefix(symbol)?)))
}

fn masses(element: &str) -> &'static [u32] {
    ISOTOPES.iter().find(|(known, _)| *known == element).map_or(&[], |(_, masses)| masses)
}
