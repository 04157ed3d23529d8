//! The table of lines: each peak, and what makes it.

use super::findings::{Carrier, Feature};
use crate::catalog::Entry;
use crate::forward::{ForwardModel, Workspace, line_opacity};
use crate::identify::joint::{OWN_SHARE, SEEN_SIGMAS, TELLING_SIGMAS};
use crate::inference::{FixedModel, Likelihood, NullDistribution};
use crate::physics::{C_KMS, FWHM_PER_SIGMA, combined_kms, shifted_mhz};
use crate::source::Layer;
use crate::survey::band::{BLOCK, Segment};
use crate::survey::smooth::{self, Triangle};
use crate::{cores, peaks};

const DATA_SIGMAS: f32 = 4.0;
/// A peak that only the model picks out is faint if its carrier gives it less than this.
const MODEL_SIGMAS: f64 = 2.5;

/// Smaller contributions are not listed.
const LISTED_SHARE: f64 = 0.05;
/// So many peaks are worth lending to another core.
const PIECE_PEAKS: usize = 100;

pub struct Lines<'a> {
    pub forward: &'a ForwardModel,
    pub entries: &'a [Entry],
    /// The data, and the whole model.
    pub fixed: &'a FixedModel,
    pub fwhm_kms: f64,
}

/// A peak, as a fractional channel, with the smoothed data there.
struct Summit {
    channel: f64,
    around: Triangle,
    height_k: f32,
    noise_k: f32,
}

impl Lines<'_> {
    /// The peaks of the data and, for the joint method, the further peaks of the model that it bears out.
    pub fn table(&self, layers: &[Layer], is_joint: bool) -> Vec<Feature> {
        let summits = self.summits(is_joint);
        let mut emitting: Vec<Layer> = layers.iter().filter(|layer| !layer.component.foreground).copied().collect();
        emitting.sort_by_key(|layer| layer.entry);
        let by_entry: Vec<&[Layer]> = emitting.chunk_by(|a, b| a.entry == b.entry).collect();
        let parts = cores::map(&by_entry, |layers| self.shares(layers, &summits));
        let mut shares: Vec<Vec<(&[Layer], f64)>> = vec![Vec::new(); summits.len()];
        for (layers, parts) in by_entry.into_iter().zip(parts) {
            parts.into_iter().for_each(|(summit, share)| shares[summit].push((layers, share)));
        }
        shares.iter_mut().for_each(|shares| shares.sort_by(|a, b| b.1.total_cmp(&a.1)));
        let peaks: Vec<_> = summits.iter().zip(shares).collect();
        let mut lines =
            cores::map_batched(&peaks, PIECE_PEAKS, |(summit, shares)| self.feature(summit, shares, is_joint));
        drop_marginal_names(&mut lines);
        lines
    }

    /// The summits to which some layers contribute, each with their share of its height.
    fn shares(&self, layers: &[Layer], summits: &[Summit]) -> Vec<(usize, f64)> {
        Workspace::with(self.forward, |workspace| {
            workspace.evaluate(self.forward, self.fixed.behind(0), layers);
            let first_in = |block: usize| summits.partition_point(|summit| summit.block() < block);
            let share = |index: usize| {
                (
                    index,
                    f64::from(
                        summits[index].around.mean(|channel| workspace.values_k()[channel]) / summits[index].height_k,
                    ),
                )
            };
            let touched = workspace
                .blocks()
                .chunk_by(|a, b| a + 1 == *b)
                .flat_map(|run| first_in(run[0])..first_in(run[run.len() - 1] + 1));
            touched.map(share).filter(|(_, share)| *share >= LISTED_SHARE).collect()
        })
    }

    fn summits(&self, with_model_peaks: bool) -> Vec<Summit> {
        let (band, FixedModel { data_k, noise_k, .. }, model_k) =
            (&self.forward.band, self.fixed, self.fixed.model_k());
        let left_over =
            smooth::each(band, self.fwhm_kms, |around| around.significance(|c| (data_k[c] - model_k[c]) / noise_k[c]));
        let scatter = NullDistribution::new(band, self.fwhm_kms, &left_over).scatter;
        let smooth_k = smooth::each(band, self.fwhm_kms, |around| around.mean(|channel| data_k[channel]));
        // Smoothing lowers the noise, though less than it would if the channels were independent.
        let lowered = smooth::each(band, self.fwhm_kms, |around| (scatter / around.significance(|_| 1.0)).min(1.0));
        let in_segment = |segment: &Segment| {
            let noise_at = |index: usize| noise_k[segment.start + index] * lowered[segment.start + index];
            let summit = |values_k: &[f32], index: usize| {
                let [before, top, after] = [index - 1, index, index + 1].map(|index| f64::from(values_k[index]));
                let channel = (segment.start + index) as f64
                    + (0.5 * (after - before) / (2.0 * top - before - after).max(1e-30)).clamp(-0.49, 0.49);
                let around = Triangle::new(segment, self.fwhm_kms, segment.start + index);
                Summit { channel, around, height_k: smooth_k[segment.start + index], noise_k: noise_at(index) }
            };
            let window_k: Vec<f32> = smooth_k[segment.channels()].iter().map(|k| k.max(0.0)).collect();
            let seen = peaks::find(&window_k, |index| DATA_SIGMAS * noise_at(index), 0.5);
            let mut seen: Vec<Summit> = seen.iter().map(|peak| summit(&window_k, peak.index)).collect();
            if with_model_peaks {
                let is_further = |ours: &Summit| {
                    let next = seen
                        .partition_point(|theirs| theirs.channel < ours.channel - 0.5 * f64::from(ours.around.fwhm));
                    seen.get(next)
                        .is_none_or(|theirs| theirs.channel > ours.channel + 0.5 * f64::from(ours.around.fwhm))
                };
                let is_borne_out = |ours: &Summit| {
                    let expected_k = ours.around.mean(|channel| model_k[channel]);
                    ours.height_k >= (SEEN_SIGMAS * ours.noise_k).max(0.5 * expected_k)
                        && expected_k >= TELLING_SIGMAS * ours.noise_k
                };
                let window_k = &model_k[segment.channels()];
                let expected = peaks::find(window_k, noise_at, 0.5);
                let further = expected.iter().map(|peak| summit(window_k, peak.index)).filter(is_further);
                seen.extend(further.filter(is_borne_out).collect::<Vec<Summit>>());
            }
            seen
        };
        let mut summits: Vec<Summit> = cores::map(&band.segments, in_segment).into_iter().flatten().collect();
        summits.sort_by(|a, b| a.channel.total_cmp(&b.channel));
        summits
    }

    /// The largest of the `shares` comes first.
    fn feature(&self, summit: &Summit, shares: &[(&[Layer], f64)], is_joint: bool) -> Feature {
        let freq_mhz = self.forward.band.segment_of(summit.block() * BLOCK).freq_mhz(summit.channel);
        let reading = |share: f32| {
            if is_joint { Likelihood::asymmetric_reading(share * summit.height_k / summit.noise_k) } else { 1.0 }
        };
        let carrier = shares.first().filter(|(_, share)| *share as f32 >= OWN_SHARE * reading(*share as f32)).and_then(
            |&(layers, share)| {
                let (line, opacity) = self.strongest_line(layers, freq_mhz)?;
                let error_k =
                    summit.around.mean(|channel| (self.fixed.data_k[channel] - self.fixed.model_k()[channel]).abs());
                let score = f64::from(1.0 - error_k / summit.height_k).max(0.0);
                Some(Carrier { entry: layers[0].entry, line, share, opacity, score })
            },
        );
        let others =
            shares.iter().skip(usize::from(carrier.is_some())).map(|(layers, share)| (layers[0].entry, *share));
        let (peak_k, snr) = (summit.height_k.into(), (summit.height_k / summit.noise_k).into());
        Feature { freq_mhz, peak_k, snr, others: others.collect(), carrier }
    }

    /// The transition of one entry's layers that gives most at a frequency, and its opacity in the layer that does.
    pub fn strongest_line(&self, layers: &[Layer], freq_mhz: f64) -> Option<(usize, f64)> {
        let (entry, segment) = (&self.entries[layers[0].entry], self.forward.band.segment_at(freq_mhz)?);
        let mut best = None;
        for Layer { component, .. } in layers {
            let rest_mhz = freq_mhz / shifted_mhz(1.0, combined_kms(self.forward.v_lsr_kms, component.offset_kms));
            let sigma_mhz =
                rest_mhz / C_KMS * component.fwhm_kms.hypot(self.fwhm_kms.max(segment.step_kms())) / FWHM_PER_SIGMA;
            let first = entry.lines.partition_point(|line| line.rest_mhz < rest_mhz - 8.0 * sigma_mhz);
            let near = entry
                .lines
                .iter()
                .enumerate()
                .skip(first)
                .take_while(|(_, line)| line.rest_mhz < rest_mhz + 8.0 * sigma_mhz);
            for (index, line) in near {
                let opacity = line_opacity(entry, line, component);
                let nearness = (-0.5 * ((line.rest_mhz - rest_mhz) / sigma_mhz).powi(2)).exp();
                let brightness =
                    component.filling(segment.beam.arcsec(freq_mhz)) * component.t_ex_k * nearness * opacity
                        / (1.0 + opacity);
                if best.is_none_or(|(most, _)| brightness > most) {
                    best = Some((brightness, (index, opacity)));
                }
            }
        }
        best.map(|(_, found)| found)
    }
}

/// A peak that is faint, or of which its carrier has barely enough, is named only if that entry has no better one.
fn drop_marginal_names(lines: &mut Vec<Feature>) {
    let share = |line: &Feature| line.carrier.as_ref().map_or(0.0, |carrier| carrier.share);
    let is_faint = |line: &Feature| line.snr < DATA_SIGMAS.into() && line.snr * share(line) < MODEL_SIGMAS;
    let is_marginal = |line: &Feature| is_faint(line) || share(line) < OWN_SHARE.into();
    let named = super::carriers(lines.iter().filter(|line| !is_marginal(line)));
    for line in lines.iter_mut().filter(|line| is_marginal(line)) {
        if let Some(Carrier { entry, share, .. }) = line.carrier.take_if(|carrier| named.contains(&carrier.entry)) {
            line.others.insert(0, (entry, share));
        }
    }
    lines.retain(|line| line.carrier.is_some() || line.snr >= DATA_SIGMAS.into());
}

impl Summit {
    fn block(&self) -> usize {
        (self.channel + 0.5) as usize / BLOCK
    }
}
