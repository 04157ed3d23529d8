//! From the settled model to the findings: the lines, a verdict on each entry, and the false-discovery rate.

use super::solver::Solver;
use super::thresholds::*;
use super::{Absorber, Family};
use crate::executor::{Executor, Scene};
use crate::forward::ForwardModel;
use crate::identify::features::Lines;
use crate::identify::findings::{Estimate, Feature, Findings, Ratio, Status, Verdict};
use crate::identify::{KNOWN, carriers};
use crate::inference::stream;
use crate::source::{Layer, Molecule};
use crate::survey::band::Band;
use anyhow::Result;
use rand::RngExt;

impl Solver<'_> {
    /// All but the entries themselves.
    pub fn conclude(mut self, executor: &mut dyn Executor) -> Result<Findings> {
        executor.announce("decoys");
        let chance_matches = self.chance_matches(executor)?;
        self.keep_only(|solver, entry| solver.passes(entry));
        let mut lines = self.lines();
        let named = carriers(&lines);

        let is_named = |solver: &Self, entry| {
            named.contains(&entry)
                || solver.records[entry].is_known
                || !solver.family_of(entry).clouds_of(entry).is_empty()
        };
        if self.keep_only(is_named) {
            lines = self.lines();
        }

        let context = &self.state.context;
        let band = Band { noise_k: context.noise_k.to_vec(), ..self.state.forward.band.clone() };
        let verdicts: Vec<Verdict> = (0..context.first_series).map(|entry| self.verdict(entry, &band)).collect();
        let accepted = || verdicts.iter().filter(|verdict| verdict.status == Status::Accepted);
        let by_priors: f64 = accepted().filter_map(|verdict| verdict.false_probability).fold(0.0, |sum, p| sum + p);
        let gas = &context.molecular;
        let summary = format!(
            "Most molecules are {:.1} km/s wide, and {:+.1} km/s from the source's velocity.",
            gas.fwhm_kms, gas.offset_kms
        );
        let second = gas.second_kms.map(|kms| {
            format!("The beam holds a second source, at an offset of {kms:+.1} km/s. Its gas is in further components.")
        });
        Ok(Findings {
            v_lsr_kms: self.state.forward.v_lsr_kms,
            fwhm_kms: context.fwhm_kms,
            bounds: gas.bounds,
            assumptions: (accepted().count() >= 3).then_some(summary).into_iter().chain(second).collect(),
            baseline_k: self.state.baseline_k.clone(),
            model_k: context.fixed.model_k().to_vec(),
            entries: Vec::new(),
            molecules: self.state.families.iter().flat_map(Family::molecules).cloned().collect(),
            false_discovery_rate: Some((by_priors.max(chance_matches) / accepted().count().max(1) as f64).min(1.0)),
            band,
            verdicts,
            lines,
            ..Findings::default()
        })
    }

    fn family_of(&self, entry: usize) -> &Family {
        &self.state.families[self.priors.roles[entry].family]
    }

    /// Takes the other entries out of the model, and says whether there were any.
    fn keep_only(&mut self, keep: impl Fn(&Self, usize) -> bool) -> bool {
        let mut has_changed = false;
        for index in 0..self.state.families.len() {
            let mut family = self.state.families[index].clone();
            family.entries().into_iter().filter(|&entry| !keep(self, entry)).for_each(|entry| family.remove(entry));
            if family != self.state.families[index] {
                self.state.replace(index, family);
                has_changed = true;
            }
        }
        has_changed
    }

    fn lines(&self) -> Vec<Feature> {
        let layers: Vec<Layer> = self.state.families.iter().flat_map(Family::layers).collect();
        let (ForwardModel { band, v_lsr_kms, .. }, context) = (&*self.state.forward, &self.state.context);
        // A line of doubtful frequency takes no part in the fit, but it is named where it is seen.
        let forward = &ForwardModel::new(band.clone(), self.entries, *v_lsr_kms);
        let mut whole = context.fixed.clone();
        whole.noise_k = context.noise_k.clone();
        Lines { forward, entries: self.entries, fixed: &whole, fwhm_kms: context.fwhm_kms }.table(&layers, true)
    }

    /// How many of the entries that are not there would be accepted in a run, as their decoys are.
    fn chance_matches(&self, executor: &mut dyn Executor) -> Result<f64> {
        let outside =
            || (0..self.state.context.first_series).filter(|&entry| !self.family_of(entry).entries().contains(&entry));
        let mut searches: Vec<_> = outside().filter_map(|entry| self.search_for(entry)).collect();
        searches.retain(|(_, probability)| *probability >= PLAUSIBLE);
        let absorbers: Vec<Absorber> =
            outside().filter(|_| self.has_source).filter_map(|entry| self.absorber(entry)).collect();
        let mut passed = 0;
        for shift in self.decoy_shifts().filter(|_| !searches.is_empty()) {
            let scene = Scene::new(&self.state.forward, self.state.decoy(shift));
            let tasks = searches.iter().map(|(search, probability)| self.search_task(search, *probability)).collect();
            for ((search, before), outcome) in searches.iter().zip(executor.run_all(&scene, tasks)?) {
                passed += usize::from(self.is_due(
                    search.entry,
                    self.probability_of(search.entry, *before, &outcome),
                    &outcome,
                ));
            }
            for (Absorber { entry, .. }, outcome) in absorbers.iter().zip(executor.run_all(&scene, absorbers.clone())?)
            {
                passed += usize::from(self.is_due(*entry, self.alone(*entry), &outcome));
            }
        }
        // Half a match more, since none in a few sets does not show that there are never any.
        Ok(if searches.is_empty() { 0.0 } else { (passed as f64 + 0.5) / DECOY_SETS as f64 })
    }

    /// In channels: far enough for lines to leave their places, and near enough to meet the same noise and crowding.
    fn decoy_shifts(&self) -> impl Iterator<Item = usize> {
        let (band, mut random) = (&self.state.forward.band, stream(self.settings.seed, "decoys"));
        let fwhm = (self.state.context.fwhm_kms / band.segment_of(band.channels() / 2).step_kms()).max(1.0);
        let furthest = (DECOY_WIDTHS[1] * fwhm).min(0.5 * band.channels() as f64);
        (0..DECOY_SETS).map(move |set| {
            let distance = random.random_range((DECOY_WIDTHS[0] * fwhm).min(0.5 * furthest)..=furthest) as usize;
            if set % 2 == 0 { distance } else { band.channels() - distance }
        })
    }

    fn verdict(&self, entry: usize, band: &Band) -> Verdict {
        let (record, family) = (&self.records[entry], self.family_of(entry));
        let layers = family.layers().into_iter().filter(|layer| layer.entry == entry);
        let mut components: Vec<_> = layers.map(|layer| layer.component).collect();
        let is_accepted = !components.is_empty();
        if !is_accepted && record.probability == 0.0 {
            return Verdict::out_of_band(entry);
        }
        if !is_accepted {
            components = record.components.iter().take(1).copied().collect();
        }
        let false_probability = record.false_probability();

        let doubt = if false_probability < 1e-4 {
            "under 0.01 %".into()
        } else {
            format!("{:.2} %", 100.0 * false_probability)
        };
        let kin = ratio(&family.emission, entry);
        let (status, reason) = if record.is_known {
            (Status::Accepted, KNOWN.into())
        } else if is_accepted {
            let how = match &kin {
                Some(kin) => format!("in the gas of {}", self.entries[kin.parent].name),
                None if family.emits(entry) => "at the source's velocity".into(),
                None => "in absorption".into(),
            };
            (Status::Accepted, format!("Its lines are seen {how}. The probability of a chance match is {doubt}."))
        } else if self.passes(entry) {
            (Status::Candidate, "It fits, but other entries explain its lines as well or better.".into())
        } else if false_probability < CANDIDATE_FALSE_PROBABILITY {
            (Status::Candidate, format!("It fits, but the probability of a chance match is {doubt}."))
        } else if record.evidence.is_striking && self.priors.roles[entry].alone >= PLAUSIBLE {
            let why = if self.has_source { "one line is too little to be sure of it" } else { "no source is found" };
            (Status::Candidate, format!("It fits a bright line that nothing else does, but {why}."))
        } else {
            (Status::Rejected, record.evidence.counts.rejection().into())
        };
        Verdict {
            entry,
            status,
            reason,
            components: components.into_iter().map(|component| Estimate::new(component, band)).collect(),
            score: record.evidence.gain,
            false_probability: (!record.is_known).then_some(false_probability),
            counts: record.evidence.counts,
            kin,
            ..Default::default()
        }
    }
}

/// A member's column beside the first member's.
fn ratio(molecule: &Molecule, entry: usize) -> Option<Ratio> {
    let (first, others) = molecule.members.split_first()?;
    let member = others.iter().find(|member| member.entry == entry)?;
    Some(Ratio { parent: first.entry, value: member.ratio / first.ratio, interval: None })
}
