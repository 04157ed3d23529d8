//! What a job was started from, in enough detail to say how another job differs.

use super::parcel::{encode, key_of};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    pub fn of_command(command: &str) -> Self {
        let facts = [("the command", command), ("the program's version", env!("CARGO_PKG_VERSION"))];
        Self(facts.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// Adds a small value, field by field.
    pub fn with(mut self, name: &str, value: &impl Serialize) -> Result<Self> {
        self.flatten(name.into(), serde_json::to_value(value)?);
        Ok(self)
    }

    /// Adds a large value, by its checksum.
    pub fn with_checksum(mut self, name: &str, value: &impl Serialize) -> Result<Self> {
        self.0.insert(name.into(), format!("checksum {:016x}", key_of(&encode(value)?) as u64));
        Ok(self)
    }

    fn flatten(&mut self, name: String, value: Value) {
        match value {
            Value::Object(fields) => fields.into_iter().for_each(|(key, v)| self.flatten(format!("{name}.{key}"), v)),
            Value::Array(items) if items.iter().any(Value::is_object) => {
                (1..).zip(items).for_each(|(number, item)| self.flatten(format!("{name}[{number}]"), item));
            }
            Value::Null => {}
            Value::String(text) => _ = self.0.insert(name, text),
            other => _ = self.0.insert(name, other.to_string()),
        }
    }

    /// A phrase for each fact that has changed.
    pub(super) fn differences_from(&self, earlier: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(earlier.0.keys()).collect();
        let describe = |name: &String| {
            let [was, now] = [earlier, self].map(|facts| facts.0.get(name).map_or("not set", String::as_str));
            (was != now).then(|| format!("{name} was {was} and is now {now}"))
        };
        names.into_iter().filter_map(describe).collect()
    }
}
