//! Which lines are worth drawing, how far, and how finely.

use super::Component;
use super::model::{Extremes, ForwardModel, NEAR_KMS, Stretch, Table, reaching};
use crate::physics::{C_KMS, FWHM_PER_SIGMA, combined_kms, shifted_mhz};
use crate::source::Profile;
use crate::source::profile::{Gaussian, Shape};
use crate::survey::band::Segment;
use std::f32::consts::LN_2;
use std::ops::Range;

/// A strong line is cut off at this share of its peak.
const WING_SHARE: f32 = 3e-4;
/// Gas in a zone may absorb a core behind it, which is taken to be no hotter than this.
const HOT_CORE_K: f32 = 500.0;

/// For one component's lines in one strip.
pub(super) struct Sampling {
    /// The standard deviation of a Gaussian of their width, in channels, at the two ends of the strip.
    sigmas: [f32; 2],
    least_tau: f32,
    /// A line whose peak is under this cannot be seen.
    pub cull_tau: f32,
}

impl Sampling {
    /// `least_tau` is the opacity that would just show in a channel.
    #[inline(always)]
    pub fn new(gas: &Component, strip: &Segment, least_tau: f32) -> Self {
        let per_mhz = gas.fwhm_kms / (FWHM_PER_SIGMA * C_KMS * strip.step_mhz);
        let sigmas = strip.range_mhz().map(|mhz| (per_mhz * mhz) as f32);
        // A line narrower than a channel is diluted.
        Self { sigmas, least_tau, cull_tau: least_tau / (2.5 * sigmas[1] / gas.profile.peak() as f32).min(1.0) }
    }

    /// The standard deviation of a Gaussian as sharp as the thickest line's sides, and how far lines reach.
    #[inline(always)]
    pub fn in_channels(&self, profile: &Profile, most_tau: f32) -> [f32; 2] {
        let steepening = (1.0 + 0.8 * rough_ln(1.0 + most_tau)).sqrt();
        let [detail, reach] = if profile.is_gaussian() {
            let wing_tau = (0.5 * self.least_tau).min(0.01).max(WING_SHARE * most_tau.min(1.0));
            [1.0, (2.0 * rough_ln(most_tau / wing_tau).max(1.0)).sqrt()]
        } else {
            let extent = profile.extent();
            [extent.detail, extent.reach].map(|u| u / Gaussian.extent().detail)
        };
        [detail * self.sigmas[0] / steepening, reach * self.sigmas[1]]
    }
}

impl Extremes {
    /// The opacity under which a line cannot be seen.
    #[inline(always)]
    pub fn least_tau(&self, gas: &Component) -> f32 {
        let t_ex_k = gas.t_ex_k as f32;
        if gas.foreground {
            return self.floor_k / t_ex_k.max(self.backlight_k(gas) + self.brightest_k);
        }
        self.floor_k * self.dilution(gas) / t_ex_k.max(self.backlight_k(gas))
    }

    /// The same for gas in a zone.
    #[inline(always)]
    pub fn least_zoned_tau(&self, gas: &Component) -> f32 {
        let filling = if gas.foreground { 1.0 } else { 1.0 / self.dilution(gas) };
        let behind_k = (filling * HOT_CORE_K).min(self.backlight_k(gas) + self.brightest_k);
        self.floor_k / behind_k.max(filling * gas.t_ex_k as f32)
    }

    #[inline(always)]
    fn backlight_k(&self, gas: &Component) -> f32 {
        let stated_k = gas.continuum.map_or(0.0, |continuum| continuum.brightness_k(self.middle_mhz.into()));
        self.most_backlight_k + stated_k as f32
    }

    #[inline(always)]
    fn dilution(&self, gas: &Component) -> f32 {
        1.0 + self.least_beam_arcsec2 / (gas.size_arcsec as f32).powi(2)
    }
}

/// The strips of a stretch that a component's lines may reach, each with those lines.
pub(super) struct StripsReached<'a> {
    strips: &'a [Segment],
    table: &'a Table,
    /// Indices of the strips if `is_far`, else of the table's list of near ones.
    turns: Range<usize>,
    is_far: bool,
    velocity_kms: f64,
    reach_kms: f64,
    /// The least that a rest frequency is multiplied by.
    reddest: f64,
    /// The lines before this one are behind us.
    passed: usize,
}

impl ForwardModel {
    #[inline(always)]
    pub(super) fn strips_reached<'a>(
        &'a self,
        table: &'a Table,
        gas: &Component,
        stretch: &Stretch,
    ) -> StripsReached<'a> {
        let velocity_kms = combined_kms(self.v_lsr_kms, gas.offset_kms);
        let reach_kms = gas.profile.reach_widths() * gas.fwhm_kms;
        let is_far = gas.offset_kms.abs() + reach_kms > NEAR_KMS;
        let first_near = |strip: usize| table.near.partition_point(|(index, _)| *index < strip);
        let turns = if is_far { stretch.clone() } else { first_near(stretch.start)..first_near(stretch.end) };
        let reddest = shifted_mhz(1.0, combined_kms(velocity_kms, reach_kms));
        StripsReached { strips: &self.strips, table, turns, is_far, velocity_kms, reach_kms, reddest, passed: 0 }
    }
}

impl Iterator for StripsReached<'_> {
    type Item = (usize, Range<usize>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (turn, rest_mhz) = (self.turns.next()?, &self.table.rest_mhz);
            let (index, near) =
                if self.is_far { (turn, self.passed..rest_mhz.len()) } else { self.table.near[turn].clone() };
            let strip = &self.strips[index];
            // A cloud's few lines miss most strips, which this sees without a search.
            if rest_mhz.get(near.start).is_some_and(|rest_mhz| rest_mhz * self.reddest <= strip.range_mhz()[1]) {
                let lines = reaching(&rest_mhz[near.clone()], strip, self.velocity_kms, self.reach_kms);
                self.passed = near.start + lines.start;
                return Some((index, self.passed..near.start + lines.end));
            }
        }
    }
}

/// Within 0.06 of the logarithm.
#[inline(always)]
fn rough_ln(x: f32) -> f32 {
    (x.to_bits() as f32 / 8_388_608.0 - 127.0) * LN_2
}
