//! The global search for one component.

use super::{Family, Wave};
use crate::forward::{Patch, Workspace};
use crate::inference::{Objective, Swarm, Variable, stream};
use crate::source::{Component, Layer, Member, Molecule};
use crate::{cores, settings};

/// Where a search starts: the size in beams, T_ex in K, and the offset from the source in line widths.
const STARTS: [[f64; 3]; 9] = [
    [0.3, 130.0, 0.0],
    [3.0, 40.0, 0.0],
    [3.0, 12.0, 0.0],
    [0.1, 280.0, 0.0],
    [0.1, 35.0, 0.0],
    [0.3, 130.0, 0.7],
    [0.3, 130.0, -0.7],
    [3.0, 25.0, 0.7],
    [3.0, 25.0, -0.7],
];
/// About how many spectra the scan of a start takes.
const PICTURES_PER_SCAN: usize = 6;
/// A start that gains less is not followed up.
const PROMISING_GAIN: f64 = 1.0;

/// The best fit of an entry in one component, and its score.
pub(super) fn lone_component(wave: Wave, objective: &Objective, entry: usize) -> (Family, f64) {
    let (gas, members) = (wave.gas_of(entry), vec![Member { entry, ratio: 1.0 }]);
    let family_of = |component| Family {
        emission: Molecule { members: members.clone(), components: vec![component] },
        clouds: Vec::new(),
    };
    let start = |&[size_beams, t_ex_k, widths]: &[f64; 3]| {
        let usual = gas.component(size_beams, t_ex_k);
        let shape = gas.confine(Component { offset_kms: usual.offset_kms + widths * gas.fwhm_kms, ..usual });
        let (component, gain) = scan_column(wave, objective, &members, shape);
        (family_of(component), gain - family_of(component).penalty(wave))
    };
    let mut starts: Vec<(Family, f64)> =
        cores::map_batched(&STARTS, wave.forward.batch([entry; PICTURES_PER_SCAN]), start);
    starts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (mut family, mut improvement) = starts[0].clone();
    if improvement + family.penalty(wave) > PROMISING_GAIN {
        let best = explore(wave, objective, &starts);
        // The second fit has the bounds on the column that go with the size that the first found.
        (family, improvement) = family_of(best).refined(wave, objective, 15).0.refined(wave, objective, 5);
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
    for _ in 0..8 {
        let peak = peak_sigmas(objective, &layers_of(Component { column_cm2, ..shape }));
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

/// The height of the layers' highest line, in σ.
fn peak_sigmas(&Objective { forward, fixed, shift, .. }: &Objective, layers: &[Layer]) -> f64 {
    let peaks = Workspace::by_stretch(forward, fixed.behind(shift), layers, |workspace| {
        let sigmas = |(block, values_k): Patch| {
            let most_k = values_k.iter().fold(0.0, |most, k| k.abs().max(most));
            f64::from(most_k / fixed.noise_k[fixed.behind(shift).start(block)])
        };
        workspace.patches().map(sigmas).fold(0.0, f64::max)
    });
    peaks.into_iter().fold(0.0, f64::max)
}
