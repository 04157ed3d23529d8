//! The global search for one component.

use super::thresholds::*;
use super::{Family, Wave};
use crate::forward::Workspace;
use crate::inference::{Objective, Swarm, Variable, stream};
use crate::physics::K_PER_MHZ;
use crate::source::{Component, Layer, Member, Molecule};
use crate::survey::band::BLOCK;
use crate::{cores, settings};

/// About how many spectra the scan of a start takes.
const PICTURES_PER_SCAN: usize = 6;

/// The best fit of an entry in one component, and its score.
pub(super) fn lone_component(wave: Wave, objective: &Objective, entry: usize) -> (Family, f64) {
    let (gas, members) = (wave.gas_of(entry), vec![Member { entry, ratio: 1.0 }]);
    let family_of = |component| Family {
        emission: Molecule { members: members.clone(), components: vec![component] },
        clouds: Vec::new(),
    };
    let elsewhere = gas.second_kms.iter().flat_map(|kms| {
        STARTS[..3].iter().map(move |start| [start[0], start[1], (kms - gas.offset_kms) / gas.fwhm_kms])
    });
    let starts: Vec<[f64; 3]> = STARTS.into_iter().chain(elsewhere).collect();
    let start = |&[sizes, temperatures, widths]: &[f64; 3]| {
        let usual = gas.component(sizes, temperatures);
        let shape = gas.confine(Component { offset_kms: usual.offset_kms + widths * gas.fwhm_kms, ..usual });
        let (component, gain) = scan_column(wave, objective, &members, shape);
        (family_of(component), gain - family_of(component).penalty(wave))
    };
    let mut starts: Vec<(Family, f64)> =
        cores::map_batched(&starts, wave.forward.batch([entry; PICTURES_PER_SCAN]), start);
    starts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let source_kms = |family: &Family| gas.nearest_kms(&family.emission.components[0]);
    let best_kms = source_kms(&starts[0].0);
    starts.retain(|(family, _)| source_kms(family) == best_kms);
    let (mut family, mut improvement) = starts[0].clone();
    if improvement + family.penalty(wave) > PROMISING_GAIN {
        let best = explore(wave, objective, &starts);
        // The second fit has the bounds on the column that go with the size that the first found.
        (family, improvement) = family_of(best).refined(wave, objective, 15).0.refined(wave, objective, 5);
        // A saturated line is flat, so it can pass under a blend and leave the peak unexplained.
        let opacity = |family: &Family| wave.forward.most_opacity(&family.layers()[0]);
        if wave.forward.line_count(entry) < FEW_LINES && improvement > PROMISING_GAIN && opacity(&family) > 3.0 * THIN {
            let left_k = |channel: usize| objective.fixed.data_k[channel] - objective.fixed.model_k()[channel];
            let shape = Component { offset_kms: best_kms, ..gas.component(1.0, 1.0) };
            let thin = family_of(at_height(wave, objective, &members, shape, left_k)).refined(wave, objective, 8);
            let worth = |family: &Family, score: f64| score - THICKNESS_COST * opacity(family).ln_1p();
            if worth(&thin.0, thin.1) > worth(&family, improvement) {
                (family, improvement) = thin;
            }
        }
    }
    (family, improvement)
}

/// A small swarm around the best column, from the starts. It gives its best component.
fn explore(wave: Wave, objective: &Objective, starts: &[(Family, f64)]) -> Component {
    let (parameters, entry) = (starts[0].0.parameters(wave), starts[0].0.emission.members[0].entry);
    let positions: Vec<Vec<f64>> = starts.iter().map(|(family, _)| family.parameters(wave).start()).collect();
    let span = |(index, variable): (usize, &Variable)| {
        let (low, high) =
            positions.iter().fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x[index]), high.max(x[index])));
        [(low - variable.stride).max(variable.bounds[0]), (high + variable.stride).min(variable.bounds[1])]
    };
    let bounds = parameters.variables.iter().enumerate().map(span).collect();
    let few = settings::Swarm { particles: 10, max_iterations: 6, ..Default::default() };
    let swarm = Swarm::new(few, bounds, &positions, stream(wave.context.seed, &format!("search {entry}")));
    parameters.molecules(&objective.explore(&parameters, swarm))[0].components[0]
}

/// The component at the column that gains most, from one that can just be seen upwards, and that gain.
pub(super) fn scan_column(wave: Wave, objective: &Objective, members: &[Member], shape: Component) -> (Component, f64) {
    let (gas, [least_cm2, most_cm2]) = (wave.gas_of(members[0].entry), wave.columns_cm2(members[0].entry, &shape));
    let layers_of =
        |component: Component| -> Vec<Layer> { members.iter().map(|member| member.layer(component)).collect() };
    let mut column_cm2 = (1e12 / shape.filling(gas.beam_arcsec)).clamp(least_cm2, most_cm2);
    let mut top = None;
    for _ in 0..8 {
        top = top_line(wave, objective, &layers_of(Component { column_cm2, ..shape }));
        let peak = top.map_or(0.0, |top| f64::from(top.sigmas));
        column_cm2 = (column_cm2 * (2.0 / peak).min(100.0)).clamp(least_cm2, most_cm2);
        if (0.02..8.0).contains(&peak) {
            break;
        }
    }
    let mut best = (Component { column_cm2, ..shape }, f64::NEG_INFINITY);
    for _ in 0..14 {
        let gain = objective.gain(&layers_of(Component { column_cm2, ..shape }));
        best = if gain > best.1 { (Component { column_cm2, ..shape }, gain) } else { best };
        if gain < best.1 - 3.0 - 0.2 * best.1.abs() || column_cm2 >= most_cm2 {
            break;
        }
        column_cm2 = (3.0 * column_cm2).min(most_cm2);
    }
    // A very bright line gains only from a model of about its height, which the scan can step over or stop short of.
    let left_k = |channel: usize| objective.fixed.data_k[channel] - objective.fixed.model_k()[channel];
    if top.is_some_and(|top| top.sigmas * left_k(top.channel) / top.height_k > BRIGHT_SIGMAS) {
        let bright = at_height(wave, objective, members, best.0, left_k);
        let gain = objective.gain(&layers_of(bright));
        best = if gain > best.1 { (bright, gain) } else { best };
    }
    // Where the strong lines are saturated, and so broadened, the gain rises again when the weak ones appear.
    let thin_cm2 = best.0.column_cm2;
    for [factor, narrowing] in [[30.0, 0.65], [300.0, 0.5]] {
        if best.1 > PROMISING_GAIN && shape.size_arcsec < gas.beam_arcsec && factor * thin_cm2 < most_cm2 {
            let thick =
                gas.confine(Component { column_cm2: factor * thin_cm2, fwhm_kms: narrowing * shape.fwhm_kms, ..shape });
            let gain = objective.gain(&layers_of(thick));
            best = if gain > best.1 { (thick, gain) } else { best };
        }
    }
    best
}

/// The component with its highest line at a wanted height. It is made larger and warmer if it must be, to stay thin.
pub(super) fn at_height(
    wave: Wave,
    objective: &Objective,
    members: &[Member],
    mut component: Component,
    wanted_k: impl Fn(usize) -> f32,
) -> Component {
    let (entry, gas) = (members[0].entry, wave.gas_of(members[0].entry));
    let top = |component: Component| {
        top_line(wave, objective, &members.iter().map(|member| member.layer(component)).collect::<Vec<Layer>>())
    };
    let thin = |component: Component| {
        let column_cm2 =
            component.column_cm2 * THIN / wave.forward.most_opacity(&members[0].layer(component)).max(1e-30);
        Component { column_cm2: column_cm2.min(gas.bounds[2][1]), ..component }
    };
    component = thin(component);
    if let Some(channel) = top(component).map(|top| top.channel).filter(|&channel| wanted_k(channel) > 0.0) {
        let (segment, opaque_k) = (wave.forward.band.segment_of(channel), f64::from(wanted_k(channel)) / THIN);
        let behind_k = segment.continuum_k + 0.5 * K_PER_MHZ * segment.freq_mhz(channel as f64);
        let contrast_k = (component.t_ex_k - behind_k).max(0.3 * component.t_ex_k);
        let filling = (opaque_k / contrast_k).min(0.9).max(component.filling(gas.beam_arcsec));
        component.size_arcsec = gas.beam_arcsec / (1.0 / filling - 1.0).max(1e-3).sqrt();
        component.t_ex_k = component.t_ex_k.max(behind_k + opaque_k / filling);
        component = thin(gas.confine(component));
    }
    for _ in 0..3 {
        let lack = top(component).map(|top| f64::from(wanted_k(top.channel) / top.height_k));
        let [least_cm2, most_cm2] = wave.columns_cm2(entry, &component);
        component.column_cm2 = (component.column_cm2
            * lack.filter(|lack| *lack > 0.0).map_or(1.0, |lack| lack.min(3.0)))
        .clamp(least_cm2, most_cm2);
    }
    component
}

/// Where some layers stand out most from the noise.
#[derive(Clone, Copy)]
pub(super) struct TopLine {
    pub channel: usize,
    pub height_k: f32,
    pub sigmas: f32,
}

pub(super) fn top_line(wave: Wave, objective: &Objective, layers: &[Layer]) -> Option<TopLine> {
    let (fixed, behind) = (objective.fixed, objective.fixed.behind());
    let higher = |a: TopLine, b: TopLine| if b.sigmas > a.sigmas { b } else { a };
    let in_stretch = |workspace: &Workspace| {
        let mut best: Option<TopLine> = None;
        for (block, values_k) in workspace.patches() {
            let (start, most_k) = (block * BLOCK, values_k.iter().fold(0.0, |most, k| k.abs().max(most)));
            let sigmas = most_k / wave.context.noise_k[start];
            if sigmas > best.map_or(0.0, |best| best.sigmas) {
                let top = (0..BLOCK).find(|&at| values_k[at].abs() == most_k && !fixed.data_k[start + at].is_nan());
                best = top.map(|at| TopLine { channel: start + at, height_k: values_k[at], sigmas }).or(best);
            }
        }
        best
    };
    Workspace::by_stretch(objective.forward, behind, layers, in_stretch).into_iter().flatten().reduce(higher)
}
