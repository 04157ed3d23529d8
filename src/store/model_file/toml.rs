//! model.toml.

use super::{Block, FORMAT_VERSION, KEYS, ModelFile, Number, short};
use crate::catalog::Entry;
use crate::identify::findings::{Findings, Status};
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::{Member, Molecule};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use toml::{Spanned, Value};

const PREAMBLE: &str = r#"# The fitted model. Edit it, then run `spectuner-mpi refit` on this folder.
#   Accept a candidate or drop a molecule:  change its `accept`
#   Add a component:                        copy a row
#   Fix a number:                           t_ex_k = "fixed 150"
#   Bound it:                               t_ex_k = "150 within 100 200"
#   Tie it to another's first component:    t_ex_k = "as CH3CN 1"
# Entries under `ratios` share the molecule's components, with their columns multiplied by the ratio.
"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format_version: Option<u32>,
    v_lsr_kms: Option<Spanned<f64>>,
    #[serde(default, deserialize_with = "crate::settings::one_or_many")]
    catalog: Vec<PathBuf>,
    #[serde(default)]
    molecule: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    species: Spanned<String>,
    accept: Option<bool>,
    #[serde(default)]
    components: Vec<Spanned<Row>>,
    #[serde(default)]
    ratios: BTreeMap<String, Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    size_arcsec: Option<Spanned<Value>>,
    t_ex_k: Spanned<Value>,
    column_cm2: Spanned<Value>,
    fwhm_kms: Spanned<Value>,
    offset_kms: Spanned<Value>,
    #[serde(default)]
    foreground: bool,
}

pub(super) fn parse(text: &str) -> Result<ModelFile> {
    let version = text.parse::<toml::Table>()?.get("format_version").and_then(Value::as_integer).unwrap_or(1);
    ensure!(
        version == i64::from(FORMAT_VERSION),
        "it has format version {version}, and this release reads {FORMAT_VERSION}"
    );
    let file: File = toml::from_str(text)?;
    ensure!(file.format_version.is_some() || !file.molecule.is_empty(), "it holds no [[molecule]]");
    let ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |span: std::ops::Range<usize>| ends.partition_point(|&end| end < span.start) + 1;
    let mut blocks = Vec::new();
    for table in file.molecule {
        let one = Number::checked(line(table.species.span()), "ratio", 1.0, Constraint::Free)?;
        let mut members = vec![(table.species.into_inner(), one)];
        for (name, ratio) in table.ratios {
            let ratio = number(line(ratio.span()), "ratio", ratio.get_ref())?;
            ensure!(ratio.tie.is_none(), "line {}: a ratio can be fixed or bounded, but not tied", ratio.line);
            members.push((name, ratio));
        }
        members[1..].sort_by_key(|(_, ratio)| ratio.line);
        let mut components = Vec::new();
        for row in table.components {
            let (span, row) = (row.span(), row.into_inner());
            // A foreground cloud fills the beam, so its size is never used.
            let size =
                row.size_arcsec.or_else(|| row.foreground.then(|| Spanned::new(span.clone(), Value::Float(1e3))));
            let size = size.with_context(|| format!("line {}: size_arcsec is missing", line(span)))?;
            let values = [size, row.t_ex_k, row.column_cm2, row.fwhm_kms, row.offset_kms];
            let numbers = values.iter().zip(KEYS).map(|(value, key)| number(line(value.span()), key, value.get_ref()));
            let numbers = numbers.collect::<Result<Vec<_>>>()?;
            components.push((std::array::from_fn(|at| numbers[at].clone()), row.foreground));
        }
        blocks.push(Block { accepted: table.accept.unwrap_or(true), members, components });
    }
    let v_lsr_kms = file.v_lsr_kms.map(|kms| super::checked_v_lsr_kms(line(kms.span()), *kms.get_ref())).transpose()?;
    Ok(ModelFile { v_lsr_kms, catalog: file.catalog, blocks, ..ModelFile::default() })
}

fn number(line: usize, key: &str, value: &Value) -> Result<Number> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower.split_whitespace().collect();
    let numbers: Vec<f64> = words.iter().filter_map(|word| word.parse().ok()).collect();
    match (&words[..], &numbers[..]) {
        ([_], &[value]) => Number::checked(line, key, value, Constraint::Free),
        (["fixed", _] | [_, "fixed"], &[value]) => Number::checked(line, key, value, Constraint::Fixed),
        ([_, "within", _, _], &[value, low, high]) => {
            Number::checked(line, key, value, Constraint::Within([low, high]))
        }
        (["as", _, ..], _) => {
            let mut words: Vec<&str> = text.split_whitespace().skip(1).collect();
            let nth = words[1..].last().and_then(|word| word.parse::<usize>().ok());
            words.truncate(words.len() - usize::from(nth.is_some()));
            let nth =
                nth.unwrap_or(1).checked_sub(1).with_context(|| format!("line {line}: components count from 1"))?;
            Ok(Number { line, value: f64::NAN, constraint: Constraint::Free, tie: Some((words.join(" "), nth)) })
        }
        _ => bail!(
            r#"line {line}: {key} = {value} is not of the form 150, "fixed 150", "150 within 100 200" or "as CH3CN 1""#
        ),
    }
}

/// The model, then the candidates. `specs` are the findings' molecules with their holds, or empty if all are free.
pub fn model_toml(findings: &Findings, specs: &[MoleculeSpec]) -> String {
    let free: Vec<MoleculeSpec> = findings.molecules.iter().cloned().map(MoleculeSpec::from).collect();
    let specs = if specs.is_empty() { &free } else { specs };
    let mut text = format!("{PREAMBLE}format_version = {FORMAT_VERSION}\nv_lsr_kms = {:?}\n", findings.v_lsr_kms);
    text.extend(specs.iter().map(|spec| table(spec.clone(), true, &findings.entries)));
    for verdict in &findings.verdicts {
        if verdict.status == Status::Candidate && !specs.iter().any(|spec| spec.has(verdict.entry)) {
            let components = verdict.components.iter().map(|estimate| estimate.component).collect();
            let molecule = Molecule { members: vec![Member { entry: verdict.entry, ratio: 1.0 }], components };
            text += &table(molecule.into(), false, &findings.entries);
        }
    }
    text
}

fn table(mut spec: MoleculeSpec, accept: bool, entries: &[Entry]) -> String {
    spec.normalise();
    let quoted = |text: String| Value::String(text).to_string();
    let number = |value: f64, constraint: Constraint| match constraint {
        Constraint::Free => short(value),
        Constraint::Fixed => quoted(format!("fixed {}", short(value))),
        Constraint::Within([low, high]) => quoted(format!("{} within {} {}", short(value), short(low), short(high))),
        Constraint::Tied { entry, component } => quoted(format!("as {} {}", entries[entry].name, component + 1)),
    };
    let name = |member: &Member| quoted(entries[member.entry].name.clone());
    let Molecule { members, components } = &spec.molecule;
    let mut text = format!("\n[[molecule]]\nspecies = {}\naccept = {accept}\ncomponents = [\n", name(&members[0]));
    for (component, constraints) in components.iter().zip(&spec.constraints) {
        let cells = KEYS.iter().zip(component.values()).zip(*constraints).skip(usize::from(component.foreground));
        let mut cells: Vec<String> =
            cells.map(|((key, value), constraint)| format!("{key} = {}", number(value, constraint))).collect();
        cells.extend(component.foreground.then(|| "foreground = true".into()));
        text += &format!("  {{ {} }},\n", cells.join(", "));
    }
    text += "]\n";
    for (member, constraint) in members.iter().zip(&spec.ratio_constraints).skip(1) {
        text += &format!("ratios.{} = {}\n", name(member), number(member.ratio, *constraint));
    }
    text
}
