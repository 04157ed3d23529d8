//! What the methods see of threads, ranks and checkpoints.

use super::{Outcome, Scene, Task};
use anyhow::Result;
use std::collections::HashMap;

/// Names a submitted task until its outcome is taken or it is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// Runs tasks. An outcome depends on the scene and the task alone, so it does not matter where or when.
pub trait Executor {
    /// Queues tasks. Earlier submissions start first, and within one submission the longest do.
    fn submit(&mut self, scene: &Scene, tasks: Vec<Task>) -> Vec<Ticket>;

    /// Waits for an outcome. An error means that the run must stop; pass it up.
    fn take(&mut self, ticket: Ticket) -> Result<Outcome>;

    fn cancel(&mut self, ticket: Ticket);

    /// How many tasks can run at once. It may decide how far to run ahead, but never the answer.
    fn slots(&self) -> usize;

    /// Names the work that follows, for the progress display.
    fn announce(&mut self, phase: &str);

    /// The outcomes of the tasks, in their order.
    fn run_all(&mut self, scene: &Scene, tasks: Vec<Task>) -> Result<Vec<Outcome>> {
        // The last is among the last to finish, so this thread is not woken for each in turn.
        let tickets = self.submit(scene, tasks).into_iter().rev();
        let mut outcomes = tickets.map(|ticket| self.take(ticket)).collect::<Result<Vec<Outcome>>>()?;
        outcomes.reverse();
        Ok(outcomes)
    }
}

/// Runs each task on the calling thread when its outcome is asked for.
#[derive(Default)]
pub struct Serial {
    waiting: HashMap<Ticket, (Scene, Task)>,
    issued: u64,
}

impl Executor for Serial {
    fn submit(&mut self, scene: &Scene, tasks: Vec<Task>) -> Vec<Ticket> {
        let queue = |task| {
            self.issued += 1;
            self.waiting.insert(Ticket(self.issued), (scene.clone(), task));
            Ticket(self.issued)
        };
        tasks.into_iter().map(queue).collect()
    }

    fn take(&mut self, ticket: Ticket) -> Result<Outcome> {
        let (scene, mut task) = self.waiting.remove(&ticket).expect("a ticket is used once");
        loop {
            if let Some(outcome) = task.step(&scene) {
                return Ok(outcome);
            }
        }
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.waiting.remove(&ticket);
    }

    fn slots(&self) -> usize {
        1
    }

    fn announce(&mut self, _phase: &str) {}
}
