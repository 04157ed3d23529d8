//! What the methods see of threads, ranks and checkpoints: tasks, and something that runs them.

mod erased;

pub use erased::{AnyTask, Decoder, Received, Shared};

use crate::forward::ForwardModel;
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

/// Work in any state of progress: saved between two steps, it goes on as if it had never stopped.
///
/// Its output depends on the task and its scene alone, so it does not matter where or when it runs.
pub trait Task: Serialize + DeserializeOwned + Send + 'static {
    /// Tells other ranks what kind of task they are sent. `cluster` lists every kind.
    const NAME: &'static str;
    /// What all the tasks of a wave share, such as the rest of the model. It is sent to each rank once.
    type Background: Serialize + DeserializeOwned + Send + Sync + 'static;
    type Output: Serialize + DeserializeOwned;

    /// Advances to the next point at which the task can be saved, and gives its output once it is done.
    fn step(&mut self, forward: &ForwardModel, background: &Self::Background) -> Option<Self::Output>;

    /// A guess at the time that it takes, to compare with the others of its submission.
    fn weight(&self, forward: &ForwardModel) -> u64;
}

/// What many tasks share. A run has a few forward models, and a new background for each wave of tasks.
pub struct Scene<B> {
    pub forward: Arc<ForwardModel>,
    pub background: Arc<B>,
}

impl<B> Scene<B> {
    pub fn new(forward: &Arc<ForwardModel>, background: B) -> Self {
        Self { forward: forward.clone(), background: Arc::new(background) }
    }
}

/// Names a submitted task until its output is taken or it is cancelled.
pub struct TaskHandle<T>(u64, PhantomData<T>);

/// Runs tasks of any kind. The methods call the typed functions of `dyn Executor`.
pub trait Executor {
    /// Gives a ticket for each task. Earlier submissions start first, and within one submission the longest do.
    fn queue(&mut self, tasks: Vec<Box<dyn AnyTask>>) -> Vec<u64>;

    /// Waits for a task's encoded output.
    fn wait(&mut self, ticket: u64) -> Result<Arc<Vec<u8>>>;

    fn forget(&mut self, ticket: u64);

    /// How many tasks can run at once. It may decide how far to run ahead, but never the answer.
    fn slots(&self) -> usize;

    /// Names the work that follows, for the progress display.
    fn announce(&mut self, phase: &str);
}

impl dyn Executor + '_ {
    pub fn submit<T: Task>(&mut self, scene: &Scene<T::Background>, tasks: Vec<T>) -> Vec<TaskHandle<T>> {
        let tickets = self.queue(tasks.into_iter().map(|task| erased::erase(task, scene)).collect());
        tickets.into_iter().map(|ticket| TaskHandle(ticket, PhantomData)).collect()
    }

    /// Waits for a task's output. An error means that the run must stop; pass it up.
    pub fn take<T: Task>(&mut self, handle: TaskHandle<T>) -> Result<T::Output> {
        Ok(postcard::from_bytes(&self.wait(handle.0)?)?)
    }

    pub fn cancel<T: Task>(&mut self, handle: TaskHandle<T>) {
        self.forget(handle.0);
    }

    /// The outputs of the tasks, in their order.
    pub fn run_all<T: Task>(&mut self, scene: &Scene<T::Background>, tasks: Vec<T>) -> Result<Vec<T::Output>> {
        // The last is among the last to finish, so this thread is not woken for each in turn.
        let handles = self.submit(scene, tasks).into_iter().rev();
        let mut outputs = handles.map(|handle| self.take(handle)).collect::<Result<Vec<_>>>()?;
        outputs.reverse();
        Ok(outputs)
    }
}

/// Runs each task on the calling thread when its output is asked for.
#[derive(Default)]
pub struct Serial {
    waiting: HashMap<u64, Box<dyn AnyTask>>,
    issued: u64,
}

impl Executor for Serial {
    fn queue(&mut self, tasks: Vec<Box<dyn AnyTask>>) -> Vec<u64> {
        let queue = |task| {
            self.issued += 1;
            self.waiting.insert(self.issued, task);
            self.issued
        };
        tasks.into_iter().map(queue).collect()
    }

    fn wait(&mut self, ticket: u64) -> Result<Arc<Vec<u8>>> {
        let mut task = self.waiting.remove(&ticket).expect("a handle is used once");
        loop {
            if let Some(output) = task.step()? {
                return Ok(Arc::new(output));
            }
        }
    }

    fn forget(&mut self, ticket: u64) {
        self.waiting.remove(&ticket);
    }

    fn slots(&self) -> usize {
        1
    }

    fn announce(&mut self, _phase: &str) {}
}
