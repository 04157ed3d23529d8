//! Reads a LAMDA file. Its items are known by their order, as the comments between them differ from file to file.

use super::{Level, Partner, RateTable, Rates, Transition};
use crate::physics::{K_PER_MHZ, K_PER_WAVENUMBER};
use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::Read;
use std::path::Path;

const MOST_MB: u64 = 256;
/// The time to solve grows as the cube of this. Vibrationally excited water, among the largest, has 411.
const MOST_LEVELS: usize = 2000;
const MOST_LINES: usize = 200_000;
const MOST_TEMPERATURES: usize = 1000;
/// In all tables, with the pairs of levels that they leave out.
const MOST_COEFFICIENTS: usize = 100_000_000;

impl Rates {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&std::path::absolute(path)?, text_of(path, MOST_MB << 20)?);
        read().with_context(|| format!("cannot read {} as collision rates in LAMDA's format", path.display()))
    }

    /// What a file says that it is for, without reading the rest of it.
    pub fn molecule_in(path: &Path) -> Result<String> {
        Ok(Reader::new(&text_of(path, 4096)?).molecule()?.into())
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        ensure!(text.len() < (MOST_MB << 20) as usize, "it is over the limit of {MOST_MB} MB");
        let mut reader = Reader::new(&text);
        let molecule = reader.molecule()?.into();
        reader.item("the molecular weight")?;
        let mut levels = reader.levels()?;
        let mut places = vec![0; levels.len()];
        levels.iter().enumerate().for_each(|(place, level)| places[level.number - 1] = place);
        let transitions = reader.transitions(&levels, &places)?;
        let (mut tables, mut room) = (Vec::new(), MOST_COEFFICIENTS);
        for _ in 0..reader.count("the number of collision partners", 2 * Partner::ALL.len())? {
            let table = reader.table(&levels, &places, room)?;
            room -= table.coefficients.len();
            tables.push(table);
        }
        find_grounds(&mut levels, &transitions, &tables);
        Ok(Self { path: path.into(), molecule, levels, transitions, tables, text })
    }
}

fn text_of(path: &Path, most_bytes: u64) -> Result<String> {
    ensure!(path.metadata()?.is_file(), "it is not a file");
    let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(most_bytes).read_to_end(&mut bytes)?;
    ensure!(!bytes.contains(&0), "it is not text");
    Ok(String::from_utf8_lossy(&bytes).into())
}

struct Reader<'a> {
    lines: std::str::Lines<'a>,
    /// Of the last line read, from 1.
    number: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self { lines: text.lines(), number: 0 }
    }

    fn next(&mut self, what: &str, is_wanted: impl Fn(&str) -> bool) -> Result<&'a str> {
        let found = self.lines.by_ref().inspect(|_| self.number += 1).map(str::trim).find(|line| is_wanted(line));
        found.with_context(|| format!("it ends before {what}"))
    }

    fn molecule(&mut self) -> Result<&'a str> {
        self.next("its first line", |line| !line.is_empty())?;
        self.next("the molecule's name", |line| !line.starts_with('!'))
    }

    /// The next line that is neither blank nor a comment.
    fn row(&mut self, what: &str) -> Result<&'a str> {
        self.next(what, |line| !line.is_empty() && !line.starts_with(['!', '#']))
    }

    /// The same after a heading, which may lack its `!`.
    fn item(&mut self, what: &str) -> Result<&'a str> {
        let is_data = |line: &str| line.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let line = self.row(what)?;
        let line = if is_data(line) { line } else { self.row(what)? };
        ensure!(is_data(line), "line {}: expected {what}, but found {:?}", self.number, excerpt(line));
        Ok(line)
    }

    fn count(&mut self, what: &str, most: usize) -> Result<usize> {
        let line = self.item(what)?;
        let mut words = words(line);
        let count = words.next().and_then(|word| word.parse().ok()).filter(|_| words.next().and_then(real).is_none());
        let count =
            count.with_context(|| format!("line {}: expected {what}, but found {:?}", self.number, excerpt(line)))?;
        ensure!((1..=most).contains(&count), "line {}: {what} is {count}, but must be from 1 to {most}", self.number);
        Ok(count)
    }

    /// So many numbers, which may run over several lines, and the words that follow them.
    fn numbers(&mut self, what: &str, count: usize) -> Result<(Vec<f64>, impl Iterator<Item = &'a str> + use<'a>)> {
        let (mut numbers, mut line) = (Vec::with_capacity(count), self.item(what)?);
        loop {
            let mut words = words(line);
            for word in words.by_ref().take(count - numbers.len()) {
                let fault = || format!("line {}: {:?} in {what} is no number", self.number, excerpt(word));
                numbers.push(real(word).with_context(fault)?);
            }
            if numbers.len() == count {
                return Ok((numbers, words));
            }
            line = self.next(what, |line| !line.is_empty())?;
            ensure!(!line.starts_with('!'), "line {}: {what} has fewer than {count} numbers", self.number - 1);
        }
    }

    /// The places, among the sorted levels, of the two that a row names.
    fn pair(&self, row: &[f64], places: &[usize]) -> Result<[usize; 2]> {
        let place = |number: f64| match places.get((number as usize).wrapping_sub(1)) {
            Some(&place) if number.fract() == 0.0 => Ok(place),
            _ => bail!("line {}: there is no level {number}; is a row short, or a count wrong?", self.number),
        };
        Ok([place(row[1])?, place(row[2])?])
    }

    fn levels(&mut self) -> Result<Vec<Level>> {
        let mut levels = Vec::new();
        for number in 1..=self.count("the number of levels", MOST_LEVELS)? {
            let (row, label) = self.numbers("a level", 3)?;
            ensure!(row[2] > 0.0, "line {}: a level's statistical weight must be above 0", self.number);
            let label = label.collect::<Vec<_>>().join(" ").trim_matches(['"', '\'', ' ']).into();
            levels.push(Level { number, energy_k: row[1] * K_PER_WAVENUMBER, weight: row[2], label, ground: 0 });
        }
        ensure!(levels.len() > 1, "it has only one level");
        levels.sort_by(|a, b| a.energy_k.total_cmp(&b.energy_k));
        Ok(levels)
    }

    fn transitions(&mut self, levels: &[Level], places: &[usize]) -> Result<Vec<Transition>> {
        let count = self.count("the number of radiative transitions", MOST_LINES)?;
        let transition = |_| {
            let row = self.numbers("a radiative transition", 5)?.0;
            let ([upper, lower], einstein_a, rest_mhz) = (self.pair(&row, places)?, row[3], 1e3 * row[4]);
            let gap_k = levels[upper].energy_k - levels[lower].energy_k;
            // The energies of a close doublet may be rounded to one value.
            let photon_k = if gap_k == 0.0 { K_PER_MHZ * rest_mhz } else { gap_k };
            ensure!(
                photon_k > 0.0 && upper != lower && einstein_a >= 0.0,
                "line {}: a transition must lead down in energy, with an Einstein A that is not negative",
                self.number
            );
            Ok(Transition { upper, lower, einstein_a, rest_mhz, photon_k })
        };
        (0..count).map(transition).collect()
    }

    fn table(&mut self, levels: &[Level], places: &[usize], room: usize) -> Result<RateTable> {
        let code = self.item("a collision partner")?.as_bytes()[0].wrapping_sub(b'1');
        let partner = Partner::ALL.get(usize::from(code));
        let partner =
            *partner.with_context(|| format!("line {}: a partner's code must be from 1 to 7", self.number))?;
        let rows = self.count("the number of collisional transitions", MOST_LEVELS * MOST_LEVELS)?;
        let count = self.count("the number of temperatures", MOST_TEMPERATURES)?;
        let temps_k = self.numbers("the row of temperatures", count)?.0;
        ensure!(temps_k.is_sorted(), "line {}: the temperatures must rise", self.number);
        let pairs = levels.len() * (levels.len() - 1) / 2;
        ensure!(pairs * count <= room, "its tables would hold over {MOST_COEFFICIENTS} coefficients");
        let mut coefficients = vec![0.0; pairs * count];
        for _ in 0..rows {
            let row = self.numbers("a row of collision rates", 3 + count)?.0;
            let [from, to] = self.pair(&row, places)?;
            if from == to {
                continue;
            }
            let (upper, lower) = (from.max(to), from.min(to));
            let cells = coefficients[upper * (upper - 1) / 2 + lower..].iter_mut().step_by(pairs);
            for ((cell, &value), temp_k) in cells.zip(&row[3..]).zip(&temps_k) {
                ensure!((0.0..1.0).contains(&value), "line {}: {value} cm³/s is no rate coefficient", self.number);
                if from == upper {
                    *cell = value as f32;
                } else if *cell == 0.0 && value > 0.0 {
                    // An upward rate gives the downward one by detailed balance, unless that is listed too.
                    let boltzmann = ((levels[upper].energy_k - levels[lower].energy_k) / temp_k).exp();
                    *cell = (value * boltzmann * levels[lower].weight / levels[upper].weight).min(1.0) as f32;
                }
            }
        }
        Ok(RateTable { partner, temps_k, coefficients })
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\t', ',']).filter(|word| !word.is_empty())
}

/// Fortran also writes 1.0D-10, and 1.0-100.
fn real(word: &str) -> Option<f64> {
    let fortran = || {
        let (mantissa, exponent) =
            word.split_once(['d', 'D']).or_else(|| Some(word.split_at(word.rfind(['-', '+'])?)))?;
        format!("{mantissa}e{exponent}").parse().ok()
    };
    word.parse().ok().or_else(fortran).filter(|value: &f64| value.is_finite())
}

fn excerpt(text: &str) -> String {
    text.chars().take(40).collect()
}

fn find_grounds(levels: &mut [Level], transitions: &[Transition], tables: &[RateTable]) {
    let count = levels.len();
    let mut grounds: Vec<usize> = (0..count).collect();
    let mut join = |upper: usize, lower: usize| {
        let (kept, lost) = (grounds[upper].min(grounds[lower]), grounds[upper].max(grounds[lower]));
        if kept != lost {
            grounds.iter_mut().filter(|ground| **ground == lost).for_each(|ground| *ground = kept);
        }
    };
    transitions.iter().filter(|line| line.einstein_a > 0.0).for_each(|line| join(line.upper, line.lower));
    for table in tables {
        let pairs = (1..count).flat_map(|upper| (0..upper).map(move |lower| (upper, lower))).cycle();
        pairs
            .zip(&table.coefficients)
            .filter(|(_, value)| **value > 0.0)
            .for_each(|((upper, lower), _)| join(upper, lower));
    }
    levels.iter_mut().zip(grounds).for_each(|(level, ground)| level.ground = ground);
}
