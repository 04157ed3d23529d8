//! XCLASS's molfit: for each entry its name and a count, then a row for each component.

use super::typed::{Block, Number, Row};
use super::{ModelFile, short, toml, write};
use crate::source::spec::Constraint;
use crate::source::{Choice, Component, Molecule, Parameter};
use crate::store::Results;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;

/// XCLASS takes the source's velocity from elsewhere, so it goes in a comment.
const V_LSR: &str = "% v_lsr_kms =";
/// Starts a row that XCLASS skips and this program reads.
const OURS: &str = "%spectuner ";
/// Starts a comment after a component, with the keys of model.toml that XCLASS has no column for.
const DETAILS: &str = "% spectuner:";
/// The mass of dust for each molecule of H₂, at a ratio of gas to dust of 100.
const DUST_G: f64 = 3.347e-26;
/// Dust that is thinner than this at 230 GHz changes no line.
const LEAST_OPACITY: f64 = 1e-5;

pub fn molfit(results: &Results) -> String {
    let findings = &results.findings;
    let mut components: BTreeMap<usize, Vec<Component>> = BTreeMap::new();
    for layer in findings.molecules.iter().flat_map(Molecule::layers) {
        components.entry(layer.entry).or_default().push(layer.component);
    }
    let nearest = components.values().flatten().filter_map(|gas| gas.zone).map(|zone| u32::from(zone.number)).max();
    let version = if components.values().flatten().all(Component::is_plain) { 1 } else { super::FORMAT_VERSION };
    let mut text = format!("% spectuner-mpi molfit, format version {version}\n{V_LSR} {:?}\n", findings.v_lsr_kms);
    text += &format!("% {}  core, foreground or distance\n", Parameter::VALUES.map(Parameter::name).join("  "));
    for (entry, mut components) in components {
        let entry = &findings.entries[entry];
        // XCLASS has its own model of recombination lines, with other parameters. Here they stay in a marked comment.
        let mark = if entry.is_molecule() { "" } else { OURS };
        components.sort_by_key(|component| component.foreground);
        text += &format!("{mark}{}   {}\n", entry.name, components.len());
        for gas in components {
            let cells = gas.values().map(|value| format!("{:>13}", short(value)));
            let extras = gas.numbers().skip(cells.len()).map(|(parameter, value)| (parameter.name(), short(value)));
            let mut details: Vec<_> = write::choices(&gas).chain(extras).map(|(a, b)| format!("{a} = {b}")).collect();
            details.extend((nearest.is_some() && gas.zone.is_none()).then(|| "zone = 0".into()));
            details.extend((gas.foreground && gas.zone.is_some()).then(|| "foreground = true".into()));
            let place = match gas.zone.zip(nearest) {
                Some((zone, nearest)) => format!("{}.0", 1000 * (nearest + 1 - u32::from(zone.number))),
                None => (if gas.foreground { "f" } else { "c" }).into(),
            };
            let details =
                if details.is_empty() { String::new() } else { format!("  {DETAILS} {}", details.join(", ")) };
            text += &format!("{mark}{}  {place}{details}\n", cells.join(" "));
        }
    }
    text
}

/// A component, before the file's layers are known.
struct Placed {
    row: Row,
    /// None for `c` and `f`.
    distance: Option<f64>,
    /// Its size, temperature, opacity and β.
    dust: Option<[Number; 4]>,
}

pub(super) fn parse(text: &str) -> Result<ModelFile> {
    let mut file = ModelFile { is_molfit: true, ..ModelFile::default() };
    let (mut rows, mut is_kappa_first) = (Vec::new(), false);
    for (line, row) in (1..).zip(text.lines()) {
        if let Some(kms) = row.strip_prefix(V_LSR) {
            file.v_lsr_kms = Some(super::checked_v_lsr_kms(line, float(kms.trim(), line)?)?);
        }
        if let Some((key, value)) = row.trim().strip_prefix("%%").and_then(|limit| limit.split_once('=')) {
            file.limits.set(line, key.trim(), value.split('%').next().unwrap_or_default().trim())?;
        }
        let (data, comment) =
            row.trim_start_matches(OURS).split_once('%').unwrap_or((row.trim_start_matches(OURS), ""));
        let comment = comment.to_lowercase();
        is_kappa_first = comment
            .find("kappa")
            .zip(comment.find("beta"))
            .map_or(is_kappa_first, |(k, b)| k < b && data.trim().is_empty());
        let words: Vec<&str> = data.split_whitespace().collect();
        let details = row.split_once(DETAILS).map(|(_, details)| details);
        rows.extend((!words.is_empty()).then_some((line, words, details, is_kappa_first)));
    }
    let (mut rows, mut placed) = (rows.into_iter(), Vec::new());
    while let Some((line, words, ..)) = rows.next() {
        let (count, name) = (words[words.len() - 1].parse::<usize>().ok(), words[..words.len() - 1].join(" "));
        let count = count.filter(|_| name.contains(char::is_alphabetic));
        let count = count
            .with_context(|| format!("line {line}: expected a molfit entry's name and its number of components"))?;
        let lower = name.to_lowercase();
        ensure!(
            !lower.starts_with("cont-") && !lower.starts_with("rrl"),
            "line {line}: {name} is one of XCLASS's own continuum or recombination models, which are not read. \
             Comment it out, and write dust or a continuum as docs/models.md describes"
        );
        let before = placed.len();
        for (line, words, details, is_kappa_first) in rows.by_ref().take(count) {
            placed.push((file.blocks.len(), component(line, &words, details, is_kappa_first)?));
        }
        let found = placed.len() - before;
        ensure!(found == count, "line {line}: {name} should have {count} components, but the file ends after {found}");
        file.blocks.extend((count > 0).then(|| Block::new(line, name, Vec::new())));
    }
    ensure!(!file.blocks.is_empty(), "it holds no molecule");
    stack(&mut placed.iter_mut().map(|(_, placed)| placed).collect::<Vec<_>>());
    for (block, Placed { row, .. }) in placed {
        row.component()?;
        file.blocks[block].rows.push(row);
    }
    Ok(file)
}

fn component(line: usize, words: &[&str], details: Option<&str>, is_kappa_first: bool) -> Result<Placed> {
    let (mut words, flag) = match words {
        [rest @ .., "c" | "C" | "e" | "E"] => (rest, Some(false)),
        [rest @ .., "f" | "F" | "a" | "A"] => (rest, Some(true)),
        _ => (words, None),
    };
    let mut cells = Vec::new();
    while !words.is_empty() {
        let cell;
        (cell, words) = match words {
            ["n" | "N", _, _, value, rest @ ..] => ((float(value, line)?, Constraint::Fixed), rest),
            ["y" | "Y", low, high, value, rest @ ..] => {
                let (low, high) = (float(low, line)?, float(high, line)?);
                ((float(value, line)?, Constraint::Within([low.min(high), low.max(high)])), rest)
            }
            _ => ((float(words[0], line)?, Constraint::Free), &words[1..]),
        };
        cells.push(cell);
    }
    let distance = if flag.is_none() && cells.len() > 5 { cells.pop().map(|cell| cell.0) } else { None };
    let mut row = details.map_or(Ok(Row { line, ..Row::default() }), |details| toml::inline_row(line, details))?;
    row.foreground |= flag == Some(true);
    // A cloud needs no size.
    let skipped = usize::from(row.foreground && cells.len() == 4);
    let (warming, dust) = match cells.get(5 - skipped..) {
        Some([]) => (None, None),
        Some(&[warming, _]) => (Some(warming), None),
        Some(&[hydrogen, a, b]) => (None, Some([hydrogen, a, b])),
        Some(&[warming, _, hydrogen, a, b]) if warming.0 < 1e5 => (Some(warming), Some([hydrogen, a, b])),
        Some(&[hydrogen, a, b, warming, _]) => (Some(warming), Some([hydrogen, a, b])),
        _ => bail!(
            "line {line}: expected a component: five numbers, each alone or as `y|n lower upper value`, \
             then any dust columns, then c, f or a distance"
        ),
    };
    for (parameter, &(value, constraint)) in Parameter::VALUES.into_iter().skip(skipped).zip(&cells) {
        row.numbers.insert(parameter, Number::checked(line, Some(parameter), value, constraint)?);
    }
    let Some([hydrogen, a, b]) = dust else { return Ok(Placed { row, distance, dust: None }) };
    let (beta, kappa) = if is_kappa_first { (b, a) } else { (a, b) };
    let per_cm2 = kappa.0 * DUST_G;
    if hydrogen.0 * per_cm2 < LEAST_OPACITY {
        return Ok(Placed { row, distance, dust: None });
    }
    // Only what the file frees with `y` is fitted.
    let held = |parameter, (value, constraint): (f64, Constraint), scale: f64| {
        let constraint = if let Constraint::Within(ends) = constraint {
            Constraint::Within(ends.map(|end| end * scale))
        } else {
            Constraint::Fixed
        };
        Number::checked(line, Some(parameter), value * scale, constraint)
    };
    let gas = row.component()?;
    let dust = [
        held(Parameter::DustSize, (gas.size_arcsec, Constraint::Fixed), 1.0)?,
        held(Parameter::DustT, (gas.t_ex_k + warming.map_or(0.0, |warming| warming.0), Constraint::Fixed), 1.0)?,
        held(Parameter::DustOpacity, hydrogen, per_cm2)?,
        held(Parameter::DustBeta, beta, 1.0)?,
    ];
    Ok(Placed { row, distance, dust: Some(dust) })
}

/// Makes a zone of each layer, if any component has a distance or dust. `c` is the farthest, and `f` the nearest.
fn stack(placed: &mut [&mut Placed]) {
    if placed.iter().all(|own| own.distance.is_none() && own.dust.is_none()) {
        return;
    }
    // A cloud with no dust is in front of all zones as it is.
    let distance = |own: &Placed| match own.row.foreground {
        _ if own.row.choices.contains_key(&Choice::Zone) => None,
        true => own.distance.or(own.dust.as_ref().map(|_| f64::NEG_INFINITY)),
        false => own.distance.or(Some(f64::INFINITY)),
    };
    let mut layers: Vec<(f64, &mut &mut Placed)> =
        placed.iter_mut().filter_map(|own| Some((distance(own)?, own))).collect();
    layers.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (zone, layer) in (1..).zip(layers.chunk_by_mut(|a, b| a.0 == b.0)) {
        let dusts = || layer.iter().filter_map(|(_, own)| own.dust.as_ref());
        let thickest = dusts().reduce(|best, next| if next[2].value > best[2].value { next } else { best }).cloned();
        if let Some(dust) = &thickest
            && dusts().any(|other| other.iter().zip(dust).any(|(a, b)| a.value != b.value))
        {
            log::warn!("Zone {zone} has one dust for all of its gas: the thickest, which is on line {}", dust[0].line);
        }
        for (_, Placed { row, .. }) in layer.iter_mut().map(|(at, own)| (at, &mut ***own)) {
            row.choices.insert(Choice::Zone, (row.line, zone.to_string()));
            row.numbers.extend(Parameter::DUST.into_iter().zip(thickest.iter().flatten().cloned()));
        }
    }
}

/// Fortran writes 1.0D+16.
pub(super) fn float(word: &str, line: usize) -> Result<f64> {
    let value = word.replace(['d', 'D'], "e").parse().ok().filter(|value: &f64| value.is_finite());
    value.with_context(|| format!("line {line}: {word:?} is not a number"))
}
