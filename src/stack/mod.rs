//! Stacking the lines of a faint molecule, and its matched filter (Loomis et al. 2021), on top of a run's model.

mod filter;
mod spectrum;

use crate::cores;
use crate::forward::SparseSpectrum;
use crate::identify::findings::{Estimate, Findings, Status, Verdict};
use crate::inference::FixedModel;
use crate::measure::review::DROPPED;
use crate::measure::whole::WholeModel;
use crate::source::{Component, Layer, Parameter};
use crate::store::{Results, Table};
use anyhow::{Context, Result, ensure};
use filter::{LEAST_DECOYS, MatchedFilter, NoiseModel, Template};
use serde::{Deserialize, Serialize};

/// A stack is significant from this many standard deviations of its decoys. Chance gives that to one absent entry in
/// four thousand.
pub const SIGNIFICANT: f64 = 3.5;
/// A run tries every entry on the least number of decoys first, and goes on with those that reach this.
const PROMISING: f64 = 1.8;
const MOST_DECOYS: usize = 400;
/// Starts the reason of a candidate that only its stack supports.
const REASON: &str = "None of its lines stands out, but their stack does";
/// The plots reach this many line widths either side.
const PLOTTED_WIDTHS: f64 = 15.0;

/// The gas to stack for, where that of the entry's fit or upper limit will not do.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// The excitation temperature, which sets the lines' weights [default: that of its fit or its upper limit]
    #[arg(long, value_name = "K")]
    pub t_ex_k: Option<f64>,
    /// The line width [default: the same]
    #[arg(long, value_name = "KMS")]
    pub fwhm_kms: Option<f64>,
    /// The offset from the source's velocity [default: the same]
    #[arg(long, value_name = "KMS", allow_negative_numbers = true)]
    pub offset_kms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub species: String,
    /// The matched filter's response at the gas's velocity, in standard deviations of the decoys'.
    pub sigmas: f64,
    /// The same for each decoy.
    pub decoy_sigmas: Vec<f32>,
    /// The lines in the stacked spectrum.
    pub lines: usize,
    /// The predicted peak of the strongest, at the column found, over one channel's noise.
    pub strongest_sigmas: f64,
    /// What fits the stack best. It is below zero as often as not where the molecule is absent.
    pub column_cm2: f64,
    pub column_error_cm2: f64,
    /// What the template assumes.
    pub size_arcsec: f64,
    pub t_ex_k: f64,
    pub fwhm_kms: f64,
    pub offset_kms: f64,
    /// From the gas's velocity. The next three have a value for each.
    pub velocity_kms: Vec<f32>,
    /// The weighted mean of the data around the lines, less all other species, in units of its noise.
    pub stacked_sigmas: Vec<f32>,
    /// The template at the column found, stacked in the same way.
    pub model_sigmas: Vec<f32>,
    pub filter_sigmas: Vec<f32>,
}

impl Stack {
    pub fn is_significant(&self) -> bool {
        self.sigmas >= SIGNIFICANT
    }

    /// 3σ. A column below zero does not tighten it.
    pub fn upper_limit_cm2(&self) -> f64 {
        self.column_cm2.max(0.0) + 3.0 * self.column_error_cm2
    }

    pub fn decoys_above(&self) -> usize {
        self.decoy_sigmas.iter().filter(|&&decoy| f64::from(decoy) >= self.sigmas).count()
    }

    /// A row for each velocity.
    pub fn spectrum_table(&self) -> Table<'static> {
        let columns = [
            ("offset_kms", &self.velocity_kms),
            ("stacked_sigmas", &self.stacked_sigmas),
            ("model_sigmas", &self.model_sigmas),
            ("filter_sigmas", &self.filter_sigmas),
        ];
        let add = |table: Table<'static>, (name, values): (&str, &Vec<f32>)| {
            table.numbers(name, values.iter().map(|&v| f64::from(v)))
        };
        columns.into_iter().fold(Table::default(), add)
    }
}

/// A row for each stack.
pub fn table(stacks: &[Stack]) -> Table<'_> {
    let each = |value: fn(&Stack) -> f64| stacks.iter().map(value);
    Table::default()
        .text("species", stacks.iter().map(|stack| stack.species.as_str()))
        .numbers("sigmas", each(|stack| stack.sigmas))
        .counts("decoys", stacks.iter().map(|stack| stack.decoy_sigmas.len()))
        .counts("decoys_above", stacks.iter().map(Stack::decoys_above))
        .counts("lines", stacks.iter().map(|stack| stack.lines))
        .numbers("strongest_sigmas", each(|stack| stack.strongest_sigmas))
        .numbers("column_cm2", each(|stack| stack.column_cm2))
        .numbers("column_error_cm2", each(|stack| stack.column_error_cm2))
        .numbers("size_arcsec", each(|stack| stack.size_arcsec))
        .numbers("t_ex_k", each(|stack| stack.t_ex_k))
        .numbers("fwhm_kms", each(|stack| stack.fwhm_kms))
        .numbers("offset_kms", each(|stack| stack.offset_kms))
}

/// Stacks each entry that the names mean. An entry that cannot be stacked is left out with a warning, unless all are.
pub fn run(results: &Results, species: &[String], options: &Options) -> Result<Vec<Stack>> {
    let findings = &results.findings;
    let verdicts = findings.named(species)?;
    ensure!(!verdicts.is_empty(), "name the species to stack");
    let stated = [
        (Parameter::TEx, options.t_ex_k),
        (Parameter::Fwhm, options.fwhm_kms),
        (Parameter::Offset, options.offset_kms),
    ];
    let stated: Vec<(Parameter, f64)> =
        stated.into_iter().filter_map(|(parameter, value)| Some((parameter, value?))).collect();
    for &(parameter, value) in &stated {
        let [low, high] = parameter.describe().plausible;
        ensure!(
            (low..=high).contains(&value),
            "{} = {value} is out of range: use a value from {low} to {high}",
            parameter.name()
        );
    }
    let whole = WholeModel::new(findings);
    let stacker = Stacker::new(findings, &whole);
    let outcomes = cores::map(verdicts, |verdict| {
        stacker
            .stack(verdict, &stated)
            .with_context(|| format!("cannot stack {}", findings.entries[verdict.entry].name))
    });
    if outcomes.iter().all(Result::is_err) {
        return outcomes.into_iter().collect();
    }
    Ok(outcomes.into_iter().filter_map(|outcome| outcome.inspect_err(|error| log::warn!("{error:#}")).ok()).collect())
}

/// Makes a candidate of each entry that is not detected and has a significant stack. Earlier ones are judged again.
pub fn add_candidates(findings: &mut Findings) {
    for verdict in findings.verdicts.iter_mut().filter(|verdict| verdict.reason.starts_with(REASON)) {
        (verdict.status, verdict.reason) = (Status::Rejected, verdict.counts.rejection().into());
        verdict.components.clear();
    }
    let whole = WholeModel::new(findings);
    let stacker = Stacker::new(findings, &whole);
    let found = cores::map_batched(&findings.verdicts, 8, |verdict| {
        let gas = verdict
            .upper_limit
            .filter(|_| verdict.status == Status::Rejected && !verdict.reason.starts_with(DROPPED))?;
        let template = stacker.template(&whole.fixed, &[Layer { entry: verdict.entry, component: gas }]);
        let response = stacker.filter.response(&template, 0.0).filter(|response| *response > 0.0)?;
        for (decoys, least) in [(LEAST_DECOYS, PROMISING), (MOST_DECOYS, SIGNIFICANT)] {
            stacker.filter.decoys(&template, decoys).filter(|decoys| decoys.sigmas(response) >= least)?;
        }
        Some((stacker.stack(verdict, &[]).ok()?, gas))
    });
    for (verdict, found) in findings.verdicts.iter_mut().zip(found) {
        let Some((stack, gas)) = found else { continue };
        verdict.status = Status::Candidate;
        verdict.reason = format!("{REASON}, by {:.1} sigma against {} decoys.", stack.sigmas, stack.decoy_sigmas.len());
        verdict.components = vec![Estimate::new(Component { column_cm2: stack.column_cm2, ..gas }, &findings.band)];
    }
    findings.sort_verdicts();
}

/// The stacks that made candidates.
pub fn of_candidates(findings: &Findings, whole: &WholeModel) -> Vec<Stack> {
    let verdicts: Vec<&Verdict> =
        findings.verdicts.iter().filter(|verdict| verdict.reason.starts_with(REASON)).collect();
    let stacker = (!verdicts.is_empty()).then(|| Stacker::new(findings, whole));
    verdicts.into_iter().filter_map(|verdict| stacker.as_ref()?.stack(verdict, &[]).ok()).collect()
}

struct Stacker<'a> {
    findings: &'a Findings,
    whole: &'a WholeModel,
    noise: NoiseModel<'a>,
    /// On the run's own residual.
    filter: MatchedFilter<'a>,
}

impl<'a> Stacker<'a> {
    fn new(findings: &'a Findings, whole: &'a WholeModel) -> Self {
        let noise = NoiseModel::new(findings, &whole.fixed);
        Self { findings, whole, filter: noise.filter(&[], 0.0), noise }
    }

    fn template(&self, others: &FixedModel, layers: &[Layer]) -> Template {
        let spectrum = SparseSpectrum::of(&self.whole.forward, others.behind(), layers);
        Template::new(self.filter.band, spectrum.patches().copied().collect(), layers[0].component.fwhm_kms)
    }

    /// The entry as the model has it, the main component first, or else at its upper limit; with the stated values.
    ///
    /// A trial fit would not do: it has been tuned to the noise, and decoys have not.
    fn layers(&self, verdict: &Verdict, own: &[Layer], stated: &[(Parameter, f64)]) -> Result<Vec<Layer>> {
        let limit =
            verdict.upper_limit.filter(|_| own.is_empty()).map(|component| Layer { entry: verdict.entry, component });
        let mut layers: Vec<Layer> = own.iter().copied().chain(limit).collect();
        ensure!(!layers.is_empty(), "none of its lines in the band could be bright enough to see");
        let column_cm2 = |layer: &Layer| layer.component.beam_column_cm2(self.findings.band.beam_arcsec());
        layers.sort_by(|a, b| {
            a.component.foreground.cmp(&b.component.foreground).then(column_cm2(b).total_cmp(&column_cm2(a)))
        });
        if !stated.is_empty() {
            layers.truncate(1);
            stated.iter().for_each(|&(parameter, value)| layers[0].component.set(parameter, value));
        }
        // Other gas needs another column for its lines to be neither lost in the noise nor saturated.
        for _ in (0..6).filter(|_| own.is_empty() && !stated.is_empty()) {
            let expected = self.filter.expected(&self.template(&self.whole.fixed, &layers));
            layers[0].component.column_cm2 *= (SIGNIFICANT / expected).clamp(0.01, 100.0);
        }
        Ok(layers)
    }

    fn stack(&self, verdict: &Verdict, stated: &[(Parameter, f64)]) -> Result<Stack> {
        let (entry, own) = (&self.findings.entries[verdict.entry], self.whole.layers_of(verdict.entry));
        let (layers, others) =
            (self.layers(verdict, &own, stated)?, self.whole.fixed.without(&self.whole.forward, &own));
        let (gas, template) = (layers[0].component, self.template(&others, &layers));
        let response =
            self.filter.response(&template, 0.0).context("its lines in the band are all blank, masked or too faint")?;
        let too_narrow =
            || format!("the spectrum is too narrow to hold {LEAST_DECOYS} decoys, so chance cannot be judged");
        let decoys = self.filter.decoys(&template, MOST_DECOYS).with_context(too_narrow)?;
        let sigmas =
            |filter: &MatchedFilter, kms: f64| filter.response(&template, kms).map_or(0.0, |r| decoys.sigmas(r));

        // The weights follow the data, so the response is not linear in the column, and is solved for it.
        let left = |amplitude: f64| sigmas(&self.noise.filter(&template.patches, amplitude), 0.0);
        let step = 2.0 * decoys.scatter / self.filter.expected(&template);
        let best = falling_root(left, (0.0, decoys.sigmas(response)), step);
        let error = falling_root(|amplitude| left(amplitude) + 1.0, (best, 1.0), step) - best;
        // The residual lacks what the model has of the entry.
        let modelled = if own.is_empty() { 0.0 } else { 1.0 };
        let (amplitude, fitted) = (modelled + best, self.noise.filter(&template.patches, best));

        let lines = spectrum::Lines::new(&self.whole.forward, &fitted, entry, &gas, &template);
        let count = (PLOTTED_WIDTHS * template.width_kms / lines.step_kms).ceil() as i32;
        let velocities_kms: Vec<f64> = (-count..=count).map(|step| f64::from(step) * lines.step_kms).collect();
        let [stacked_sigmas, model_sigmas] = lines.stacked(&velocities_kms, amplitude);
        let own_shape = self.filter.autocorrelation(&template, &velocities_kms);
        let restored = |(&kms, share): (&f64, f64)| (sigmas(&self.filter, kms) + share * modelled / error) as f32;
        Ok(Stack {
            species: entry.name.clone(),
            sigmas: decoys.sigmas(response) + modelled / error,
            decoy_sigmas: decoys.responses.iter().map(|&response| decoys.sigmas(response) as f32).collect(),
            lines: lines.count(),
            strongest_sigmas: amplitude * lines.strongest_sigmas(),
            column_cm2: amplitude * gas.column_cm2,
            column_error_cm2: error * gas.column_cm2,
            size_arcsec: gas.size_arcsec,
            t_ex_k: gas.t_ex_k,
            fwhm_kms: gas.fwhm_kms,
            offset_kms: gas.offset_kms,
            filter_sigmas: velocities_kms.iter().zip(own_shape).map(restored).collect(),
            velocity_kms: velocities_kms.iter().map(|&kms| kms as f32).collect(),
            stacked_sigmas,
            model_sigmas,
        })
    }
}

/// Where a falling function reaches zero, from a point and the value there: by doubling steps, then by regula falsi.
fn falling_root(function: impl Fn(f64) -> f64, mut near: (f64, f64), step: f64) -> f64 {
    let (mut far, mut step) = (near, step.copysign(near.1));
    for _ in 0..20 {
        (near, far) = (far, (far.0 + step, function(far.0 + step)));
        step *= 2.0;
        if near.1 * far.1 <= 0.0 {
            break;
        }
    }
    let crossing = |a: (f64, f64), b: (f64, f64)| a.0 + (b.0 - a.0) * (a.1.abs() / (a.1.abs() + b.1.abs() + 1e-12));
    for _ in 0..4 {
        let at = crossing(near, far);
        let point = (at, function(at));
        if point.1 * near.1 > 0.0 {
            near = point
        } else {
            far = point
        }
        if point.1.abs() < 0.05 {
            break;
        }
    }
    crossing(near, far)
}
