//! The table of lines: each peak and trough, and what makes it.

use super::findings::{Carrier, Feature};
use super::summits::{self, PEAK_SIGMAS, Summit};
use crate::catalog::Entry;
use crate::cores;
use crate::forward::{ForwardModel, Workspace, line_opacity};
use crate::identify::joint::OWN_SHARE;
use crate::inference::{FixedModel, Likelihood};
use crate::physics::{C_KMS, FWHM_PER_SIGMA, combined_kms, shifted_mhz};
use crate::source::Layer;
use crate::survey::band::BLOCK;

/// A peak that only the model picks out is faint if its carrier gives it less than this.
const MODEL_SIGMAS: f64 = 2.2;

/// Summits that are further apart than this many line widths keep their own rows, whatever makes them.
const HORNS_FWHM: f64 = 1.05;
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

/// The summits to which some layers contribute, each with their share of its height.
type Shares = Vec<(usize, f64)>;

/// One line of one layer.
struct Transition {
    layer: usize,
    line: usize,
    opacity: f64,
}

impl Lines<'_> {
    /// The peaks of the data. For the joint method also its shoulders and troughs, and those of the model that it bears out.
    pub fn table(&self, layers: &[Layer], is_joint: bool) -> Vec<Feature> {
        let summits = summits::find(&self.forward.band, self.fixed, self.fwhm_kms, is_joint);
        let kind = |layer: &Layer| (layer.entry, layer.component.foreground);
        let mut layers = layers.to_vec();
        layers.sort_by_key(kind);
        let groups: Vec<&[Layer]> = layers.chunk_by(|a, b| kind(a) == kind(b)).collect();
        let parts = cores::map(&groups, |layers| match layers[0].component.foreground {
            true => self.shares_of_clouds(layers, &summits),
            false => self.shares(layers, &summits),
        });
        let mut shares: Vec<Vec<(&[Layer], f64)>> = vec![Vec::new(); summits.len()];
        for (layers, parts) in groups.into_iter().zip(parts) {
            for (summit, share) in parts {
                match shares[summit].last_mut().filter(|(others, _)| others[0].entry == layers[0].entry) {
                    Some(same) => *same = (if share > same.1 { layers } else { same.0 }, share + same.1),
                    None => shares[summit].push((layers, share)),
                }
            }
        }
        shares.iter_mut().for_each(|shares| shares.sort_by(|a, b| b.1.total_cmp(&a.1)));
        let peaks: Vec<_> = summits.iter().zip(shares).collect();
        let rows = cores::map_batched(&peaks, PIECE_PEAKS, |(summit, shares)| self.feature(summit, shares, is_joint));
        let mut lines = join_horns(&rows, self.fwhm_kms);
        drop_marginal_names(&mut lines);
        lines
    }

    /// Clouds do not add to the rest, so their part is what the model would lack without them.
    fn shares_of_clouds(&self, clouds: &[Layer], summits: &[Summit]) -> Shares {
        let clear = self.fixed.without(self.forward, clouds);
        let share = |summit: &Summit| {
            f64::from(summit.around.mean(|at| self.fixed.model_k()[at] - clear.model_k()[at]) / summit.height_k)
        };
        summits.iter().map(share).enumerate().filter(|(_, share)| *share >= LISTED_SHARE).collect()
    }

    fn shares(&self, layers: &[Layer], summits: &[Summit]) -> Shares {
        Workspace::with(self.forward, |workspace| {
            workspace.evaluate(self.forward, self.fixed.behind(), layers);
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

    /// The row, and which of its carrier's layers makes it. The largest of the `shares` comes first.
    fn feature(&self, summit: &Summit, shares: &[(&[Layer], f64)], is_joint: bool) -> (Feature, Option<usize>) {
        let freq_mhz = self.forward.band.segment_of(summit.block() * BLOCK).freq_mhz(summit.channel);
        let (peak_k, snr) = (summit.height_k.into(), summit.height_k.abs() / summit.noise_k);
        let is_owner =
            |share: f32| share >= OWN_SHARE * if is_joint { Likelihood::asymmetric_reading(share * snr) } else { 1.0 };
        let owner = shares.first().filter(|(_, share)| is_owner(*share as f32));
        let (carrier, layer): (Option<Carrier>, _) = owner
            .and_then(|&(layers, share)| {
                let Transition { layer, line, opacity } = self.transition(layers, freq_mhz)?;
                let error_k = summit.around.mean(|at| (self.fixed.data_k[at] - self.fixed.model_k()[at]).abs());
                let score = f64::from(1.0 - error_k / summit.height_k.abs()).max(0.0);
                Some((Carrier { entry: layers[0].entry, line, share, opacity, score }, layer))
            })
            .unzip();
        let others =
            shares.iter().skip(usize::from(carrier.is_some())).map(|(layers, share)| (layers[0].entry, *share));
        (Feature { freq_mhz, peak_k, snr: snr.into(), others: others.collect(), carrier }, layer)
    }

    /// The line of one entry's layers that gives most at a frequency, and its opacity in the layer that does.
    pub fn strongest_line(&self, layers: &[Layer], freq_mhz: f64) -> Option<(usize, f64)> {
        self.transition(layers, freq_mhz).map(|found| (found.line, found.opacity))
    }

    fn transition(&self, layers: &[Layer], freq_mhz: f64) -> Option<Transition> {
        let (entry, segment) = (&self.entries[layers[0].entry], self.forward.band.segment_at(freq_mhz)?);
        let mut best: Option<(f64, Transition)> = None;
        for (layer, Layer { component, .. }) in layers.iter().enumerate() {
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
                if best.as_ref().is_none_or(|(most, _)| brightness > *most) {
                    best = Some((brightness, Transition { layer, line: index, opacity }));
                }
            }
        }
        best.map(|(_, found)| found)
    }
}

/// Neighbouring summits that one line of one layer makes are its horns. They become one row, midway between them.
fn join_horns(rows: &[(Feature, Option<usize>)], fwhm_kms: f64) -> Vec<Feature> {
    let line = |row: &Feature| row.carrier.as_ref().map(|carrier| (carrier.entry, carrier.line));
    let are_horns = |(a, a_layer): &(Feature, Option<usize>), (b, b_layer): &(Feature, Option<usize>)| {
        let widths = C_KMS * (b.freq_mhz / a.freq_mhz - 1.0) / fwhm_kms;
        // A trough beside a peak has eaten into it.
        let reach = if a.peak_k * b.peak_k < 0.0 {
            0.5 * HORNS_FWHM
        } else if a_layer == b_layer {
            HORNS_FWHM
        } else {
            0.0
        };
        line(a).is_some() && line(a) == line(b) && widths < reach
    };
    let joined = |horns: &[(Feature, Option<usize>)]| {
        let highest = horns.iter().map(|(row, _)| row).max_by(|a, b| a.snr.total_cmp(&b.snr))?;
        // A bump in the wing of a line does not move its centre.
        let mut tall = horns.iter().map(|(row, _)| row).filter(|row| (row.peak_k / highest.peak_k).abs() > 0.3);
        let first_mhz = tall.next()?.freq_mhz;
        let last_mhz = tall.next_back().map_or(first_mhz, |row| row.freq_mhz);
        Some(Feature { freq_mhz: first_mhz.midpoint(last_mhz), ..highest.clone() })
    };
    rows.chunk_by(are_horns).filter_map(joined).collect()
}

/// A peak that is faint, or of which its carrier has barely enough, is named only if that entry has no better one.
fn drop_marginal_names(lines: &mut Vec<Feature>) {
    let share = |line: &Feature| line.carrier.as_ref().map_or(0.0, |carrier| carrier.share);
    let is_faint = |line: &Feature| line.snr < PEAK_SIGMAS.into() && line.snr * share(line) < MODEL_SIGMAS;
    let is_marginal = |line: &Feature| is_faint(line) || share(line) < OWN_SHARE.into();
    let named = super::carriers(lines.iter().filter(|line| !is_marginal(line)));
    for line in lines.iter_mut().filter(|line| is_marginal(line)) {
        if let Some(Carrier { entry, share, .. }) = line.carrier.take_if(|carrier| named.contains(&carrier.entry)) {
            line.others.insert(0, (entry, share));
        }
    }
    lines.retain(|line| line.carrier.is_some() || line.snr >= PEAK_SIGMAS.into());
}
