//! `spectuner-mpi excite`.

use super::frequency::range_mhz;
use super::inputs::ensure_replaceable;
use crate::catalog::fetch;
use crate::collisions::{Cloud, Geometry, Partner, Rates, STRONG_MASER_TAU};
use crate::physics::{CMB_K, FWHM_PER_SIGMA};
use crate::{catalog, cores, store};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

const MOST_MODELS: usize = 10_000_000;
/// Rows that are worked out side by side before they are written, which bounds the memory that a grid takes.
const ROWS_AT_ONCE: usize = 200_000;
/// The highest level may hold this share of the molecules before those that the file lacks begin to matter.
const MOST_IN_TOP_LEVEL: f64 = 1e-3;
const FIRST_COLUMNS: &str = "line,upper,lower,label,freq_mhz,";

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi excite hco+.dat --t-kin-k 20 --n-h2-cm3 1e4 --column-cm2 1e13 --fwhm-kms 1
  spectuner-mpi excite co --t-kin-k 10,20,40 --n-h2-cm3 1e2:1e6:41 --column-cm2 1e16 --fwhm-kms 2 --out grid.csv

VALUES is one number, a list such as 10,20,40, or LOW:HIGH:COUNT for values evenly spaced in the logarithm.
Every combination is solved.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file of collision rates in LAMDA's format, or the name of one from `catalog fetch --rates`
    rates: PathBuf,
    /// The kinetic temperature
    #[arg(long, value_name = "VALUES", value_parser = |text: &str| values(text, [1.0, 1e6]))]
    t_kin_k: Values,
    /// The density of H2, ortho and para together
    #[arg(long, value_name = "VALUES", value_parser = |text: &str| values(text, [0.0, 1e20]))]
    n_h2_cm3: Option<Values>,
    /// The column of the molecule, or of its one form that the file is for
    #[arg(long, value_name = "VALUES", value_parser = |text: &str| values(text, [1e4, 1e30]))]
    column_cm2: Values,
    /// The width of the lines
    #[arg(long, value_name = "VALUES", value_parser = |text: &str| values(text, [1e-3, 1e4]), default_value = "1")]
    fwhm_kms: Values,
    /// Which escape probability to use
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    geometry: Geometry,
    /// The temperature of the black body around the cloud
    #[arg(long, value_name = "K", value_parser = |text: &str| number(text, [0.0, 1e4]), default_value_t = CMB_K)]
    t_bg_k: f64,
    /// The ratio of ortho to para H2 [default: thermal, up to 3]
    #[arg(long, value_name = "RATIO", value_parser = |text: &str| number(text, [0.0, 1e9]))]
    ortho_para_h2: Option<f64>,
    /// The density of electrons
    #[arg(long, value_name = "N", value_parser = density, default_value_t)]
    n_e_cm3: f64,
    /// The density of atomic hydrogen
    #[arg(long, value_name = "N", value_parser = density, default_value_t)]
    n_h_cm3: f64,
    /// The density of helium
    #[arg(long, value_name = "N", value_parser = density, default_value_t)]
    n_he_cm3: f64,
    /// The density of protons
    #[arg(long, value_name = "N", value_parser = density, default_value_t)]
    n_h_plus_cm3: f64,
    /// Only lines in this range: MHz, or with a unit, as in 80GHz,360GHz
    #[arg(long, value_name = "LOW,HIGH", value_parser = range_mhz)]
    range: Option<[f64; 2]>,
    /// Write CSV, with a row for each line of each model [default: print a table]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file even if it is not an earlier table of this command
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Debug)]
struct Values(Vec<f64>);

fn number(text: &str, [low, high]: [f64; 2]) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|value| (low..=high).contains(value));
    number.ok_or(format!("{text:?} is not a number from {low:e} to {high:e}, in linear units"))
}

fn density(text: &str) -> Result<f64, String> {
    number(text, [0.0, 1e20])
}

fn values(text: &str, range: [f64; 2]) -> Result<Values, String> {
    let [low, high, count] = text.split(':').collect::<Vec<_>>()[..] else {
        return text.split(',').map(|word| number(word, range)).collect::<Result<_, _>>().map(Values);
    };
    let (low, high) = (number(low, range)?, number(high, range)?);
    let count = count.trim().parse().ok().filter(|count| (2..=MOST_MODELS).contains(count) && low * high > 0.0);
    let count = count.ok_or(format!("LOW:HIGH:COUNT needs ends above 0, and a count from 2 to {MOST_MODELS}"))?;
    let value = |step| rounded(low * (high / low).powf(step as f64 / (count - 1) as f64), 10);
    Ok(Values((0..count).map(value).collect()))
}

fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

#[derive(Serialize)]
struct Row<'a> {
    line: usize,
    upper: usize,
    lower: usize,
    #[serde(serialize_with = "as_text")]
    label: &'a str,
    freq_mhz: f64,
    e_up_k: f32,
    t_kin_k: f64,
    n_h2_cm3: f64,
    column_cm2: f64,
    fwhm_kms: f64,
    t_ex_k: f32,
    tau: f32,
    t_r_k: f32,
    area_k_kms: f32,
    pop_up: f32,
    pop_low: f32,
    note: &'static str,
}

fn as_text<S: serde::Serializer>(label: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&store::inert(label))
}

/// How many models have each weakness.
#[derive(Default)]
struct Doubts {
    unsolved: usize,
    masers: usize,
    truncated: usize,
}

pub fn run(args: Args) -> Result<()> {
    let fetched = fetch::rates_file(&args.rates.to_string_lossy(), &catalog::cache_folder());
    let rates =
        Rates::read(fetched.as_ref().ok().filter(|file| !args.rates.exists() && file.exists()).unwrap_or(&args.rates))?;
    let [low, high] = args.range.unwrap_or([0.0, f64::INFINITY]);
    let lines = rates.transitions.iter().enumerate().filter(|(_, line)| (low..=high).contains(&line.rest_mhz));
    let label = |level: usize| &rates.levels[level].label;
    let lines: Vec<_> =
        lines.map(|(at, line)| (at, format!("{} - {}", label(line.upper), label(line.lower)))).collect();
    ensure!(!lines.is_empty(), "{} has no line in that range (frequencies with no unit are in MHz)", rates.file_name());
    args.check(&rates)?;

    let mut doubts = Doubts::default();
    if let Some(out) = &args.out {
        ensure_replaceable(out, args.force || is_earlier_table(out))?;
        store::write_atomically(out, |path| {
            let mut csv = csv::Writer::from_path(path)?;
            doubts =
                args.solve_all(&rates, &lines, |rows| Ok(rows.iter().try_for_each(|row| csv.serialize(row))?))?;
            Ok(csv.flush()?)
        })?;
    } else {
        let mut out = BufWriter::new(std::io::stdout().lock());
        doubts = args.solve_all(&rates, &lines, |rows| print(rows, &mut out))?;
        out.flush()?;
    }
    let Doubts { unsolved, masers, truncated } = doubts;
    let among = |count: usize| {
        if args.count() == 1 { "this model".into() } else { format!("{count} of {} models", args.count()) }
    };
    if masers > 0 {
        log::warn!(
            "In {}, a line is a strong maser (tau < {STRONG_MASER_TAU}). Escape probabilities give no valid brightness for the lines so marked",
            among(masers)
        );
    }
    if truncated > 0 {
        log::warn!(
            "In {}, the file's highest level is populated, so the levels that it lacks would matter",
            among(truncated)
        );
    }
    ensure!(unsolved == 0, "no equilibrium was found for {}; the output has no rows for that", among(unsolved));
    Ok(())
}

impl Args {
    fn axes(&self) -> [&[f64]; 4] {
        let densities = self.n_h2_cm3.as_ref().map_or(&[0.0][..], |values| &values.0);
        [&self.t_kin_k.0, densities, &self.column_cm2.0, &self.fwhm_kms.0]
    }

    fn count(&self) -> usize {
        self.axes().iter().fold(1, |count, axis| count.saturating_mul(axis.len()))
    }

    /// The last axis changes fastest.
    fn cloud(&self, mut index: usize) -> Cloud {
        let mut values = [0.0; 4];
        for (value, axis) in values.iter_mut().zip(self.axes()).rev() {
            (*value, index) = (axis[index % axis.len()], index / axis.len());
        }
        let [t_kin_k, n_h2_cm3, column_cm2, fwhm_kms] = values;
        let Self { geometry, t_bg_k, ortho_para_h2, .. } = *self;
        let others_cm3 = [self.n_e_cm3, self.n_h_cm3, self.n_he_cm3, self.n_h_plus_cm3];
        Cloud { t_kin_k, n_h2_cm3, column_cm2, fwhm_kms, geometry, t_bg_k, ortho_para_h2, others_cm3 }
    }

    fn check(&self, rates: &Rates) -> Result<()> {
        ensure!(self.count() <= MOST_MODELS, "the grid has more than {MOST_MODELS} models");
        let cloud = Cloud { n_h2_cm3: self.axes()[1].iter().copied().fold(0.0, f64::max), ..self.cloud(0) };
        let partners: Vec<&str> = rates.tables.iter().map(|table| table.partner.name()).collect();
        let has = format!("{} has rates for collisions with {}", rates.file_name(), partners.join(" and "));
        ensure!(cloud.n_h2_cm3 == 0.0 || rates.has_h2(), "{has}, but not with H2");
        for (partner, density_cm3) in Partner::OTHERS.into_iter().zip(cloud.others_cm3) {
            ensure!(density_cm3 == 0.0 || rates.has(partner), "{has}, but not with {}", partner.name());
        }
        ensure!(
            self.n_h2_cm3.is_some() || cloud.others_cm3 != [0.0; 4],
            "give a density, such as --n-h2-cm3 1e4: {has}"
        );
        let is_split = rates.has(Partner::OrthoH2) && rates.has(Partner::ParaH2);
        ensure!(is_split || self.ortho_para_h2.is_none(), "--ortho-para-h2 needs rates for both kinds, and {has}");
        let [low, high] = rates.range_k(&cloud);
        if self.t_kin_k.0.iter().any(|t_kin_k| !(low..=high).contains(t_kin_k)) {
            log::warn!(
                "{} has rates from {low} to {high} K. Outside that, those at the nearer end are used",
                rates.file_name()
            );
        }
        Ok(())
    }

    /// Hands the rows of each model to `write`, in order.
    fn solve_all(
        &self,
        rates: &Rates,
        lines: &[(usize, String)],
        mut write: impl FnMut(&[Row]) -> Result<()>,
    ) -> Result<Doubts> {
        let (mut doubts, at_once) = (Doubts::default(), ROWS_AT_ONCE.div_ceil(lines.len()));
        for start in (0..self.count()).step_by(at_once) {
            let clouds: Vec<Cloud> =
                (start..self.count().min(start + at_once)).map(|index| self.cloud(index)).collect();
            for solved in cores::map_batched(&clouds, 16, |cloud| rows(rates, cloud, lines)) {
                let Some((rows, top_share)) = solved else {
                    doubts.unsolved += 1;
                    continue;
                };
                doubts.masers += usize::from(rows.iter().any(|row| f64::from(row.tau) < STRONG_MASER_TAU));
                // An atom's few fine-structure levels are all that it has within reach.
                doubts.truncated += usize::from(top_share > MOST_IN_TOP_LEVEL && rates.levels.len() > 5);
                write(&rows)?;
            }
        }
        Ok(doubts)
    }
}

/// One model's rows, and the population of its highest level.
fn rows<'a>(rates: &Rates, cloud: &Cloud, lines: &'a [(usize, String)]) -> Option<(Vec<Row<'a>>, f64)> {
    let solved = rates.solve(cloud)?;
    let row = |(index, label): &'a (usize, String)| {
        let (transition, line) = (&rates.transitions[*index], solved.line(*index));
        Row {
            line: index + 1,
            upper: rates.levels[transition.upper].number,
            lower: rates.levels[transition.lower].number,
            label,
            freq_mhz: (1e6 * transition.rest_mhz).round() / 1e6,
            e_up_k: rates.levels[transition.upper].energy_k as f32,
            t_kin_k: cloud.t_kin_k,
            n_h2_cm3: cloud.n_h2_cm3,
            column_cm2: cloud.column_cm2,
            fwhm_kms: cloud.fwhm_kms,
            t_ex_k: line.t_ex_k as f32,
            tau: line.tau as f32,
            t_r_k: line.t_r_k as f32,
            area_k_kms: (line.t_r_k * cloud.fwhm_kms * std::f64::consts::TAU.sqrt() / FWHM_PER_SIGMA) as f32,
            pop_up: solved.populations[transition.upper] as f32,
            pop_low: solved.populations[transition.lower] as f32,
            note: match line.tau {
                ..STRONG_MASER_TAU => "strong maser: not valid",
                ..0.0 => "inverted",
                _ => "",
            },
        }
    };
    Some((lines.iter().map(row).collect(), *solved.populations.last()?))
}

fn print(rows: &[Row], out: &mut impl Write) -> Result<()> {
    let Row { t_kin_k, n_h2_cm3, column_cm2, fwhm_kms, .. } = rows.first().context("a model has no lines")?;
    writeln!(out, "T_kin {t_kin_k} K, n(H2) {n_h2_cm3:.3e} cm-3, column {column_cm2:.3e} cm-2, FWHM {fwhm_kms} km/s")?;
    let width = rows.iter().map(|row| row.label.chars().count()).fold(10, usize::max);
    let names = ["e_up_k", "t_ex_k", "tau", "t_r_k", "area_k_kms"].map(|name| format!(" {name:>11}")).concat();
    writeln!(out, "line  {:width$} {:>13}{names}", "transition", "freq_mhz")?;
    for Row { line, label, freq_mhz, e_up_k, t_ex_k, tau, t_r_k, area_k_kms, note, .. } in rows {
        let cell = |value: &f32| {
            if (0.01..1e5).contains(&value.abs()) { format!(" {value:11.4}") } else { format!(" {value:11.3e}") }
        };
        let cells = [t_ex_k, tau, t_r_k, area_k_kms].map(cell).concat();
        writeln!(
            out,
            "{}",
            format!("{line:4}  {label:width$} {freq_mhz:13.4} {e_up_k:11.2}{cells}  {note}").trim_end()
        )?;
    }
    Ok(writeln!(out)?)
}

/// Such a table takes a moment to make again, so it is replaced without asking.
fn is_earlier_table(path: &Path) -> bool {
    let first_line = || BufReader::new(std::fs::File::open(path).ok()?.take(1000)).lines().next()?.ok();
    path.is_file() && first_line().is_some_and(|line| line.starts_with(FIRST_COLUMNS) && line.ends_with(",note"))
}
