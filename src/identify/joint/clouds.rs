//! The search for foreground clouds that absorb in one entry's lines.

use super::revise::weigh;
use super::scan::{at_height, top_line};
use super::thresholds::*;
use super::{Family, Outcome, Wave};
use crate::cores;
use crate::forward::{ForwardModel, Workspace};
use crate::inference::{FixedModel, Objective};
use crate::physics::{VELOCITY_REACH_KMS, cmb_k};
use crate::source::{Component, Layer, Member, Molecule};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absorber {
    pub entry: usize,
    /// As it is in the model.
    pub family: Family,
    /// A new cloud must be within a line width of one of these offsets, unless there are none.
    pub near_kms: Vec<f64>,
    /// The clouds that other entries show. The same gas absorbs in all, and some resolve it better than others.
    pub patterns: Vec<Vec<Component>>,
    pub self_absorbs: bool,
}

/// The best family so far.
struct Climb<'a> {
    wave: Wave<'a>,
    objective: Objective<'a>,
    entry: usize,
    family: Family,
    score: f64,
}

impl Absorber {
    pub(super) fn run(&self, wave: Wave) -> Outcome {
        let mut fixed = wave.context.fixed.without(wave.forward, &self.family.layers());
        let objective = Objective { likelihood: wave.likelihood(true), ..wave.against(&fixed) };
        let before = self.family.score(wave, &objective);
        let mut climb = Climb { wave, objective, entry: self.entry, family: self.family.clone(), score: before };
        if self.self_absorbs {
            climb.try_self_absorption();
        }
        climb.add_clouds(&self.near_kms);
        if !climb.clouds().is_empty() {
            self.patterns.iter().for_each(|pattern| climb.adopt(pattern));
            climb.split_and_prune();
        }
        let Climb { family, score, .. } = climb;
        let mut evidence = if score > before { weigh(wave, &family, &mut fixed) } else { Vec::new() };
        evidence.retain(|evidence| evidence.entry == self.entry);
        Outcome { family, improvement: score - before, evidence, ..Default::default() }
    }
}

impl Climb<'_> {
    fn clouds(&self) -> Vec<Component> {
        self.family.clouds_of(self.entry).to_vec()
    }

    /// Fits a family with these clouds for the entry, and keeps it if it is the best so far.
    fn try_with(&mut self, mut family: Family, components: Vec<Component>) -> bool {
        family.clouds.retain(|clouds| clouds.members[0].entry != self.entry);
        family.clouds.push(Molecule { members: vec![Member { entry: self.entry, ratio: 1.0 }], components });
        let (mut family, mut score) = family.refined(self.wave, &self.objective, 8);
        if score > self.score - 15.0 {
            (family, score) = family.refined(self.wave, &self.objective, 20);
        }
        let is_better = score > self.score + 1.0 && self.absorbs(&family);
        if is_better {
            (self.family, self.score) = (family, score);
        }
        is_better
    }

    /// A cloud that is warmer than what is behind it would only be emission with more freedom.
    fn absorbs(&self, family: &Family) -> bool {
        let sum_k = |layers: Vec<Layer>| {
            let sum_k = |workspace: &Workspace| workspace.patches().flat_map(|(_, values_k)| values_k).sum::<f32>();
            Workspace::by_stretch(self.wave.forward, self.objective.fixed.behind(), &layers, sum_k).iter().sum::<f32>()
        };
        let others =
            family.layers().into_iter().filter(|layer| layer.entry != self.entry || !layer.component.foreground);
        sum_k(family.layers()) < sum_k(others.collect())
    }

    /// Neither the emission nor the cloud of a self-absorbed line pays alone, so they start together.
    fn try_self_absorption(&mut self) -> Option<bool> {
        let (wave, entry, fixed) = (self.wave, self.entry, self.objective.fixed);
        let (gas, member) = (&wave.context.molecular, Member { entry, ratio: 1.0 });
        let shape = Component { fwhm_kms: 1.2 * gas.fwhm_kms, ..gas.component(2.0, 1.0) };
        let cloud = at_opacity(wave, entry, cold_cloud(wave, entry), 2.0);
        let cold = member.layer(Component { t_ex_k: 15.0, ..shape });
        let centre =
            top_line(wave, &self.objective, &[member.layer(at_opacity(wave, entry, cold.component, 0.5))])?.channel;
        let segment = wave.forward.band.segment_of(centre);
        let around = |at: usize, widths: f64| {
            let reach = (widths * gas.fwhm_kms / segment.step_kms()).ceil() as usize;
            at.saturating_sub(reach).max(segment.start)..(at + reach + 1).min(segment.channels().end)
        };
        let left_k = |at: usize| fixed.data_k[at] - fixed.model_k()[at];
        let depth = |dip: usize| {
            let near = around(dip, 1.3);
            let [low_k, high_k] = [near.start..dip, dip + 1..near.end].map(|side| side.map(left_k).fold(0.0, f32::max));
            let horn_k = low_k.min(high_k);
            let is_dip = horn_k > HORN_SIGMAS * wave.context.noise_k[dip] && left_k(dip) < DIP_SHARE * horn_k;
            is_dip.then_some((horn_k - left_k(dip), dip, low_k.max(high_k)))
        };
        let dips = around(centre, 0.5).filter(|_| self.clouds().is_empty()).filter_map(depth);
        let (_, dip, horn_k) = dips.max_by(|a, b| a.0.total_cmp(&b.0))?;

        let mut family = self.family.clone();
        match family.emission.members.first() {
            Some(_) if family.emits(entry) => {}
            Some(first) => family.join(Member { entry, ratio: wave.expected_ratio(entry, first.entry) }, wave),
            None => {
                let components = vec![at_height(wave, &self.objective, &[member], shape, |_| 1.5 * horn_k)];
                family.emission = Molecule { members: vec![member], components };
            }
        }
        let offset_kms = gas.offset_kms + (centre as f64 - dip as f64) * segment.step_kms();

        Some(self.try_with(family, vec![Component { offset_kms, fwhm_kms: 0.35 * gas.fwhm_kms, ..cloud }]))
    }

    fn add_clouds(&mut self, near_kms: &[f64]) {
        let (wave, mut failed_kms) = (self.wave, Vec::new());
        let is_near =
            |offset_kms: f64, list: &[f64]| list.iter().any(|kms| (kms - offset_kms).abs() < wave.context.fwhm_kms);
        let mut whole = wave.context.fixed.clone();
        while self.clouds().len() < MOST_CLOUDS && failed_kms.len() < MOST_FAILURES {
            let allowed = |kms: f64| (near_kms.is_empty() || is_near(kms, near_kms)) && !is_near(kms, &failed_kms);
            let Some(cloud) = likeliest(wave, &whole, self.entry, self.family.emits(self.entry), allowed) else {
                break;
            };
            let old = self.family.layers();
            if self.try_with(self.family.clone(), [self.clouds(), vec![cloud]].concat()) {
                whole.exchange(wave.forward, &old, &self.family.layers());
            } else {
                failed_kms.push(cloud.offset_kms);
            }
        }
    }

    /// Tries another entry's clouds, with the emission as it is, and afresh: it may have bent around a missing cloud.
    fn adopt(&mut self, pattern: &[Component]) {
        let t_ex_k = cold_cloud(self.wave, self.entry).t_ex_k;
        let ours = |&cloud| at_opacity(self.wave, self.entry, Component { t_ex_k, ..cloud }, 0.7);
        let clouds: Vec<Component> = pattern.iter().map(ours).collect();
        self.try_with(self.family.clone(), clouds.clone());
        let (mut afresh, gas) = (self.family.clone(), &self.wave.context.molecular);
        afresh.emission.components.truncate(1);
        if let Some(main) = afresh.emission.components.first_mut() {
            (main.offset_kms, main.fwhm_kms) = (gas.offset_kms, 1.2 * gas.fwhm_kms);
            self.try_with(afresh, clouds);
        }
    }

    fn split_and_prune(&mut self) {
        let mut index = 0;
        while let Some(cloud) = self.clouds().get(index).copied().filter(|_| self.clouds().len() < MOST_CLOUDS) {
            let (mut others, opacity) =
                (self.clouds(), self.wave.forward.most_opacity(&Layer { entry: self.entry, component: cloud }));
            others.remove(index);
            // A saturated trough is wider than its cloud.
            let width_kms = cloud.fwhm_kms * (1.0 + opacity).log2().max(1.0).sqrt();
            let half = |side: f64| Component {
                offset_kms: cloud.offset_kms + side * 0.25 * width_kms,
                fwhm_kms: 0.45 * width_kms,
                ..cloud
            };
            let halves = [-1.0, 1.0].map(|side| at_opacity(self.wave, self.entry, half(side), opacity.min(1.5)));
            let has_changed = self.try_with(self.family.clone(), [&others[..], &halves].concat())
                || !others.is_empty() && self.try_with(self.family.clone(), others);
            index += usize::from(!has_changed);
        }
    }
}

/// A cloud of 1e16 cm⁻² that is no warmer than it must be to absorb in the entry's lines.
pub(super) fn cold_cloud(wave: Wave, entry: usize) -> Component {
    let (gas, cmb_k) = (&wave.context.molecular, cmb_k(wave.forward.v_lsr_kms));
    let clouds = WARMINGS
        .map(|warming| Component::from_values([gas.beam_arcsec, warming * cmb_k, 1e16, 0.7 * gas.fwhm_kms, 0.0], true));
    let opacity = |component: Component| wave.forward.most_opacity(&Layer { entry, component });
    let [.., warmest] = clouds;
    let least = FILLED_SHARE * opacity(warmest);
    clouds.into_iter().find(|&cloud| opacity(cloud) >= least).unwrap_or(warmest)
}

fn at_opacity(wave: Wave, entry: usize, cloud: Component, opacity: f64) -> Component {
    Component {
        column_cm2: cloud.column_cm2 * opacity / wave.forward.most_opacity(&Layer { entry, component: cloud }),
        ..cloud
    }
}

/// The cloud that gains most on top of the whole model. Away from the entry's own emission, it needs a true trough.
fn likeliest(
    wave: Wave,
    whole: &FixedModel,
    entry: usize,
    emits: bool,
    allowed: impl Fn(f64) -> bool,
) -> Option<Component> {
    let (forward, gas, objective) = (wave.forward, &wave.context.molecular, wave.against(whole));
    let cloud = at_opacity(wave, entry, cold_cloud(wave, entry), 0.5);
    let steps = (VELOCITY_REACH_KMS / (0.4 * gas.fwhm_kms)).min(2000.0) as i32;
    let offsets_kms = (-steps..=steps).map(|step| VELOCITY_REACH_KMS * f64::from(step) / f64::from(steps));
    let offsets_kms: Vec<f64> = offsets_kms.filter(|&kms| allowed(kms)).collect();
    let try_at = |&offset_kms: &f64| {
        let mut component = Component { offset_kms, ..cloud };
        let (deepest, depth_k) = deepest_channel(forward, whole, Layer { entry, component })?;
        let is_on_emission = emits
            && (offset_kms - gas.offset_kms).abs() < 2.0 * gas.fwhm_kms
            && forward.band.segment_of(deepest).continuum_k > 0.0;
        let level_k = if is_on_emission { whole.model_k()[deepest] } else { whole.model_k()[deepest].min(0.0) };
        let lack_k = level_k - whole.data_k[deepest];
        (lack_k > TROUGH_SIGMAS * whole.noise_k[deepest] && depth_k > 0.0).then(|| {
            component.column_cm2 *= f64::from(lack_k / depth_k).min(4.0);
            (objective.gain(&[Layer { entry, component }]), component)
        })
    };
    let trials = cores::map_batched(&offsets_kms, forward.batch([entry]), try_at).into_iter().flatten();
    let best = trials.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.filter(|(gain, _)| *gain > PROMISING_CLOUD_GAIN).map(|(_, component)| component)
}

/// Where a cloud takes most from the model, and how much.
fn deepest_channel(forward: &ForwardModel, whole: &FixedModel, cloud: Layer) -> Option<(usize, f32)> {
    Workspace::with(forward, |workspace| {
        workspace.evaluate(forward, whole.behind(), &[cloud]);
        workspace.channels().map(|channel| (channel, -workspace.values_k()[channel])).min_by(|a, b| b.1.total_cmp(&a.1))
    })
}
