//! A record of a job's tasks: their times, and what had to finish before each was submitted.

use serde::{Deserialize, Serialize};
use std::cell::Cell;

pub const FILE: &str = "trace.json";
pub const FORMAT_VERSION: u32 = 2;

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
        /// Of all the tasks together, without the scene.
        tasks_bytes: usize,
    },
    Take {
        ticket: u64,
        rank: usize,
        /// The task's CPU time.
        task_s: f64,
        output_bytes: usize,
    },
    Cancel {
        ticket: u64,
    },
    End,
}

/// The CPU time of this thread, which other programs on the machine do not lengthen.
///
/// It leaves out the pieces of loops that other threads took, so a trace is exact with one thread a rank.
pub fn cpu_s() -> f64 {
    // SAFETY: an all-zero time is valid, and the call only writes to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}

thread_local! {
    /// So a job's first event includes the reading of its inputs, but not an earlier job on the same thread.
    static LAST_EVENT_S: Cell<f64> = const { Cell::new(0.0) };
}

pub(super) struct Recorder {
    /// None where no trace is wanted.
    events: Option<Vec<Event>>,
}

impl Recorder {
    pub fn new(wanted: bool) -> Self {
        Self { events: wanted.then(Vec::new) }
    }

    pub fn note(&mut self, action: impl FnOnce() -> Action) {
        if let Some(events) = &mut self.events {
            let before_s = LAST_EVENT_S.replace(cpu_s());
            events.push(Event { serial_s: LAST_EVENT_S.get() - before_s, action: action() });
        }
    }

    pub fn finish(mut self, threads: &[usize]) -> Option<Trace> {
        self.note(|| Action::End);
        Some(Trace { format_version: FORMAT_VERSION, threads: threads.to_vec(), events: self.events? })
    }
}
