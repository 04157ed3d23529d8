//! The numbers that steer the joint method, each with its reason. A gain or a cost is the ln of a ratio of likelihoods.

// The rounds

/// Runs settle in three to six rounds. This only ends one that goes back and forth.
pub const MOST_ROUNDS: usize = 10;
/// The first rounds take only entries this likely, so that a rare one cannot take a line before its owner has.
pub const EARLY_PROBABILITIES: [f64; 2] = [0.55, 0.3];
/// Until the model has settled, an entry may fall this far short in ln of its Bayes factor. Chance is measured from the
/// lines that are left unexplained, so in a narrow band real molecules would otherwise keep each other out.
pub const PROBATION: f64 = 1.5;
/// The reckoning of chance is not good to any smaller probability.
pub const LEAST_FALSE_PROBABILITY: f64 = 1e-6;
/// Recombination lines are not claims of a molecule, so they may be this doubtful.
pub const SERIES_FALSE_PROBABILITY: f64 = 0.2;
/// Where the bright lines show no source, priors fall to this share, so that only a long ladder of lines can pass.
pub const NO_SOURCE_SHARE: f64 = 1e-6;

// What is likely before the data is seen

/// Nothing is surer than this before the data is seen.
pub const SURE: f64 = 0.97;
/// Without its parent's components to say what to expect, an isotopologue is this much less likely to be seen,
pub const ORPHAN: f64 = 0.7;
/// and an excited state this much.
pub const ORPHAN_STATE: f64 = 0.1;
/// Of a ratio that the user gave.
pub const STATED_SCATTER_DEX: f64 = 0.2;
/// An entry's prior is halved where its best line should be only this share of the faintest that are seen, since
/// abundances are uncertain a hundredfold. It falls on as the second number's power, to no less than the third.
pub const HALF_SEEN_SHARE: f64 = 0.01;
pub const FADING_POWER: f64 = 0.8;
pub const LEAST_VISIBILITY: f64 = 0.01;
/// A kind that is less likely than this does not raise what a molecule's abundance may reach.
pub const PLAUSIBLE_KIND: f64 = 0.1;

// What is measured from the model

/// An ignored frequency hides this many line widths either side.
pub const IGNORED_FWHM: f64 = 1.5;
/// Gas that is seen in absorption is taken to cover the continuum.
pub const ABSORBER_BEAMS: f64 = 10.0;
/// This share of the lines that the model explains count as chance too. Else a narrow band would seem to have none.
pub const DOUBTED_SHARE: f32 = 0.08;
/// What this many families share is taken to be usual in the source.
pub const USUAL_FAMILIES: usize = 3;

// The noise of a fit

/// Real lines differ from the model's shapes by about this share of their height, out to this many line widths.
pub const SHAPE_SHARE: f32 = 0.05;
pub const CORE_FWHM: f64 = 0.6;
/// A line that the model explains is allowed less, or two close velocities could not be told from one.
pub const EXPLAINED_SHARE: f32 = 0.01;
/// A line that is not yet explained is allowed this share further out too. Else a first guess's wings would cost more than it gains.
pub const WING_SHARE: f32 = 0.04;
pub const WINGS_FWHM: f64 = 1.15;

// A family's parameters

/// What a further component must gain to pay for its five parameters, and a cloud for its three and its freedom.
pub const COMPONENT_COST: f64 = 4.5;
pub const CLOUD_COST: f64 = 7.0;
/// A second velocity that other molecules have shown costs only this share of that.
pub const EXPECTED_SHARE: f64 = 0.5;
/// No column may be more than this many times the most that its molecule is known to reach.
pub const H2_MARGIN: f64 = 30.0;
/// Not even the densest hot core has more H₂.
pub const MOST_H2_CM2: f64 = 1e26;
/// The least, the usual and the greatest width of a foreground cloud, in the source's line widths.
pub const CLOUD_WIDTHS: [f64; 3] = [0.04, 0.7, 5.0];
/// The usual and the greatest temperature of a cloud that absorbs from excited levels.
pub const CLOUD_TEMPS_K: [f64; 2] = [12.0, 100.0];
/// An odd size or width counts no more than this against a carrier, since the model's shapes are few.
pub const MOST_SHAPE_COST: f64 = 1.5;
/// From the parabola of a thick, unresolved shell to the high horns of a thin, resolved one.
pub const HORNS: [f64; 2] = [-1.0, 8.0];
/// How far a component is expected to be from the source's usual size, temperature and width, and from its velocity.
pub const SIZE_E_FOLDS: f64 = 2.0;
pub const T_E_FOLDS: f64 = 1.0;
pub const WIDTH_E_FOLDS: f64 = 0.35;
pub const OFFSET_FWHM: f64 = 0.4;
/// As evidence, an offset has a Student-t distribution of this scale and this power: most molecules are very near the
/// source's velocity, and a few are far from it.
pub const PLACED_FWHM: f64 = 0.2;
pub const MISPLACEMENT_COST: f64 = 1.5;
/// How far a cloud is expected to be from the usual temperature and width of one.
pub const CLOUD_E_FOLDS: f64 = 0.7;
/// The same for a column that is over the most that its molecule is known to reach.
pub const EXCESS_E_FOLDS: f64 = 1.5;
/// Each e-fold of such an excess counts this much against the entry.
pub const ABUNDANCE_COST: f64 = 1.5;

// The evidence for an entry

/// Lines that are predicted to be weaker than this many σ say nothing.
pub const TELLING_SIGMAS: f32 = 1.5;
/// Only this many of the strongest lines count towards the Bayes factor, which by then is decisive either way.
pub const TELLING_LINES: usize = 50;
/// A predicted line is seen if the data has this many σ there.
pub const SEEN_SIGMAS: f32 = 2.8;
/// An entry that alone fits a line this bright is at least a candidate.
pub const STRIKING_SIGMAS: f32 = 10.0;
/// The horns and the trough of a self-absorbed line, which are within this many line widths, count as one line.
pub const ONE_LINE_FWHM: f32 = 2.0;
/// Noise alone often gains this much, in one line of the hundreds that are tried.
pub const LEAST_GAIN: f64 = 2.5;
/// The least share of the data that makes a line the entry's own.
pub const OWN_SHARE: f32 = 0.3;
/// A line is clean if the entry gives this share of it.
pub const CLEAN_SHARE: f32 = 0.7;
/// The ranks of lines cannot see that a model is far too weak, so the ln of a Bayes factor is at most this times the gain.
pub const FACTOR_PER_GAIN: f64 = 1.5;
/// A bright line is placed to a fraction of its width, and its strength is no lucky choice among the noise. So this much
/// of a fit's freedom is given back: none of it at the second number of σ, and all at twice that.
pub const BRIGHT_CREDIT: f64 = 1.5;
pub const CREDIT_SIGMAS: f64 = 4.0;

// The search for one component

/// Where a search starts: the size and the temperature as multiples of the usual ones, and the offset in line widths.
pub const STARTS: [[f64; 3]; 9] = [
    [0.6, 1.8, 0.0],
    [6.0, 0.55, 0.0],
    [6.0, 0.16, 0.0],
    [0.2, 3.8, 0.0],
    [0.2, 0.5, 0.0],
    [0.6, 1.8, 0.7],
    [0.6, 1.8, -0.7],
    [6.0, 0.35, 0.7],
    [6.0, 0.35, -0.7],
];
/// A start that gains less is not followed up.
pub const PROMISING_GAIN: f64 = 1.0;
/// An entry with more lines in the band shows by itself how thick they are.
pub const FEW_LINES: usize = 200;
/// A line this bright is also matched by its height, as the scan of the column can step over it.
pub const BRIGHT_SIGMAS: f32 = 15.0;
/// The opacity at which a start for a bright line is made to reach its height.
pub const THIN: f64 = 0.7;
/// Of two fits to a few lines, the thicker must gain this much more for each e-fold of opacity.
pub const THICKNESS_COST: f64 = 0.6;

// An entry beside its kin

/// The ln of the number of independent strengths and places that a component of its own can try.
pub const FREEDOM: f64 = 1.8;
/// The same for a ratio with no upper limit.
pub const THICKENING_FREEDOM: f64 = 1.2;
/// An entry that falls this far short may still be carried by its parent's lines.
pub const PARENTS_HELP: f64 = 2.0;
/// An entry that only just passes in its kin's gas may take gas of its own instead, if its ln Bayes factor is then this much higher.
pub const CLEARLY_BETTER: f64 = 2.5;
/// The opacity over which a line is saturated.
pub const SATURATED: f64 = 5.0;
/// What an entry forces on its kin's parameters counts no more than this against it, as they may be ill fitted.
pub const MOST_KIN_COST: f64 = 5.0;

// Bringing entries in

/// A proposal must keep this share of its worth when others of its wave have been committed.
pub const KEPT_SHARE: f64 = 0.6;
/// The opacity of a cloud of 1e16 cm⁻² and 1 km/s, for an entry that can be seen in absorption.
pub const LEAST_CLOUD_OPACITY: f64 = 0.3;
/// An entry that has been dropped this often is not sought again.
pub const MOST_DROPS: usize = 2;
/// A family with fewer lines seen may have components that are far from the truth.
pub const FIRM_LINES: usize = 25;

/// An absorber tries the clouds of this many others.
pub const PATTERNS: usize = 3;
/// A smaller change to the clouds does not call for another round.
pub const NOTABLE_CLOUD_GAIN: f64 = 7.0;

// Foreground clouds

/// Twice what the line of sight to Sgr B2 needs at a single dish's resolution.
pub const MOST_CLOUDS: usize = 24;
/// A trough is at least this many σ under the baseline.
pub const TROUGH_SIGMAS: f32 = 3.5;
/// A start that gains less is not followed up.
pub const PROMISING_CLOUD_GAIN: f64 = 4.0;
/// The search for further clouds ends after this many starts that did not pay.
pub const MOST_FAILURES: usize = 2;
/// A cloud starts at the first of these multiples of the cosmic background's temperature that fills its lower levels.
pub const WARMINGS: [f64; 6] = [1.0, 1.5, 2.2, 3.4, 5.0, 7.5];
/// Levels count as filled where they give this share of the opacity that gas at the last of those temperatures gives.
pub const FILLED_SHARE: f64 = 0.03;
/// A self-absorbed line has two horns of this many σ, and between them falls under this share of the lower one.
pub const HORN_SIGMAS: f32 = 6.0;
pub const DIP_SHARE: f32 = 0.5;

// Further components

/// Enough for two velocities, a core, an envelope and wings.
pub const MOST_COMPONENTS: usize = 5;
/// A family that gains less has too little signal for a further component.
pub const GROWING_GAIN: f64 = 20.0;
/// A further component must also add this share to the gain, since the scatter from LTE lets any gain a little.
pub const GROWING_SHARE: f64 = 0.002;
/// A refit that gains less is not worth committing.
pub const NOTABLE_GAIN: f64 = 0.2;
/// A family that has failed to grow tries again only when its gain has changed by this share.
pub const STALE_SHARE: f64 = 0.15;

// A second source

/// So many of the model's highest lines are looked for again.
pub const COPIED_LINES: usize = 40;
/// Only lines this bright could show a copy that is a few times fainter.
pub const COPIED_SIGMAS: f32 = 8.0;
/// Gas that is nearer than this many line widths is a further component of the first source.
pub const LEAST_APART_FWHM: f64 = 3.0;
/// The ln of the Bayes factor that a second source needs. Few beams have one, and ladders of lines mimic it.
pub const SECOND_SOURCE_LN_FACTOR: f64 = 5.5;
/// Half of all second sources are within this many line widths of the first.
pub const NEAR_SOURCE_FWHM: f64 = 10.0;
/// Velocities are tried this finely, so that no line falls between two.
pub const STEPS_PER_FWHM: f64 = 4.0;

// Verdicts and decoys

/// Each entry that chance could plausibly get accepted is searched for this many times with its lines shifted.
pub const DECOY_SETS: usize = 6;
/// The least and the greatest shift, in line widths.
pub const DECOY_WIDTHS: [f64; 2] = [8.0, 600.0];
/// A less likely entry needs more evidence than chance gives, so it has no decoys.
pub const PLAUSIBLE: f64 = 0.04;
/// An entry that is not accepted is a candidate if it is less likely than this to be a chance match.
pub const CANDIDATE_FALSE_PROBABILITY: f64 = 0.7;
