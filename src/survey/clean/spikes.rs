//! Finds spikes: single channels that stand far from their neighbours, in a spectrum whose lines cannot be so narrow.

use super::floor::quiet_noise_k;
use crate::cores;
use crate::survey::Window;
use crate::survey::noise::quantile;
use std::collections::BTreeMap;

/// The noise and the level are measured in blocks of this many channels.
const BLOCK: usize = 256;
/// A spike, and a line whose shape counts as evidence, stand this many σ out.
const STRONG: f32 = 8.0;
/// The neighbours of a peak, over the peak. A line narrower than a channel cannot pass 0.5, however it falls.
const RESOLVED: f32 = 0.55;
/// No gas has lines as narrow as two channels of this width.
const FINER_THAN_ANY_LINE_KMS: f64 = 0.03;
/// With this correlation between neighbours, the spectrometer itself spreads any signal over several channels.
const SMOOTHED: f32 = 0.35;

/// Blanks each window's spikes, and gives their channels.
pub fn blank(windows: &mut [&mut Window]) -> Vec<Vec<usize>> {
    let suspects = cores::map(&*windows, |window| Suspects::of(window));
    // A cut-out has too few lines to judge by, so windows whose channels are about as wide are judged together.
    let kind = |window: &Window| window.step_kms().log2().round() as i32;
    let mut censuses = BTreeMap::<i32, Census>::new();
    for (window, suspects) in windows.iter().zip(&suspects) {
        *censuses.entry(kind(window)).or_default() += suspects.census;
    }
    let blank = |(window, suspects): (&mut &mut Window, Suspects)| {
        let spikes = if suspects.are_spikes(censuses[&kind(window)]) { suspects.channels } else { Vec::new() };
        spikes.iter().for_each(|&channel| window.temp_k[channel] = f32::NAN);
        spikes
    };
    windows.iter_mut().zip(suspects).map(blank).collect()
}

/// What a window's narrowest features are, and what its other lines say about them.
#[derive(Clone, Debug, Default)]
struct Suspects {
    /// The channels that stand alone.
    channels: Vec<usize>,
    /// The spectrometer cannot show a line in one channel.
    is_oversampled: bool,
    census: Census,
}

/// How many strong features there are of each shape. Windows with like channels add theirs up.
#[derive(Clone, Copy, Debug, Default)]
struct Census {
    up: usize,
    down: usize,
    narrow: usize,
    resolved: usize,
}

impl std::ops::AddAssign for Census {
    fn add_assign(&mut self, other: Self) {
        self.up += other.up;
        self.down += other.down;
        self.narrow += other.narrow;
        self.resolved += other.resolved;
    }
}

impl Suspects {
    fn of(window: &Window) -> Self {
        let (temp_k, mut found) = (&window.temp_k, Self::default());
        let (size, mut correlations) = (temp_k.len().div_ceil((temp_k.len() / BLOCK).max(1)).max(1), Vec::new());
        for (start, block) in (0..).step_by(size).zip(temp_k.chunks(size)) {
            let noise_k = quiet_noise_k(block) as f32;
            let Some(level_k) =
                quantile(&mut block.iter().step_by(4).copied().collect(), 0.5).filter(|_| noise_k > 0.0)
            else {
                continue;
            };
            correlations.extend(correlation(block));
            let mut channel = start;
            for run in block.chunk_by(|a, b| [a, b].iter().all(|temp| (*temp - level_k).abs() > 0.5 * STRONG * noise_k))
            {
                found.look_at(temp_k, channel..channel + run.len(), level_k, noise_k);
                channel += run.len();
            }
        }
        found.is_oversampled = window.step_kms() < FINER_THAN_ANY_LINE_KMS
            || quantile(&mut correlations, 0.25).is_some_and(|usual| usual > SMOOTHED);
        found
    }

    /// Looks at a quiet channel, or at a run of channels that stand out.
    fn look_at(&mut self, temp_k: &[f32], run: std::ops::Range<usize>, level_k: f32, noise_k: f32) {
        let at =
            |channel: usize, shift| temp_k.get(channel.wrapping_add_signed(shift)).map_or(f32::NAN, |k| k - level_k);
        let known = self.channels.len();
        for channel in run.clone() {
            let (peak, near) = (at(channel, 0), [at(channel, -1), at(channel, 1)]);
            let height = peak - 0.5 * (near[0] + near[1]);
            if height.abs() > STRONG * noise_k {
                let shoulder = 0.5 * (near[0] + near[1] - at(channel, -2) - at(channel, 2));
                if (shoulder / height).abs() < 0.2 && near.iter().all(|side| (peak - side) / height > 0.7) {
                    self.channels.push(channel);
                    *if height > 0.0 { &mut self.census.up } else { &mut self.census.down } += 1;
                }
            }
        }
        let top = run.max_by(|&a, &b| at(a, 0).abs().total_cmp(&at(b, 0).abs()));
        if let Some(top) = top.filter(|&top| self.channels.len() == known && at(top, 0).abs() > STRONG * noise_k) {
            let is_resolved = 0.5 * (at(top, -1) + at(top, 1)) / at(top, 0) > RESOLVED;
            *if is_resolved { &mut self.census.resolved } else { &mut self.census.narrow } += 1;
        }
    }

    /// Whether they are spikes. `census` is that of all windows with channels like these.
    fn are_spikes(&self, census: Census) -> bool {
        let Census { up, down, narrow, resolved } = census;
        // A few broad lines do not outvote many unresolved ones. But lines seldom point both ways, as spikes do.
        self.is_oversampled || (resolved >= 3 && resolved > 2 * narrow && (up <= 2 * resolved || up <= 6 * down))
    }
}

/// The correlation of neighbouring channels' noise, from the zigzag: smooth lines hardly change it.
fn correlation(temp_k: &[f32]) -> Option<f32> {
    let bend = |lag: usize| {
        let bends = temp_k.windows(2 * lag + 1).step_by(2).map(|k| (k[0] - 2.0 * k[lag] + k[2 * lag]).abs());
        quantile(&mut bends.collect(), 0.3).filter(|_| temp_k.len() >= 48)
    };
    // Their variances are 6 − 8ρ and 6, if only neighbours are correlated.
    Some(0.75 * (1.0 - (bend(1)? / bend(2)?).powi(2)))
}
