//! One rank's waiting tasks, and how its threads work through them.

use super::parcel::Parcel;
use super::{catching, trace};
use crate::cores;
use crate::executor::AnyTask;
use anyhow::{Context, Result};
use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};

/// What becomes of a task. Tasks and outputs are encoded where they are computed, which spares their owner the work.
#[derive(Serialize, Deserialize)]
pub enum News {
    Finished {
        output: Vec<u8>,
        rank: usize,
        cpu_s: f64,
    },
    /// The task as it stands, for a checkpoint. It goes on running.
    Snapshot(Vec<u8>),
    Failed(String),
}

pub trait Listener: Send + Sync {
    fn hear(&self, ticket: u64, news: News);
}

/// Follows a task wherever it runs.
pub struct Tracker {
    pub ticket: u64,
    pub cancelled: AtomicBool,
    pub listener: Arc<dyn Listener>,
}

impl Tracker {
    pub fn new(ticket: u64, listener: Arc<dyn Listener>) -> Arc<Self> {
        Arc::new(Self { ticket, cancelled: AtomicBool::new(false), listener })
    }

    pub fn tell(&self, news: News) {
        self.listener.hear(self.ticket, news);
    }
}

pub struct Work {
    pub tracker: Arc<Tracker>,
    pub task: Box<dyn AnyTask>,
    pub weight: u64,
    /// The forward model and the background, ready to send. A task that another rank has lent has none.
    pub parcels: Option<[Arc<Parcel>; 2]>,
}

/// What waits for a thread, after this rank's idle threads have had their share.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub tasks: usize,
    pub weight: u128,
    pub next_weight: u64,
}

#[derive(Default)]
struct Waiting {
    work: VecDeque<Work>,
    weight: u128,
    /// The threads that have been called to the queue, and those of them that are running a task.
    called: usize,
    busy: usize,
}

impl Waiting {
    fn pop(&mut self, index: usize) -> Option<Work> {
        self.work.remove(index).inspect(|work| self.weight -= u128::from(work.weight))
    }
}

pub struct Queue {
    waiting: Mutex<Waiting>,
    pool: Arc<ThreadPool>,
    threads: usize,
    rank: usize,
    /// When this rises, every running task sends a snapshot.
    snapshots_asked: AtomicU64,
    mpi_thread: Thread,
}

impl Queue {
    /// The calling thread is woken whenever there is something new to pass to other ranks.
    pub fn new(threads: usize, rank: usize) -> Result<Arc<Self>> {
        cores::set_threads(threads);
        let pool = cores::pool().with_context(|| format!("cannot start {threads} threads"))?;
        let (waiting, snapshots_asked) = Default::default();
        Ok(Arc::new(Self { waiting, pool, threads, rank, snapshots_asked, mpi_thread: thread::current() }))
    }

    pub fn push(self: &Arc<Self>, batch: Vec<Work>) {
        let mut waiting = self.waiting.lock().unwrap();
        waiting.weight += batch.iter().map(|work| u128::from(work.weight)).sum::<u128>();
        waiting.work.extend(batch);
        // Each thread calls two more. If this one woke them all while it still holds a core, the system could put two on
        // one core.
        self.call_threads(waiting, 1);
        self.wake_mpi();
    }

    /// Takes the next of this rank's own tasks for another rank, if it `suits`.
    pub fn lend(&self, suits: impl Fn(Backlog) -> bool) -> Option<Work> {
        let mut waiting = self.waiting.lock().unwrap();
        let idle = self.threads - waiting.busy;
        while waiting.work.get(idle)?.tracker.cancelled.load(Relaxed) {
            waiting.pop(idle);
        }
        let next = &waiting.work[idle];
        let backlog = Backlog { tasks: waiting.work.len() - idle, weight: waiting.weight, next_weight: next.weight };
        (next.parcels.is_some() && suits(backlog)).then(|| waiting.pop(idle))?
    }

    /// Whether a thread would have nothing to go on with.
    pub fn is_hungry(&self) -> bool {
        self.waiting.lock().unwrap().work.is_empty()
    }

    pub fn ask_for_snapshots(&self) {
        self.snapshots_asked.fetch_add(1, Relaxed);
        self.wake_mpi();
    }

    pub fn snapshots_asked(&self) -> u64 {
        self.snapshots_asked.load(Relaxed)
    }

    pub fn wake_mpi(&self) {
        self.mpi_thread.unpark();
    }

    pub fn clear(&self) {
        let mut waiting = self.waiting.lock().unwrap();
        (waiting.work, waiting.weight) = Default::default();
    }

    fn call_threads(self: &Arc<Self>, mut waiting: MutexGuard<Waiting>, most: usize) {
        let wanted = (waiting.busy + waiting.work.len()).min(self.threads);
        let more = wanted.saturating_sub(waiting.called).min(most);
        waiting.called += more;
        drop(waiting);
        for queue in std::iter::repeat_with(|| self.clone()).take(more) {
            cores::spawn(&self.pool, move || queue.work_through());
        }
    }

    fn work_through(self: &Arc<Self>) {
        let mut waiting = self.waiting.lock().unwrap();
        while let Some(work) = waiting.pop(0) {
            waiting.busy += 1;
            self.call_threads(waiting, 2);
            let (tracker, rank) = (work.tracker.clone(), self.rank);
            let result = catching(|| self.run(work));
            self.waiting.lock().unwrap().busy -= 1;
            match result {
                Ok(Some(news)) => tracker.tell(news),
                Ok(None) => {}
                Err(error) => tracker.tell(News::Failed(format!("a task failed on rank {rank}: {error:#}"))),
            }
            waiting = self.waiting.lock().unwrap();
        }
        waiting.called -= 1;
    }

    fn run(&self, Work { tracker, mut task, .. }: Work) -> Result<Option<News>> {
        let (start_s, mut snapshots_sent) = (trace::cpu_s(), self.snapshots_asked());
        while !tracker.cancelled.load(Relaxed) {
            if let Some(output) = task.step()? {
                return Ok(Some(News::Finished { output, rank: self.rank, cpu_s: trace::cpu_s() - start_s }));
            }
            if snapshots_sent != self.snapshots_asked() {
                snapshots_sent = self.snapshots_asked();
                tracker.tell(News::Snapshot(task.encode()?));
            }
        }
        Ok(None)
    }
}
