//! Tasks with their types hidden, so that one queue, one wire and one checkpoint serve every kind.

use super::{Scene, Task};
use anyhow::{Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::Any;
use std::io::Write;
use std::sync::Arc;

/// A part of a scene: a forward model or a background.
pub trait Shared: Any + Send + Sync {
    fn write_to(&self, out: &mut dyn Write) -> Result<()>;
}

impl<T: Serialize + Send + Sync + 'static> Shared for T {
    fn write_to(&self, out: &mut dyn Write) -> Result<()> {
        Ok(out.write_all(&postcard::to_vec(self)?)?)
    }
}

/// A [`Task`] together with its scene.
pub trait AnyTask: Send {
    fn name(&self) -> &'static str;
    /// The forward model and the background.
    fn scene(&self) -> [Arc<dyn Shared>; 2];
    fn weight(&self) -> u64;
    /// As [`Task::step`], with the output encoded.
    fn step(&mut self) -> Result<Option<Vec<u8>>>;
    /// The task as it stands, without its scene.
    fn encode(&self) -> Result<Vec<u8>>;
    /// Goes on from a state that [`Self::encode`] gave.
    fn resume(&mut self, state: &[u8]) -> Result<()>;
}

pub(super) fn erase<T: Task>(task: T, scene: &Scene<T::Background>) -> Box<dyn AnyTask> {
    Box::new((task, Scene { forward: scene.forward.clone(), background: scene.background.clone() }))
}

impl<T: Task> AnyTask for (T, Scene<T::Background>) {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn scene(&self) -> [Arc<dyn Shared>; 2] {
        [self.1.forward.clone(), self.1.background.clone()]
    }

    fn weight(&self) -> u64 {
        self.0.weight(&self.1.forward)
    }

    fn step(&mut self) -> Result<Option<Vec<u8>>> {
        let output = self.0.step(&self.1.forward, &self.1.background);
        Ok(output.map(|output| postcard::to_vec(&output)).transpose()?)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_vec(&self.0)?)
    }

    fn resume(&mut self, state: &[u8]) -> Result<()> {
        self.0 = postcard::from_bytes(state)?;
        Ok(())
    }
}

/// A part of a scene that another rank has sent. It is decoded when the first task shows what it is.
pub struct Received(Arc<dyn Any + Send + Sync>);

impl Received {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Encoded(bytes)))
    }

    fn decoded<T: DeserializeOwned + Send + Sync + 'static>(&mut self) -> Result<Arc<T>> {
        if let Some(Encoded(bytes)) = self.0.downcast_ref() {
            self.0 = Arc::new(postcard::from_bytes::<T>(bytes)?);
        }
        self.0.clone().downcast().map_err(|_| anyhow!("a task was sent with the scene of another kind"))
    }
}

struct Encoded(Vec<u8>);

/// Rebuilds the tasks of one kind on another rank.
pub struct Decoder {
    pub name: &'static str,
    pub decode: Decode,
}

type Decode = fn(&[u8], [&mut Received; 2]) -> Result<Box<dyn AnyTask>>;

impl Decoder {
    pub const fn of<T: Task>() -> Self {
        let decode: Decode = |task, [forward, background]| {
            let scene = Scene { forward: forward.decoded()?, background: background.decoded()? };
            Ok(Box::new((postcard::from_bytes::<T>(task)?, scene)))
        };
        Self { name: T::NAME, decode }
    }
}
