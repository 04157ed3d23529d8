//! For `#[serde(with)]`: a long array of numbers as its bytes, which is several times as quick as one number at a time.

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serializer};
use std::borrow::Borrow;

pub fn serialize<T: Pod, S: Serializer>(values: &impl Borrow<Vec<T>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(values.borrow()))
}

pub fn deserialize<'de, T: Pod, V: From<Vec<T>> + Borrow<Vec<T>>, D: Deserializer<'de>>(
    from: D,
) -> Result<V, D::Error> {
    Ok(bytemuck::pod_collect_to_vec(<&[u8]>::deserialize(from)?).into())
}
