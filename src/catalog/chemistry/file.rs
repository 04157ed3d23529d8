//! Reads the built-in priors, and lays a user's file on top of them.

use super::Chemistry;
use crate::catalog::kinship;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use toml::{Table, Value};

const FORMAT_VERSION: i64 = 1;

pub fn read(users: Option<&Path>) -> Result<Chemistry> {
    let mut table = parse(include_str!("chemistry.toml"))?;
    if let Some(path) = users {
        overlay(&mut table, parse(&crate::settings::read_text(path)?)?);
    }
    let mut chemistry: Chemistry = table.try_into()?;
    chemistry.absorbers.iter_mut().flatten().for_each(|formula| *formula = kinship(formula).family);
    for (name, kind) in &mut chemistry.kinds {
        ensure!(!kind.temps_k.is_empty(), "kinds.{name}.temps_k is empty");
        kind.temps_k.sort_by(f64::total_cmp);
        for (tier, _) in kind.molecules.values() {
            ensure!(chemistry.tiers.contains_key(tier), "kinds.{name}.molecules: no tier is called {tier}");
        }
    }
    Ok(chemistry)
}

/// Each kind's molecules come out keyed by family, so that a user's spelling replaces the built-in one.
fn parse(text: &str) -> Result<Table> {
    let mut table: Table = text.parse()?;
    let version = table.remove("format_version").and_then(|version| version.as_integer()).unwrap_or(FORMAT_VERSION);
    ensure!(version <= FORMAT_VERSION, "it has format version {version}, which needs a newer spectuner-mpi");
    table.iter().try_for_each(|(key, value)| check(key, value))?;
    let kinds = table.get_mut("kinds").and_then(Value::as_table_mut).into_iter().flatten();
    for molecules in kinds.filter_map(|(_, kind)| kind.get_mut("molecules")?.as_table_mut()) {
        for (tier, listed) in std::mem::take(molecules) {
            for (formula, abundance) in listed.as_table().with_context(|| format!("write {tier} = {{ CO = -4 }}"))? {
                ensure!(
                    number(abundance).is_some_and(|log| (-20.0..0.0).contains(&log)),
                    "{formula} = {abundance}: give the log10 of its abundance beside H2, such as -8"
                );
                molecules.insert(kinship(formula).family, vec![tier.as_str().into(), abundance.clone()].into());
            }
        }
    }
    Ok(table)
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}

/// Every number but an abundance must be positive, and a probability under 1.
fn check(key: &str, value: &Value) -> Result<()> {
    match value {
        Value::Table(table) if key != "molecules" => table.iter().try_for_each(|(key, value)| check(key, value)),
        Value::Array(values) => values.iter().try_for_each(|value| check(key, value)),
        _ => {
            let most = if ["probability", "absorption", "recombination"].contains(&key) { 1.0 } else { 1e6 };
            ensure!(
                number(value).is_none_or(|x| x > 0.0 && x < most),
                "{key} = {value}: use a value between 0 and {most}"
            );
            Ok(())
        }
    }
}

fn overlay(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            (_, value) => _ = base.insert(key, value),
        }
    }
}
