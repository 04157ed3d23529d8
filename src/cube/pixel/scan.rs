//! Finds the velocities of a pixel's gas, from what the model does not yet explain.

use crate::cube::plan::{Group, Kind, Plan, Role, Trial};
use crate::cube::template::Template;
use crate::inference::NullDistribution;
use crate::survey::band::Band;
use crate::survey::noise::quantile;

/// A peak of this significance is a feature. Noise makes one in about one spectrum of 10,000 channels in a hundred.
pub const FEATURE_SIGMAS: f32 = 4.5;
/// A velocity is judged by this many of each molecule's strongest lines.
const WITNESSES: usize = 6;
/// The logarithm of how much likelier gas is at a velocity at which it has been seen elsewhere in the map.
const FAMILIARITY: f64 = 3.0;
/// A velocity of this familiarity is about a line width from one at which gas has been seen.
const FAMILIAR: f64 = 0.8;
/// The logarithm of the Bayes factor that shows a further velocity to be no chance match with other molecules' lines.
const CONVINCING: f64 = 7.0;
/// A stack of lines that are each too weak to see gives a velocity if it has this significance.
const STACK_SIGMAS: f32 = 4.5;

pub struct Scan<'a> {
    plan: &'a Plan,
    band: &'a Band,
    /// Of a line at each channel.
    sigmas: Vec<f32>,
    /// The same, growing only as the logarithm above 3σ, so that one strong line cannot outvote many.
    tempered: Vec<f32>,
    /// The channels of the peaks and the troughs.
    pub features: Vec<usize>,
    /// Whether there is a continuum for gas to absorb.
    has_backlight: bool,
}

/// Where a pixel may have gas.
pub struct Velocity {
    pub kms: f64,
    /// False if it may be a chance match, and so is good only for molecules that the pixel already has.
    pub is_sure: bool,
}

/// How well some gas matches.
#[derive(Clone, Copy)]
pub struct Match<'a> {
    pub trial: &'a Trial,
    pub shift_kms: f64,
    pub sigmas: f32,
}

impl<'a> Scan<'a> {
    pub fn new(plan: &'a Plan, band: &'a Band, sigmas: Vec<f32>) -> Self {
        let (mut tempered, mut features) = (sigmas.clone(), Vec::new());
        for (at, value) in tempered.iter_mut().enumerate().filter(|(_, value)| value.abs() > 3.0) {
            let beside = [at.wrapping_sub(1), at + 1].map(|at| sigmas.get(at).map_or(0.0, |other| other.abs()));
            features.extend((value.abs() > FEATURE_SIGMAS.max(beside[0]) && value.abs() >= beside[1]).then_some(at));
            *value = (3.0 + 3.0 * (value.abs() / 3.0).ln()).copysign(*value);
        }
        let has_backlight = band.segments.iter().any(|segment| segment.continuum_k > 0.0);
        Self { plan, band, sigmas, tempered, features, has_backlight }
    }

    /// Whether it could be noise about zero.
    pub fn is_quiet(&self) -> bool {
        self.features.is_empty() && self.sigmas.iter().sum::<f32>().abs() < 0.25 * self.sigmas.len() as f32
    }

    /// The trials that could show in this pixel.
    fn trials(&self, group: &'a Group) -> impl Iterator<Item = &'a Trial> + Clone {
        let can_absorb = self.has_backlight || group.role == Role::Cloud;
        group.trials.iter().filter(move |trial| can_absorb || trial.kind != Kind::Absorbing)
    }

    /// Steps of a third of a line's width.
    fn grid_kms(&self, [low, high]: [f64; 2]) -> impl Iterator<Item = f64> + Clone + use<> {
        let count = (3.0 * (high - low) / self.plan.fwhm_kms).ceil().clamp(1.0, 5000.0);
        (0..=count as usize).map(move |step| low + (high - low) * step as f64 / count)
    }

    /// A group's best match within a line width of a velocity of the pixel, or as near that as its bounds allow.
    pub fn near(&self, group: &'a Group, velocity_kms: f64) -> Option<Match<'a>> {
        let (centre_kms, [low, high]) = (velocity_kms - group.home.offset_kms, group.shifts_kms());
        let shifts_kms =
            self.grid_kms([-1.0, 1.0].map(|side| (centre_kms + side * self.plan.fwhm_kms).clamp(low, high)));
        let matches = self.trials(group).flat_map(|trial| self.along(trial, shifts_kms.clone()));
        let merit = |at: &Match| {
            f64::from(at.sigmas) * (1.0 - 0.2 * ((at.shift_kms - centre_kms) / self.plan.fwhm_kms).powi(2).min(1.0))
        };
        matches.max_by(|a, b| merit(a).total_cmp(&merit(b)))
    }

    /// A trial's matches at every velocity that its group's bounds allow.
    pub fn anywhere(&self, group: &Group, trial: &'a Trial) -> Vec<Match<'a>> {
        self.along(trial, self.grid_kms(group.shifts_kms())).collect()
    }

    pub fn along(&self, trial: &'a Trial, shifts_kms: impl Iterator<Item = f64>) -> impl Iterator<Item = Match<'a>> {
        shifts_kms.map(move |shift_kms| Match {
            trial,
            shift_kms,
            sigmas: trial.template.filter(&self.tempered, shift_kms),
        })
    }

    fn sources(&self) -> impl Iterator<Item = &'a Group> + Clone + use<'a> {
        self.plan.groups.iter().filter(|group| group.role == Role::Source)
    }

    /// The likeliest velocity at which there is gas, besides those `tried`. Gas has been `found` at some of them,
    /// in the groups that are `on`.
    pub fn velocity_kms(&self, tried_kms: &[f64], found_kms: &[f64], on: &[usize]) -> Option<Velocity> {
        let is_new = |kms: f64| tried_kms.iter().all(|tried| (kms - tried).abs() > 0.5 * self.plan.fwhm_kms);
        let signs = [1.0, -1.0].into_iter().filter(|&sign| sign > 0.0 || self.has_backlight);
        let of_lines =
            signs.filter_map(|sign| self.of_lines(sign, &is_new, found_kms, on)).max_by(|a, b| a.1.total_cmp(&b.1));
        let is_sure =
            |kms: f64, odds: f64| found_kms.is_empty() || odds > CONVINCING || self.familiarity(kms) > FAMILIAR;
        let of_stacks = || self.features.is_empty().then(|| self.of_stacks(&is_new)).flatten();
        let of_lines = of_lines.map(|(kms, odds)| Velocity { kms, is_sure: is_sure(kms, odds) });
        of_lines.or_else(|| of_stacks().map(|kms| Velocity { kms, is_sure: is_sure(kms, 0.0) }))
    }

    /// From the lines that stand out, with the logarithm of its odds.
    ///
    /// A line counts by how rarely this spectrum has one as strong, so that a forest of other lines proves nothing.
    fn of_lines(
        &self,
        sign: f32,
        is_new: &impl Fn(f64) -> bool,
        found_kms: &[f64],
        on: &[usize],
    ) -> Option<(f64, f64)> {
        let features: Vec<usize> = self.features.iter().copied().filter(|&at| sign * self.sigmas[at] > 0.0).collect();
        if features.is_empty() {
            return None;
        }
        let sample: Vec<f32> = self.sigmas.iter().step_by(self.sigmas.len() / 2000 + 1).map(|z| sign * z).collect();
        let null = NullDistribution::new(self.band, self.plan.fwhm_kms, &sample);
        // For each molecule: its templates, its home's velocity, and how far it may move from that.
        let mut voters: Vec<(Vec<&Template>, f64, [f64; 2])> = Vec::new();
        for group in self.sources() {
            let trials = self.trials(group).filter(|trial| trial.template.sign == sign && trial.kind != Kind::Home);
            voters.push((trials.map(|trial| &trial.template).collect(), group.home.offset_kms, group.shifts_kms()));
        }
        let reach = voters.iter().fold([f64::MAX, f64::MIN], |[low, high], (_, home, [down, up])| {
            [low.min(home + down), high.max(home + up)]
        });
        // Lines that the reference pixel has and the model lacks say where the gas is, too.
        let foreign = self.plan.foreign.iter().filter(|_| sign > 0.0 && found_kms.is_empty());
        voters.extend(foreign.map(|(template, home_kms)| (vec![template], *home_kms, reach.map(|end| end - home_kms))));
        let witnesses = |kms: f64| {
            let free =
                voters.iter().filter(move |(_, home, [low, high])| (low - 1e-6..high + 1e-6).contains(&(kms - home)));
            free.map(move |(templates, home_kms, _)| (templates, kms - home_kms))
        };
        let evidence = |kms: f64| {
            let (mut sum, mut has_feature) = (0.0, false);
            for (templates, shift_kms) in witnesses(kms) {
                // The mean over its temperatures, and over how many of its strongest lines are seen.
                let (mut factors, mut count) = (0.0, 0.0);
                for template in templates {
                    let mut product = 1.0;
                    for value in
                        template.lines.iter().filter_map(|line| line.read(&self.sigmas, shift_kms)).take(WITNESSES)
                    {
                        product *= null.factor(sign * value);
                        (factors, count) = (factors + product, count + 1.0);
                        has_feature |= sign * value > 0.9 * FEATURE_SIGMAS;
                    }
                }
                sum += if count > 0.0 { (0.5 + 0.5 * factors / count).ln() } else { 0.0 };
            }
            has_feature.then_some((kms, sum + FAMILIARITY * self.familiarity(kms)))
        };
        let scan = self.grid_kms(reach).filter(|&kms| is_new(kms)).filter_map(evidence);
        let (kms, odds) = scan.max_by(|a, b| a.1.total_cmp(&b.1))?;
        // With one line or two in the band, no coincidence is convincing. But then they should be most of what is left.
        let is_most = || {
            let is_at = |template: &Template, lines: usize, shift_kms: f64, channel: usize| {
                template
                    .lines
                    .iter()
                    .take(lines)
                    .any(|line| line.apart_kms(channel, shift_kms) < 0.7 * self.plan.fwhm_kms)
            };
            let is_foreign = |&channel: &usize| {
                let (template, home_kms) = self.plan.foreign.as_ref()?;
                found_kms.iter().find(|&&found| is_at(template, usize::MAX, found - home_kms, channel))
            };
            let left: Vec<usize> = features.iter().copied().filter(|channel| is_foreign(channel).is_none()).collect();
            let is_ours = |&&channel: &&usize| {
                // Some molecule or other has a line on any feature, at some velocity. So it must be one that this pixel
                // has, or at a velocity that the map has.
                let groups = self.plan.groups.iter().enumerate().filter(|(_, group)| group.role == Role::Source);
                let mut likely = groups.filter(|(index, _)| on.contains(index) || self.familiarity(kms) > FAMILIAR);
                likely.any(|(_, group)| {
                    let mut trials = self.trials(group).filter(|trial| trial.template.sign == sign);
                    trials.any(|trial| is_at(&trial.template, WITNESSES, kms - group.home.offset_kms, channel))
                })
            };
            let ours = left.iter().filter(is_ours).count();
            ours > 0 && 2 * ours >= left.len()
        };
        (found_kms.is_empty() || odds > CONVINCING || is_most()).then_some((kms, odds))
    }

    /// From 1 at a velocity at which gas has been seen, to 0 far from any.
    fn familiarity(&self, kms: f64) -> f64 {
        let widths =
            self.plan.known_kms.iter().map(|known| (kms - known).abs() / self.plan.fwhm_kms).fold(f64::MAX, f64::min);
        (-0.25 * widths * widths).exp()
    }

    /// From the matched filters, where no single line stands out.
    fn of_stacks(&self, is_new: &impl Fn(f64) -> bool) -> Option<f64> {
        let mut best = (STACK_SIGMAS, None);
        for group in self.sources() {
            for trial in self.trials(group).filter(|trial| trial.kind != Kind::Home) {
                let matches = self.anywhere(group, trial);
                if matches.iter().all(|at| at.sigmas < best.0) {
                    continue;
                }
                // Weak lines of other molecules lift the filter at every velocity.
                let usual = quantile(&mut matches.iter().map(|at| at.sigmas).collect(), 0.5).unwrap_or(0.0).max(0.0);
                for at in matches.iter().filter(|at| is_new(group.home.offset_kms + at.shift_kms)) {
                    if at.sigmas - usual > best.0 {
                        best = (at.sigmas - usual, Some(group.home.offset_kms + at.shift_kms));
                    }
                }
            }
        }
        best.1
    }

    /// Whether the reference pixel's unmapped lines are here, at a velocity.
    pub fn shows_foreign(&self, kms: f64) -> bool {
        let foreign = self.plan.foreign.as_ref();
        foreign.is_some_and(|(template, home_kms)| template.filter(&self.tempered, kms - home_kms) > FEATURE_SIGMAS)
    }
}
