//! Finds an entry's files of collision rates, and which of their transitions each of its lines is.
//!
//! The catalogue places the lines, since a rate file's frequencies can be several MHz off.

use super::kinship::isotopologue;
use super::state::Suffix;
use super::{Entry, Line, fetch};
use crate::collisions::{Rates, Transition};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

/// A line and a transition are one if their frequencies differ by less than this, which spans hyperfine structure,
const REACH_MHZ: f64 = 40.0;
/// plus this share, since old files extrapolate to high J,
const REACH_SHARE: f64 = 1e-4;
/// and their lower energies by less than this.
const REACH_K: f64 = 0.5;
/// Either list may count its energies from the lowest level of one form, which is within this of the molecule's.
const MOST_OFFSET_K: f64 = 70.0;

/// The part of a molecule that a file is for. Collisions do not turn one form into the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Form {
    Whole,
    OrthoOrA,
    ParaOrE,
}

/// One of an entry's files, and how its transitions fall on the entry's lines.
#[derive(Debug, Serialize, Deserialize)]
pub struct LinkedRates {
    pub rates: Arc<Rates>,
    /// `Whole` also where the entry is itself only that form.
    pub form: Form,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    pub line: usize,
    pub transition: usize,
    /// Of the transition's opacity: under 1 for a hyperfine component that the file does not tell from the others.
    pub share: f64,
}

/// The rate files that a user has named, of which only the headings are read at first.
pub struct RateFiles(Vec<(PathBuf, Heading)>);

impl RateFiles {
    /// From files, and folders of `.dat` files. With no paths, those that `catalog fetch --rates` has kept.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let fetched = [fetch::rates_folder(&super::cache_folder())];
        ensure!(
            !paths.is_empty() || fetched[0].is_dir(),
            "no collision rates are given: name their files or their folder with `rates`, or run `spectuner-mpi catalog fetch --rates NAME`"
        );
        let mut files = Vec::new();
        for path in if paths.is_empty() { &fetched } else { paths } {
            let failure = |path: &Path| format!("cannot read the collision rates {}", path.display());
            for file in files_in(path).with_context(|| failure(path))? {
                let molecule = Rates::molecule_in(&file).with_context(|| failure(&file))?;
                let heading = Heading::new(&file.file_name().unwrap_or_default().to_string_lossy(), &molecule);
                files.push((file, heading));
            }
        }
        Ok(Self(files))
    }

    /// Gives an entry its rates, if there are any, and says so if they leave some of its lines out.
    pub fn attach(&self, entry: &mut Entry) -> Result<()> {
        entry.rates = self.of(entry)?;
        let linked = entry.linked_rates();
        let lines: BTreeSet<usize> = linked.iter().flat_map(|linked| &linked.links).map(|link| link.line).collect();
        let lacking = (0..entry.lines.len()).filter(|at| !lines.contains(at));
        if let Some(lowest_k) =
            lacking.map(|at| entry.lines[at].e_up_k()).reduce(f64::min).filter(|_| !lines.is_empty())
        {
            let files: Vec<_> = entry.rates.iter().map(|rates| rates.file_name()).collect();
            let (name, files, count, all) = (&entry.name, files.join(" and "), lines.len(), entry.lines.len());
            log::warn!(
                "Only {count} of the {all} lines of {name} near the band are in {files}. Out of LTE the rest are not drawn; \
                 the lowest of them has E_up = {lowest_k:.0} K"
            );
        }
        Ok(())
    }

    /// For each form of an entry, the file that suits its lines best. There are none for an excited state.
    pub fn of(&self, entry: &Entry) -> Result<Vec<Arc<Rates>>> {
        let key = isotopologue(entry.formula());
        let mut found = Vec::new();
        for (path, heading) in
            self.0.iter().filter(|(_, heading)| entry.is_ground_state() && heading.keys.contains(&key))
        {
            let rates = Rates::read(path)?;
            let links = link(&entry.lines, &rates);
            if rates.has_h2() && !links.is_empty() {
                let lines = links.iter().map(|link| link.line).collect::<BTreeSet<_>>().len();
                let transitions = links.iter().map(|link| link.transition).collect::<BTreeSet<_>>().len();
                // The two counts differ where only one of the lists has hyperfine structure.
                found.push((heading.form, (lines, Reverse(lines.abs_diff(transitions)), rates.levels.len()), rates));
            }
        }
        found.sort_by_key(|(form, merit, _)| (*form, Reverse(*merit)));
        found.dedup_by_key(|(form, ..)| *form);
        found.truncate(if found.first().is_some_and(|(form, ..)| *form == Form::Whole) { 1 } else { 2 });
        Ok(found.into_iter().map(|(.., rates)| Arc::new(rates)).collect())
    }
}

fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = path.read_dir()?.map(|item| Ok(item?.path())).collect::<Result<Vec<_>>>()?;
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("dat")) && !is_hidden(file));
    ensure!(!files.is_empty(), "it is a folder with no .dat file in it");
    files.sort();
    Ok(files)
}

impl Entry {
    pub fn linked_rates(&self) -> Vec<LinkedRates> {
        let is_one_form = Suffix::of(&self.name).is_spin_species();
        let linked = |rates: &Arc<Rates>| LinkedRates {
            rates: rates.clone(),
            form: if is_one_form { Form::Whole } else { Heading::new(&rates.file_name(), &rates.molecule).form },
            links: link(&self.lines, rates),
        };
        self.rates.iter().map(linked).collect()
    }

    /// Ortho over para, or A over E, in gas that formed warm: the ratio of their nuclear spins' weights.
    pub fn usual_form_ratio(&self) -> f64 {
        let formula = self.formula();
        if formula.contains("H3") {
            1.0
        } else if formula.contains("D2") {
            2.0
        } else {
            3.0
        }
    }
}

/// What a file's name and its first item say of its molecule.
struct Heading {
    /// The [`isotopologue`] of each formula that it may mean. The lines decide.
    keys: Vec<String>,
    form: Form,
}

impl Heading {
    fn new(file_name: &str, molecule: &str) -> Self {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                // A form before or after the formula: o-H2CO, pH2O, A-CH3OH, CH3OH-E.
                r"^(?:(?i:(ortho|para|[opae])[-_ ])|([op]))?([A-Za-z0-9+()-]*?)(?:-([AE]))?(?:-[op]?[hH]2)?(?:$|[^A-Za-z0-9+()-])",
                // A form among the further words.
                r"(?i)(?:^|[ _(-])(?:(ortho|para)|([ae])[- ](?:type|species|symmetry))",
                // That is not the partner's form.
                r"(?i)(ortho|para)[-_ ]?H2\b",
            ]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
        });
        let [around, among, partner] = &*PATTERNS;
        let split = |text: &str| -> (String, Option<String>) {
            let Some(found) = around.captures(text) else { return Default::default() };
            let rest = partner.replace_all(&text[found.get(3).map_or(0, |formula| formula.end())..], "");
            let later =
                among.captures(&rest).and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned()));
            (found[3].into(), found.get(1).or(found.get(2)).or(found.get(4)).map(|form| form.as_str().into()).or(later))
        };
        // The atom O is not an ortho form.
        let (formula, form) = if molecule.starts_with("O ") { ("O".into(), None) } else { split(molecule) };
        let (stem, named_form) = split(&file_name.to_lowercase());
        // In `ocs.dat` the first letter belongs to the formula, and in `oh2cs.dat` it does not.
        let named_form = named_form.filter(|_| stem.eq_ignore_ascii_case(&formula) || file_name.get(1..2) == Some("-"));
        let form = match form.or(named_form).and_then(|form| form.to_lowercase().chars().next()) {
            None => Form::Whole,
            Some('o' | 'a') => Form::OrthoOrA,
            Some(_) => Form::ParaOrE,
        };
        let formulas = [format!("c-{formula}"), formula, stem.to_uppercase()];
        Self { keys: formulas.iter().map(|formula| isotopologue(formula)).collect(), form }
    }
}

/// Joins each line to the nearest transition that it may be, and each transition that is then left to the nearest line.
fn link(lines: &[Line], rates: &Rates) -> Vec<Link> {
    // The line, the transition, the gap in frequency and the gap in energy, of all that are near in frequency.
    let mut near = Vec::new();
    for (index, &Transition { rest_mhz, lower, .. }) in rates.transitions.iter().enumerate() {
        let reach_mhz = REACH_MHZ + REACH_SHARE * rest_mhz;
        let first = lines.partition_point(|line| line.rest_mhz < rest_mhz - reach_mhz);
        for (at, line) in (first..).zip(&lines[first..]).take_while(|(_, line)| line.rest_mhz < rest_mhz + reach_mhz) {
            near.push((at, index, (line.rest_mhz - rest_mhz).abs(), line.e_low_k - rates.levels[lower].energy_k));
        }
    }
    let offset_k = energy_offset_k(near.iter().map(|&(_, _, gap_mhz, gap_k)| (gap_mhz, gap_k)));
    near.retain(|&(at, .., gap_k)| (gap_k - offset_k).abs() < REACH_K + REACH_SHARE * lines[at].e_low_k);
    near.sort_by(|a, b| a.2.total_cmp(&b.2));
    let mut pairs = BTreeSet::new();
    let (mut linked_lines, mut linked_transitions) = (BTreeSet::new(), BTreeSet::new());
    for &(line, transition, ..) in near.iter().filter(|near| linked_lines.insert(near.0)) {
        linked_transitions.insert(transition);
        pairs.insert((line, transition));
    }
    pairs.extend(near.iter().filter(|near| linked_transitions.insert(near.1)).map(|near| (near.0, near.1)));
    let strength = |line: usize| lines[line].einstein_a * lines[line].g_up;
    let mut sums = BTreeMap::new();
    pairs.iter().for_each(|&(line, transition)| *sums.entry(transition).or_insert(0.0) += strength(line));
    pairs
        .into_iter()
        .map(|(line, transition)| Link { line, transition, share: strength(line) / sums[&transition] })
        .collect()
}

/// By how much the catalogue's energies exceed the file's: the gap that most lines of one frequency share, else 0.
fn energy_offset_k(gaps: impl Iterator<Item = (f64, f64)>) -> f64 {
    let close = gaps.filter(|&(gap_mhz, gap_k)| gap_mhz < 2.0 && gap_k.abs() < MOST_OFFSET_K);
    let mut gaps_k: Vec<f64> = close.map(|(_, gap_k)| gap_k).collect();
    gaps_k.sort_by(f64::total_cmp);
    let support = |offset_k: f64| {
        let below = |end_k: f64| gaps_k.partition_point(|&gap_k| gap_k < end_k);
        below(offset_k + REACH_K) - below(offset_k - REACH_K)
    };
    gaps_k.iter().fold(0.0, |best_k, &gap_k| if support(gap_k) > support(best_k) { gap_k } else { best_k })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collisions::tests::rotor_text;
    use crate::physics::K_PER_MHZ;

    #[test]
    fn headings_tell_the_molecule_and_its_form() {
        use Form::*;
        for (file, molecule, formula, form) in [
            ("13co.dat", "13C16O", "C-13-O", Whole),
            ("cs@lique.dat", "CS  spectroscopy from CDMS v2 (Oct 2008)", "CS", Whole),
            ("hc3n-h2.dat", "HC3N", "HCCCN", Whole),
            ("hco+@xpol.dat", "HCO+", "HCO+", Whole),
            ("ocs@xpol.dat", "OCS", "OCS", Whole),
            ("oh.dat", "OH", "OH", Whole),
            ("pn.dat", "PN", "PN", Whole),
            ("oatom.dat", "O (neutral atom)", "O", Whole),
            ("SO-pH2.dat", "SO with para-H2", "SO", Whole),
            ("n2h+.dat", "Diazenylium", "N2H+", Whole),
            ("oh2co-h2.dat", "o-H2CO", "H2CO", OrthoOrA),
            ("mine.dat", "pH2O", "H2O", ParaOrE),
            ("mine.dat", "para-H2O", "H2O", ParaOrE),
            ("oh2cs.dat", "H2CS", "H2CS", OrthoOrA),
            ("o-c3h2.dat", "o-C3H2  energies from JPL", "c-C3H2", OrthoOrA),
            ("p-nh3.dat", "p-NH3 rotation-inversion spectrum", "NH3", ParaOrE),
            ("e-ch3oh.dat", "E-CH3OH", "CH3OH", ParaOrE),
            ("mine.dat", "CH3OH A-type", "CH3OH", OrthoOrA),
            ("mine.dat", "CH3CN-E", "CH3CN", ParaOrE),
            ("ch2_h2_ortho.dat", "CH2", "CH2", OrthoOrA),
        ] {
            let heading = Heading::new(file, molecule);
            assert!(heading.keys.contains(&isotopologue(formula)) && heading.form == form, "{file} {molecule}");
        }
    }

    #[test]
    fn lines_find_their_transitions_whatever_their_splitting_and_their_zero_of_energy() {
        let rates = Rates::parse("x.dat".as_ref(), rotor_text("HCN", 44_315.0, 2.98, 4)).unwrap();
        for zero_k in [0.0, 15.2] {
            let line = |rest_mhz: f64, e_low_mhz: f64, g_up: f64| {
                let e_low_k = zero_k + K_PER_MHZ * e_low_mhz;
                Line { rest_mhz, uncertainty_mhz: 0.0, einstein_a: 1e-5, e_low_k, g_up, label: String::new() }
            };
            let lines = [
                line(88_628.8, 0.0, 3.0),
                line(88_630.2, 0.0, 5.0),
                line(88_632.3, 0.0, 1.0),
                line(177_259.0, 88_630.0, 15.0),
                // Another line that only happens to lie there, and one from above the file's levels.
                line(177_260.0, 2e7, 15.0),
                line(354_520.0, 531_780.0, 27.0),
            ];
            let links =
                link(&lines, &rates).into_iter().map(|link| (link.line, link.transition, (9.0 * link.share).round()));
            assert_eq!(links.collect::<Vec<_>>(), [(0, 0, 3.0), (1, 0, 5.0), (2, 0, 1.0), (3, 1, 9.0)]);
        }
    }
}
