//! Finds steps in the baseline, as between the parts of a spectrometer or the tunings of a survey, and takes them out.
//!
//! A step is a lasting change of the floor that happens from one channel to the next. The edge of a line is gradual, and
//! the floor comes back after it.

use super::floor::{ANY_SIDE, Floor, quiet_noise_k};
use crate::cores;
use crate::survey::Window;
use crate::survey::noise::quantile;

/// The floor is sampled in blocks of this many channels, and must last for `LASTING` blocks on each side of a step.
const BLOCK: usize = 32;
const LASTING: usize = 8;
/// In σ of one channel.
const LEAST_STEP: f32 = 1.0;
/// The channels on each side that show whether a change is sudden, and by how many σ their means must differ.
const NEAR: usize = 8;
const LEAST_SUDDEN: f32 = 2.5;
/// A plateau up to this wide may be a galaxy's line.
const WIDEST_LINE_KMS: f64 = 2000.0;

#[derive(Clone, Copy, Debug)]
struct Change {
    /// The first channel after it.
    channel: usize,
    /// The floor before and after.
    levels_k: [f32; 2],
    is_sudden: bool,
    /// Few lines lie on either side, so both levels are sure.
    is_clear: bool,
    /// It and a neighbour may be the two edges of one line.
    is_paired: bool,
}

/// Gives, for each window, the first channel after each step that was taken out.
pub fn remove(windows: &mut [&mut Window]) -> Vec<Vec<usize>> {
    let found = cores::map(&*windows, |window| paired(window));
    let all = || found.iter().flatten();
    // A step under a line cannot be seen to be sudden. Where many are, the other changes are taken for steps too.
    let sudden = all().filter(|change| change.is_sudden && !change.is_paired).count();
    let are_common = sudden >= 2 && 8 * sudden >= all().count();
    let is_step = |change: &&Change| match are_common {
        true => change.is_sudden || !change.is_paired,
        false => change.is_sudden && change.is_clear && !change.is_paired,
    };
    cores::map(windows.iter_mut().zip(&found), |(window, changes)| {
        let steps: Vec<usize> = changes.iter().filter(is_step).map(|change| change.channel).collect();
        if !steps.is_empty() {
            level(&mut window.temp_k, &steps);
        }
        steps
    })
}

/// A window's changes, with those marked that lead back to the level before.
fn paired(window: &Window) -> Vec<Change> {
    let noise_k = quiet_noise_k(&window.temp_k) as f32;
    let mut changes = if noise_k > 0.0 { changes(&window.temp_k, noise_k) } else { Vec::new() };
    for at in 1..changes.len() {
        let (rise, fall) = (changes[at - 1], changes[at]);
        let height_k = (rise.levels_k[1] - rise.levels_k[0]).abs().min((fall.levels_k[1] - fall.levels_k[0]).abs());
        if (fall.channel - rise.channel) as f64 * window.step_kms() < WIDEST_LINE_KMS
            && (fall.levels_k[1] - rise.levels_k[0]).abs() < (0.2 * height_k).max(0.5 * noise_k)
        {
            (changes[at - 1].is_paired, changes[at].is_paired) = (true, true);
        }
    }
    changes
}

/// Brings the floors between the steps to one level: zero, unless they all lie on a continuum.
fn level(temp_k: &mut [f32], steps: &[usize]) {
    let noise_k = quiet_noise_k(temp_k);
    let edges: Vec<usize> = [&[0], steps, &[temp_k.len()]].concat();
    let mut levels_k = Vec::new();
    for pair in edges.windows(2) {
        let part = &mut temp_k[pair[0]..pair[1]];
        let (Some(floor), len) = (Floor::straight(part, noise_k, &ANY_SIDE), part.len()) else { continue };
        part.iter_mut().enumerate().for_each(|(channel, temp)| *temp -= floor.at_k(channel, len) as f32);
        levels_k.push(floor.mean_k());
    }
    let [least_k, usual_k] = [0.0, 0.5].map(|share| quantile(&mut levels_k, share).unwrap_or(0.0));
    if least_k > 5.0 * noise_k {
        temp_k.iter_mut().for_each(|temp| *temp += usual_k as f32);
    }
}

/// The places where the floor changes for long, in order.
fn changes(temp_k: &[f32], noise_k: f32) -> Vec<Change> {
    let middle = |block: &[f32]| quantile(&mut block.iter().step_by(2).copied().collect(), 0.4).unwrap_or(f32::NAN);
    let blocks: Vec<f32> = temp_k.as_chunks::<BLOCK>().0.iter().map(|block| middle(block)).collect();
    // Lines raise some blocks, and seldom lower one.
    let floors: Vec<f32> =
        blocks.windows(LASTING).map(|run| quantile(&mut run.to_vec(), 0.3).unwrap_or(f32::NAN)).collect();
    let rises: Vec<f32> =
        floors.iter().zip(floors.iter().skip(LASTING)).map(|(before, after)| after - before).collect();
    let sign = |rise_k: &f32| i8::from(*rise_k > LEAST_STEP * noise_k) - i8::from(*rise_k < -LEAST_STEP * noise_k);
    let (mut found, mut start) = (Vec::<Change>::new(), 0);
    for run in rises.chunk_by(|a, b| sign(a) == sign(b)) {
        let channels = start * BLOCK..(start + run.len() - 1 + 2 * LASTING) * BLOCK;
        start += run.len();
        if sign(&run[0]) != 0 && run.len() >= LASTING / 2 {
            let is_apart = |change: &Change| found.last().is_none_or(|last| change.channel >= last.channel + 4 * BLOCK);
            let change = locate(temp_k, channels, noise_k).filter(is_apart);
            found.extend(change);
        }
    }
    found
}

/// The one change that best describes some channels, if their floor is flat on both sides of it.
fn locate(temp_k: &[f32], channels: std::ops::Range<usize>, noise_k: f32) -> Option<Change> {
    let (part, side) = (&temp_k[channels.clone()], LASTING * BLOCK);
    let floor =
        |part: &[f32]| Floor::fit(part, noise_k as f64, &ANY_SIDE, |_| [1.0]).filter(|floor| floor.support > 0.15);
    let floors = [floor(&part[..side])?, floor(&part[part.len() - side..])?];
    let levels_k = floors.map(|floor| floor.factors[0] as f32);
    let rise_k = Some(levels_k[1] - levels_k[0]).filter(|rise_k| rise_k.abs() > LEAST_STEP * noise_k)?;
    // A channel in a line costs the same at either level, unless it lies under one of them.
    let cost = |temp: f32, level_k: f32| {
        let sigmas = (temp - level_k) / noise_k;
        if sigmas.is_nan() { 0.0 } else { (sigmas * sigmas).min(if sigmas > 0.0 { 6.0 } else { 12.0 }) }
    };
    let costs = part.iter().scan(0.0, |sum, &temp| {
        *sum += cost(temp, levels_k[0]) - cost(temp, levels_k[1]);
        Some(*sum)
    });
    let cut = 1 + costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?.0;
    let (before, after) = (part.get(cut.checked_sub(4 * NEAR)?..cut)?, part.get(cut..cut + 4 * NEAR)?);
    let mean = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
    let is_at = |values: &[f32], level_k: f32| {
        (mean(values) - level_k).abs() < (0.15 * rise_k.abs()).max(2.5 * noise_k / (values.len() as f32).sqrt())
    };
    let is_sudden = rise_k.abs() > LEAST_SUDDEN * noise_k
        && [2, NEAR]
            .iter()
            .all(|&near| is_at(&before[before.len() - near..], levels_k[0]) && is_at(&after[..near], levels_k[1]));
    let is_clear = floors.iter().all(|floor| floor.support > 0.5);
    Some(Change { channel: channels.start + cut, levels_k, is_sudden, is_clear, is_paired: false })
}
