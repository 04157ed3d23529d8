//! Samples of one molecule's parameters, under the errors and priors of the last fit and on top of all other molecules.

pub mod chain;
mod coordinates;
mod diagnostics;

use crate::executor::{Executor, Scene};
use crate::identify::findings::Findings;
use crate::inference::ParameterMap;
use crate::measure;
use crate::source::{Component, Molecule, Parameter};
use crate::store::{Results, Table};
use anyhow::{Context, Error, Result, ensure};
use chain::ChainTask;
use serde::{Deserialize, Serialize};

/// Chains have met if every R-hat is under this, and there are enough samples with this effective size.
const MOST_R_HAT: f64 = 1.05;
const LEAST_EFFECTIVE: f64 = 200.0;
/// The share of draws that may end in a divergence before the tails are in doubt.
const MOST_DIVERGENT: f64 = 0.01;
const MOST_SAMPLES: usize = 1_000_000;
/// The shares of the samples below the low end of a 68 % interval, the median and the high end.
const QUANTILES: [f64; 3] = [0.1587, 0.5, 0.8413];
pub const BEAM_COLUMN: &str = "beam_column_cm2";
pub const RATIO: &str = "ratio";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Independent chains, which threads and ranks share
    #[arg(long, value_name = "N", default_value_t = Self::default().chains)]
    pub chains: usize,
    /// Samples that each chain keeps
    #[arg(long, value_name = "N", default_value_t = Self::default().draws)]
    pub draws: usize,
    /// The seed of the chains [default: the run's]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self { chains: 4, draws: 500, seed: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posterior {
    /// The entry that was asked for. Columns are its own, and ratios are to it.
    pub species: String,
    pub seed: u64,
    pub chains: usize,
    /// Draws whose trajectory broke down. Many mean that a part of the posterior was not reached.
    pub divergences: usize,
    /// Evaluations of the model, with the warm-up's.
    pub gradients: u64,
    pub quantities: Vec<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    /// A parameter's name in the model file, [`BEAM_COLUMN`] for the total over the components, or [`RATIO`].
    pub name: String,
    /// From 1, as in species.csv. It is 0 for a total or a ratio.
    pub component: usize,
    /// The entry that it is of.
    pub species: String,
    pub is_log: bool,
    /// As the run has it.
    pub fitted: f64,
    pub low: f64,
    pub median: f64,
    pub high: f64,
    pub r_hat: f64,
    pub effective_samples: f64,
    /// The chains, end to end.
    pub samples: Vec<f64>,
}

/// The entry that a name means: the ground state, if it covers several that are in the model.
pub fn entry_named(findings: &Findings, species: &str) -> Result<usize> {
    let is_modelled =
        |entry: &usize| findings.molecules.iter().flat_map(|m| &m.members).any(|member| member.entry == *entry);
    let entries = findings.named(&[species.into()])?.into_iter().map(|verdict| verdict.entry).filter(is_modelled);
    entries.min_by_key(|&entry| !findings.entries[entry].is_ground_state()).with_context(|| {
        format!("{species} is not in the model: add it with `refit --accept`, or weigh its evidence with `stack`")
    })
}

impl Options {
    pub fn check(&self) -> Result<()> {
        ensure!((1..=1024).contains(&self.chains), "chains = {} is out of range: use from 1 to 1024", self.chains);
        let most = MOST_SAMPLES / self.chains;
        ensure!((20..=most).contains(&self.draws), "draws = {} is out of range: use from 20 to {most}", self.draws);
        Ok(())
    }
}

/// Samples the molecule that holds an entry, with its isotopologues and states, and with any that are tied to it.
pub fn run(results: &Results, species: &str, options: &Options, executor: &mut dyn Executor) -> Result<Posterior> {
    options.check()?;
    let (findings, seed) = (&results.findings, options.seed.unwrap_or(results.settings.seed));
    let entry = entry_named(findings, species)?;
    let (forward, others, fit) = measure::last_fit(&results.settings, findings, &results.specs, entry)?;
    ensure!(
        fit.parameters.variables.iter().any(|variable| variable.is_free()),
        "every parameter of {species} is fixed"
    );
    let (scatter, usual, draws) = (fit.scatter, fit.usual, options.draws);
    let task = |chain| ChainTask { parameters: fit.parameters.clone(), scatter, usual, seed, chain, draws };
    executor.announce("sampling");
    let chains = executor.run_all(&Scene::new(&forward, others), (0..options.chains).map(task).collect())?;
    let chains = chains.into_iter().collect::<Result<Vec<_>, _>>().map_err(Error::msg).context("the sampler failed")?;
    let points: Vec<&[f64]> = chains.iter().flat_map(|chain| &chain.points).map(Vec::as_slice).collect();
    Ok(Posterior {
        species: findings.entries[entry].name.clone(),
        seed,
        chains: options.chains,
        divergences: chains.iter().map(|chain| chain.divergences).sum(),
        gradients: chains.iter().map(|chain| chain.gradients).sum(),
        quantities: quantities(findings, entry, &fit.parameters, &points, options.chains),
    })
}

/// The entry's total column, each component's parameters, and its kin's ratios: all that vary.
fn quantities(
    findings: &Findings,
    entry: usize,
    parameters: &ParameterMap,
    points: &[&[f64]],
    chains: usize,
) -> Vec<Quantity> {
    let at = |x: &[f64]| values_at(findings, entry, &parameters.molecules(x));
    let rows: Vec<Vec<f64>> = points.iter().map(|x| at(x).iter().map(|each| each.fitted).collect()).collect();
    let sampled = |(column, quantity): (usize, Quantity)| {
        let samples: Vec<f64> = rows.iter().map(|row| row[column]).collect();
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[sorted.len() - 1] - sorted[0] > 1e-9 * sorted[0].abs()).then(|| {
            let [low, median, high] = QUANTILES.map(|share| sorted[(share * sorted.len() as f64) as usize]);
            let (r_hat, effective_samples) = diagnostics::of(&samples, chains);
            Quantity { low, median, high, r_hat, effective_samples, samples, ..quantity }
        })
    };
    at(&parameters.start()).into_iter().enumerate().filter_map(sampled).collect()
}

/// Each quantity with no samples yet, and with its value in some molecules as `fitted`.
fn values_at(findings: &Findings, entry: usize, molecules: &[Molecule]) -> Vec<Quantity> {
    let quantity = |name: &str, component, of: usize, is_log, fitted| {
        let species = findings.entries[of].name.clone();
        Quantity { name: name.into(), component, species, is_log, fitted, ..Quantity::default() }
    };
    let layers = molecules.iter().flat_map(Molecule::layers).filter(|layer| layer.entry == entry);
    let gases: Vec<Component> = layers.map(|layer| layer.component).collect();
    // As in totals.csv, clouds count only for an entry that does not emit.
    let counted = gases.iter().filter(|gas| !gas.foreground || gases.iter().all(|gas| gas.foreground));
    let total_cm2 = counted.map(|gas| gas.beam_column_cm2(findings.band.beam_arcsec())).sum();
    let mut all = vec![quantity(BEAM_COLUMN, 0, entry, true, total_cm2)];
    for (number, gas) in (1..).zip(&gases) {
        for (parameter, value) in gas.numbers() {
            let is_kinetic = parameter == Parameter::TEx && gas.non_lte.is_some();
            let name = if is_kinetic { Parameter::T_KIN.into() } else { parameter.name() };
            all.push(quantity(&name, number, entry, parameter.describe().is_log, value));
        }
    }
    for Molecule { members, .. } in molecules {
        let Some(own) = members.iter().find(|member| member.entry == entry) else { continue };
        all.extend(members.iter().map(|member| quantity(RATIO, 0, member.entry, true, member.ratio / own.ratio)));
    }
    all
}

impl Quantity {
    /// Its column's name in the table of samples, such as `t_ex_k_2` or `ratio_C-13-H3OH;v=0;`.
    pub fn key(&self) -> String {
        match (self.name.as_str(), self.component) {
            (RATIO, _) => format!("{RATIO}_{}", self.species),
            (name, 0) => name.into(),
            (name, component) => format!("{name}_{component}"),
        }
    }
}

impl Posterior {
    pub fn sample_count(&self) -> usize {
        self.quantities.first().map_or(0, |quantity| quantity.samples.len())
    }

    pub fn least_effective_samples(&self) -> f64 {
        self.quantities.iter().map(|quantity| quantity.effective_samples).fold(f64::MAX, f64::min)
    }

    /// Why the samples cannot be trusted yet, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let r_hat = self.quantities.iter().map(|quantity| quantity.r_hat).fold(0.0, f64::max);
        let (effective, divergences) = (self.least_effective_samples(), self.divergences);
        let mut warnings = Vec::new();
        if self.quantities.is_empty() {
            warnings.push("The chains did not move.".into());
        } else if r_hat > MOST_R_HAT {
            warnings.push(format!(
                "The chains disagree: R-hat reaches {r_hat:.2}. Take more draws, or fit fewer components."
            ));
        } else if effective < LEAST_EFFECTIVE {
            warnings.push(format!("There are only {effective:.0} effective samples. Take more draws."));
        }
        if divergences as f64 > MOST_DIVERGENT * self.sample_count() as f64 {
            warnings.push(format!("{divergences} draws diverged, so the tails may be too short."));
        }
        warnings
    }

    /// A row for each quantity.
    pub fn summary_table(&self) -> Table<'_> {
        let each = |value: fn(&Quantity) -> f64| self.quantities.iter().map(value);
        Table::default()
            .text("species", self.quantities.iter().map(|quantity| quantity.species.as_str()))
            .counts("component", self.quantities.iter().map(|quantity| quantity.component))
            .text("quantity", self.quantities.iter().map(|quantity| quantity.name.as_str()))
            .numbers("fitted", each(|quantity| quantity.fitted))
            .numbers("median", each(|quantity| quantity.median))
            .numbers("low", each(|quantity| quantity.low))
            .numbers("high", each(|quantity| quantity.high))
            .numbers("r_hat", each(|quantity| quantity.r_hat))
            .numbers("effective_samples", each(|quantity| quantity.effective_samples))
    }

    /// A row for each sample.
    pub fn samples_table(&self) -> Table<'_> {
        let (count, draws) = (self.sample_count(), (self.sample_count() / self.chains.max(1)).max(1));
        let table = Table::default()
            .counts("chain", (0..count).map(|at| at / draws + 1))
            .counts("draw", (0..count).map(|at| at % draws + 1));
        self.quantities
            .iter()
            .fold(table, |table, quantity| table.numbers(&quantity.key(), quantity.samples.iter().copied()))
    }
}
