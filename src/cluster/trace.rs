//! A record of a job's tasks: their times, and what had to finish before each was submitted.

use crate::cores::Clock;
use serde::{Deserialize, Serialize};

pub const FILE: &str = "trace.json";
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Trace {
    pub format_version: u32,
    /// The number of threads of each rank.
    pub threads: Vec<usize>,
    /// All that the method did, in order. A task depends on those that were taken before its submission.
    pub events: Vec<Event>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    /// The method's own CPU time since the event before.
    pub serial_s: f64,
    /// What idle cores could leave of that.
    pub serial_span_s: f64,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Announce {
        phase: String,
    },
    Submit {
        /// In the order in which they start.
        tickets: Vec<u64>,
        /// A name for the forward model and for the background, each with its size in bytes.
        scene: [(u64, usize); 2],
    },
    Take {
        ticket: u64,
        rank: usize,
        /// The task's CPU time, and what idle cores could leave of it.
        task_s: f64,
        task_span_s: f64,
    },
    Cancel {
        ticket: u64,
    },
    End,
}

pub(super) struct Recorder {
    /// None where no trace is wanted.
    events: Option<Vec<Event>>,
    last_event: Clock,
}

impl Recorder {
    /// The first event's time includes all that this thread did before, such as reading the inputs.
    pub fn new(wanted: bool) -> Self {
        Self { events: wanted.then(Vec::new), last_event: Clock::default() }
    }

    pub fn note(&mut self, action: impl FnOnce() -> Action) {
        if let Some(events) = &mut self.events {
            let before = std::mem::replace(&mut self.last_event, Clock::now());
            let Clock { work_s, span_s } = self.last_event - before;
            events.push(Event { serial_s: work_s, serial_span_s: span_s, action: action() });
        }
    }

    pub fn finish(mut self, threads: &[usize]) -> Option<Trace> {
        self.note(|| Action::End);
        Some(Trace { format_version: FORMAT_VERSION, threads: threads.to_vec(), events: self.events? })
    }
}
