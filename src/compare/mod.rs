//! The columns and abundances of several sources, side by side.

use crate::catalog::Names;
use crate::catalog::kinship::isotopologue;
use crate::identify::findings::{Measured, Status, Total};
use crate::store::{Results, Table};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const H2: &str = "H2";
/// What abundances in star-forming regions are usually quoted against, where there is no column of H₂.
const USUAL_REFERENCE: &str = "CH3OH;v=0;";

/// A measurement, or what there is in its place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Value {
    Measured(Measured),
    /// 3σ.
    Below(f64),
    Above(f64),
    #[default]
    Unknown,
}

impl Value {
    /// Errors add in the logarithm. A limit over a limit the same way says nothing.
    fn over(self, other: Self) -> Self {
        match (self, other) {
            (Self::Measured(a), Self::Measured(b)) => {
                let (value, sides) = (a.value / b.value, |m: Measured| {
                    m.interval.map_or([0.0; 2], |ends| ends.map(|end| (end / m.value).ln()))
                });
                let ([a_down, a_up], [b_down, b_up]) = (sides(a), sides(b));
                let interval = a
                    .interval
                    .or(b.interval)
                    .map(|_| [-a_down.hypot(b_up), a_up.hypot(b_down)].map(|side| value * side.exp()));
                Self::Measured(Measured { value, interval })
            }
            (Self::Below(a), Self::Measured(Measured { value: b, .. }) | Self::Above(b))
            | (Self::Measured(Measured { value: a, .. }), Self::Above(b)) => Self::Below(a / b),
            (Self::Above(a), Self::Measured(Measured { value: b, .. }) | Self::Below(b))
            | (Self::Measured(Measured { value: a, .. }), Self::Below(b)) => Self::Above(a / b),
            _ => Self::Unknown,
        }
    }

    pub fn measured(self) -> Option<Measured> {
        if let Self::Measured(measured) = self { Some(measured) } else { None }
    }
}

/// One species in one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Record {
    /// As the source's catalogue spells it.
    pub species: String,
    /// None if the run did not search for it.
    pub status: Option<Status>,
    pub beam_column_cm2: Value,
    pub t_ex_k: Option<Measured>,
    pub abundance: Value,
    pub reason: String,
}

/// The little that a comparison needs of a run, so that any number fit in memory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Source {
    pub name: String,
    pub beam_arcsec: f64,
    h2_column_cm2: Option<f64>,
    /// What the run's own abundances are against.
    #[serde(skip)]
    reference: String,
    #[serde(skip)]
    records: BTreeMap<String, Record>,
}

/// Equal for the spellings of an entry in different catalogues.
fn key(name: &str) -> String {
    let (formula, state) = name.split_once(';').unwrap_or((name, ""));
    format!("{};{state}", isotopologue(formula))
}

impl Source {
    pub fn new(name: &str, results: &Results) -> Result<Self> {
        let findings = &results.findings;
        let has_totals = !findings.totals.is_empty() || findings.verdicts.iter().all(|v| v.status != Status::Accepted);
        ensure!(has_totals, "{name} has no totals, as an earlier release wrote it: `spectuner-mpi refit` adds them");
        let beam_arcsec = findings.band.beam_arcsec();
        let records = findings.verdicts.iter().map(|verdict| {
            let species = findings.entries[verdict.entry].name.clone();
            let limit =
                verdict.upper_limit.map_or(Value::Unknown, |gas| Value::Below(gas.beam_column_cm2(beam_arcsec)));
            let mut record =
                Record { species, status: Some(verdict.status), beam_column_cm2: limit, ..Record::default() };
            match findings.totals.iter().find(|total| total.entry == verdict.entry) {
                Some(total @ Total { beam_column_cm2, least_beam_column_cm2, .. }) => {
                    let column = beam_column_cm2.map(Value::Measured).or(least_beam_column_cm2.map(Value::Above));
                    (record.beam_column_cm2, record.t_ex_k) = (column.unwrap_or_default(), total.t_ex_k);
                    (record.abundance, record.reason) =
                        (total.abundance.map(Value::Measured).unwrap_or_default(), total.reason.clone());
                }
                None => record.reason = verdict.reason.clone(),
            }
            (key(&record.species), record)
        });
        let reference = findings.totals.iter().map(|total| &total.relative_to).find(|name| !name.is_empty());
        Ok(Self {
            name: name.into(),
            beam_arcsec,
            h2_column_cm2: results.settings.numbers.h2_column_cm2,
            reference: key(reference.map_or("", |name| name)),
            records: records.collect(),
        })
    }

    fn column(&self, key_of_species: &str) -> Value {
        if key_of_species == key(H2) {
            return self
                .h2_column_cm2
                .map_or(Value::Unknown, |value| Value::Measured(Measured { value, interval: None }));
        }
        self.records.get(key_of_species).map(|record| record.beam_column_cm2).unwrap_or_default()
    }

    fn record(&self, species: &str, reference: &str) -> Record {
        let unsearched = || Record {
            species: species.into(),
            reason: "It was not searched for, or has no line in the band.".into(),
            ..Record::default()
        };
        let mut record = self.records.get(&key(species)).cloned().unwrap_or_else(unsearched);
        let reference = key(reference);
        // The run's own abundance is better where it has one, as the errors that the two columns share cancel in it.
        if key(species) == reference {
            record.abundance = record
                .beam_column_cm2
                .measured()
                .map_or(Value::Unknown, |_| Value::Measured(Measured { value: 1.0, interval: None }));
        } else if self.reference != reference || record.abundance == Value::Unknown {
            record.abundance = record.beam_column_cm2.over(self.column(&reference));
        }
        record
    }
}

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// What abundances are measured against, or H2 [default: what the runs used, else the species that most have]
    #[arg(long, value_name = "SPECIES")]
    pub relative_to: Option<String>,
    /// The species to show [default: all that are accepted in any source]
    #[arg(long, value_name = "A,B,..")]
    pub species: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub sources: Vec<Source>,
    /// An entry's name, or `H2`.
    pub relative_to: String,
    /// Each species, with a record for each source. Those that most sources have come first, the most abundant first.
    pub species: Vec<(String, Vec<Record>)>,
}

pub fn run(sources: Vec<Source>, options: &Options) -> Result<Comparison> {
    let mut all: BTreeMap<&str, &str> = BTreeMap::new();
    for (key, record) in sources.iter().rev().flat_map(|source| &source.records) {
        all.insert(key, &record.species);
    }
    let names = Names::new(all.values().copied());
    let measured_in =
        |name: &str| sources.iter().filter(|source| source.column(&key(name)).measured().is_some()).count();
    // The ground state, of the states that a formula covers.
    let likeliest = |choices: Vec<&str>| {
        choices.into_iter().min_by_key(|name| (Reverse(measured_in(name)), !name.contains("=0"))).map(String::from)
    };
    let relative_to = match options.relative_to.as_deref().map(str::trim) {
        Some(typed) if typed.eq_ignore_ascii_case(H2) => {
            ensure!(measured_in(H2) > 0, "no run has a column of H2: give each its h2_column_cm2");
            H2.into()
        }
        Some(typed) => likeliest(names.entries(typed).context("in relative_to")?).unwrap_or_default(),
        None => {
            let own = sources.first().and_then(|first| all.get(&*first.reference).copied());
            let choices = [H2].into_iter().chain(own).chain([USUAL_REFERENCE]).chain(all.values().copied());
            choices.min_by_key(|name| Reverse(measured_in(name))).unwrap_or(H2).into()
        }
    };
    let mut wanted = BTreeSet::new();
    for typed in options.species.iter().flat_map(|text| crate::settings::split_names(text)) {
        wanted.extend(names.entries(&typed).context("species takes entries that the runs searched for")?);
    }
    let rows = all
        .values()
        .map(|&name| (name.to_owned(), sources.iter().map(|source| source.record(name, &relative_to)).collect()));
    let mut species: Vec<(String, Vec<Record>)> = rows.collect();
    let accepted = |records: &[Record]| records.iter().filter(|record| record.status == Some(Status::Accepted)).count();
    species.retain(|(name, records)| if wanted.is_empty() { accepted(records) > 0 } else { wanted.contains(&**name) });
    let most = |records: &[Record]| {
        records.iter().filter_map(|record| record.abundance.measured()).fold(0.0, |most, each| each.value.max(most))
    };
    species.sort_by(|(_, a), (_, b)| accepted(b).cmp(&accepted(a)).then(most(b).total_cmp(&most(a))));
    Ok(Comparison { sources, relative_to, species })
}

impl Comparison {
    /// A row for each species in each source.
    pub fn table(&self) -> Table<'_> {
        let rows = || {
            self.species
                .iter()
                .flat_map(|(name, records)| self.sources.iter().zip(records).map(move |pair| (name, pair.0, pair.1)))
        };
        let status = |record: &Record| {
            record.status.map_or("not searched".into(), |status| format!("{status:?}").to_lowercase())
        };
        let mut table = Table::default()
            .text("species", rows().map(|row| row.0.as_str()))
            .text("source", rows().map(|row| row.1.name.as_str()))
            .text("status", rows().map(|row| status(row.2)))
            .numbers("beam_arcsec", rows().map(|row| row.1.beam_arcsec));
        type Reader = fn(&Record) -> Value;
        let quantities: [(&str, &str, Reader); 2] =
            [("beam_column", "_cm2", |record| record.beam_column_cm2), ("abundance", "", |record| record.abundance)];
        for (stem, unit, read) in quantities {
            let values = || rows().map(move |row| read(row.2));
            let end = |at: usize| values().map(move |value| Some(value.measured()?.interval?[at]));
            table = table
                .numbers(&format!("{stem}{unit}"), values().map(|value| Some(value.measured()?.value)))
                .numbers(&format!("{stem}_low{unit}"), end(0))
                .numbers(&format!("{stem}_high{unit}"), end(1))
                .numbers(
                    &format!("{stem}_upper_limit{unit}"),
                    values().map(|v| if let Value::Below(limit) = v { limit } else { f64::NAN }),
                )
                .numbers(
                    &format!("{stem}_lower_limit{unit}"),
                    values().map(|v| if let Value::Above(limit) = v { limit } else { f64::NAN }),
                );
        }
        table
            .text("relative_to", rows().map(|_| self.relative_to.as_str()))
            .numbers("t_ex_k", rows().map(|row| Some(row.2.t_ex_k?.value)))
            .numbers("t_ex_low_k", rows().map(|row| Some(row.2.t_ex_k?.interval?[0])))
            .numbers("t_ex_high_k", rows().map(|row| Some(row.2.t_ex_k?.interval?[1])))
            .text("reason", rows().map(|row| row.2.reason.as_str()))
    }
}
