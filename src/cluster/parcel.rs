//! Values as bytes, and names for them that every rank and every run agree on.

use crate::executor::Shared;
use anyhow::Result;
use serde::Serialize;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_128;

/// Names a value by its content.
pub type Key = u128;

pub fn key_of(bytes: &[u8]) -> Key {
    xxh3_128(bytes)
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(postcard::to_vec(value)?)
}

/// A forward model or a background, encoded once for all the ranks that come to need it.
pub struct Parcel {
    pub key: Key,
    pub size_bytes: usize,
    /// Empty where there is no other rank.
    pub bytes: Arc<Vec<u8>>,
}

impl Parcel {
    pub fn new(value: &dyn Shared, will_be_sent: bool) -> Result<Self> {
        let mut bytes = Vec::new();
        value.write_to(&mut bytes)?;
        let (key, size_bytes) = (key_of(&bytes), bytes.len());
        Ok(Self { key, size_bytes, bytes: if will_be_sent { Arc::new(bytes) } else { Arc::default() } })
    }
}
