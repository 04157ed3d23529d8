//! XCLASS's molfit: for each entry its name and a count, then a row for each component.

use super::{Block, FORMAT_VERSION, KEYS, ModelFile, Number, short};
use crate::source::spec::Constraint;
use crate::source::{Component, Molecule};
use crate::store::Results;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;

/// XCLASS takes the source's velocity from elsewhere, so it goes in a comment.
const V_LSR: &str = "% v_lsr_kms =";

pub fn molfit(results: &Results) -> String {
    let findings = &results.findings;
    let mut text =
        format!("% spectuner-mpi molfit, format version {FORMAT_VERSION}\n{V_LSR} {:?}\n", findings.v_lsr_kms);
    text += &format!("% {}  core or foreground\n", KEYS.join("  "));
    let mut components: BTreeMap<usize, Vec<Component>> = BTreeMap::new();
    for layer in findings.molecules.iter().flat_map(Molecule::layers) {
        components.entry(layer.entry).or_default().push(layer.component);
    }
    for (entry, mut components) in components {
        let entry = &findings.entries[entry];
        // XCLASS has its own model of recombination lines, with other parameters. Here they stay in a marked comment.
        let mark = if entry.is_molecule() { "" } else { OURS };
        components.sort_by_key(|component| component.foreground);
        text += &format!("{mark}{}   {}\n", entry.name, components.len());
        for component in components {
            let cells = component.values().map(|value| format!("{:>13}", short(value)));
            text += &format!("{mark}{}  {}\n", cells.join(" "), if component.foreground { 'f' } else { 'c' });
        }
    }
    text
}

/// Starts a row that XCLASS skips and this program reads.
const OURS: &str = "%spectuner ";

pub(super) fn parse(text: &str) -> Result<ModelFile> {
    let mut file = ModelFile::default();
    let mut rows = Vec::new();
    for (line, row) in (1..).zip(text.lines()) {
        if let Some(kms) = row.strip_prefix(V_LSR) {
            file.v_lsr_kms = Some(super::checked_v_lsr_kms(line, float(kms.trim(), line)?)?);
        }
        let words: Vec<&str> =
            row.trim_start_matches(OURS).split('%').next().unwrap_or_default().split_whitespace().collect();
        rows.extend((!words.is_empty()).then_some((line, words)));
    }
    let mut rows = rows.into_iter();
    while let Some((line, words)) = rows.next() {
        let (count, name) = (words[words.len() - 1].parse::<usize>().ok(), words[..words.len() - 1].join(" "));
        let count = count.filter(|_| name.contains(char::is_alphabetic));
        let count = count
            .with_context(|| format!("line {line}: expected a molfit entry's name and its number of components"))?;
        let components =
            rows.by_ref().take(count).map(|(line, words)| component(line, &words)).collect::<Result<Vec<_>>>()?;
        ensure!(
            components.len() == count,
            "line {line}: {name} should have {count} components, but the file ends after {}",
            components.len()
        );
        let members = vec![(name, Number::checked(line, "ratio", 1.0, Constraint::Free)?)];
        file.blocks.extend((count > 0).then_some(Block { accepted: true, members, components }));
    }
    ensure!(!file.blocks.is_empty(), "it holds no molecule");
    Ok(file)
}

fn component(line: usize, words: &[&str]) -> Result<([Number; 5], bool)> {
    let (words, foreground) = match words {
        [rest @ .., "c" | "C"] => (rest, false),
        [rest @ .., "f" | "F"] => (rest, true),
        _ => (words, false),
    };
    ensure!(
        matches!(words.len(), 5 | 20),
        "line {line}: expected a component: five numbers, or five times `y|n lower upper value`, then c or f"
    );
    let number = |(cell, key): (&[&str], &str)| match *cell {
        [value] => Number::checked(line, key, float(value, line)?, Constraint::Free),
        ["n" | "N", _, _, value] => Number::checked(line, key, float(value, line)?, Constraint::Fixed),
        ["y" | "Y", low, high, value] => {
            Number::checked(line, key, float(value, line)?, Constraint::Within([float(low, line)?, float(high, line)?]))
        }
        _ => bail!("line {line}: {key} starts with {:?}, and not with y or n", cell[0]),
    };
    let numbers = words.chunks(words.len() / 5).zip(KEYS).map(number).collect::<Result<Vec<_>>>()?;
    Ok((std::array::from_fn(|at| numbers[at].clone()), foreground))
}

/// Fortran writes 1.0D+16.
fn float(word: &str, line: usize) -> Result<f64> {
    word.replace(['d', 'D'], "e").parse().ok().with_context(|| format!("line {line}: {word:?} is not a number"))
}
