//! Replays the traces of runs on ranks that are not there, each with one core.
//!
//! Task times and message sizes are measured. So are the rates of a [`Machine`]. The constants below are assumed.

use spectuner_mpi::cluster::trace::{Action, Trace};
use std::collections::{HashMap, HashSet};

/// For mpirun, MPI_Init and MPI_Finalize: 0.1 s for 2 ranks, as measured, and 0.35 s for 64.
const LAUNCH_S: f64 = 0.094;
const LAUNCH_PER_RANK_S: f64 = 0.004;
const DECODED_BYTES_PER_S: f64 = 1e9;
/// Rank 0's time to hand out one task and take its output.
const MESSAGE_S: f64 = 10e-6;
/// An idle rank sleeps for this share of the time that it has been idle, within these limits.
const NAP: (f64, [f64; 2]) = (1.0 / 8.0, [40e-6, 10e-3]);
pub const RANKS_PER_NODE: usize = 16;

#[derive(Clone, Copy)]
pub struct Machine {
    /// Of rank 0's link, in each direction.
    pub link_bytes_per_s: f64,
    /// At which each node writes to the disk.
    pub disk_bytes_per_s: f64,
}

#[derive(Default)]
struct Rank {
    free_at_s: f64,
    parcels: HashSet<u64>,
}

#[derive(Default)]
pub struct Phase {
    pub name: String,
    pub tasks: usize,
    pub tasks_s: f64,
    /// The method's own time, which more ranks do not shorten.
    pub serial_s: f64,
}

/// Phases whose names differ only in their numbers count as one.
pub fn phases(trace: &Trace) -> Vec<Phase> {
    let mut phases = vec![Phase { name: "start".into(), ..Phase::default() }];
    for event in &trace.events {
        let phase = phases.last_mut().unwrap();
        phase.serial_s += event.serial_s;
        match &event.action {
            Action::Take { task_s, .. } => (phase.tasks, phase.tasks_s) = (phase.tasks + 1, phase.tasks_s + task_s),
            Action::Announce { phase: name } => {
                let name = name.replace(char::is_numeric, "");
                if name != phase.name {
                    phases.push(Phase { name, ..Phase::default() });
                }
            }
            _ => {}
        }
    }
    phases
}

impl Machine {
    /// One job, led by rank 0. Tasks start in their recorded order, each on the rank that is free first.
    ///
    /// The trace must come from a run that queued as far ahead as it would on that many ranks.
    pub fn job_s(&self, trace: &Trace, ranks: usize, written_bytes: u64) -> f64 {
        launch_s(ranks) + self.replay_s(trace, ranks).max(self.writing_s(written_bytes, ranks))
    }

    /// A list of jobs, each led by the rank that is free first. It takes no credit for ranks that help the last ones.
    pub fn list_s(&self, traces: &[Trace], ranks: usize, written_bytes: u64) -> f64 {
        let mut free_at_s = vec![0.0; ranks];
        for trace in traces {
            *free_at_s.iter_mut().min_by(|a, b| f64::total_cmp(a, b)).unwrap() += self.replay_s(trace, 1);
        }
        // All may finish at once, so none of the writing is taken to overlap the work.
        launch_s(ranks) + free_at_s.into_iter().fold(0.0, f64::max) + self.writing_s(written_bytes, ranks)
    }

    fn writing_s(&self, bytes: u64, ranks: usize) -> f64 {
        bytes as f64 / self.disk_bytes_per_s / ranks.div_ceil(RANKS_PER_NODE) as f64
    }

    fn replay_s(&self, trace: &Trace, ranks: usize) -> f64 {
        let (taken, mut finishes_s) = (taken(trace), HashMap::new());
        let mut ranks: Vec<Rank> = (0..ranks).map(|_| Rank::default()).collect();
        let (mut now_s, mut sent_at_s, mut received_at_s) = (0.0, 0.0f64, 0.0f64);
        for event in &trace.events {
            // The method shares a core with rank 0's tasks.
            if ranks[0].free_at_s > now_s {
                ranks[0].free_at_s += event.serial_s;
            }
            now_s += event.serial_s;
            match &event.action {
                Action::Submit { tickets, scene, tasks_bytes } => {
                    for (ticket, &(task_s, output_bytes)) in tickets.iter().filter_map(|t| taken.get_key_value(t)) {
                        let ready_s = |index: &usize| ranks[*index].free_at_s.max(now_s);
                        let index = (0..ranks.len()).min_by(|a, b| ready_s(a).total_cmp(&ready_s(b))).unwrap();
                        let (mut start_s, rank) = (ready_s(&index), &mut ranks[index]);
                        let (mut reply_s, mut reply_bytes) = (0.0, 0);
                        if index > 0 {
                            let new = scene.iter().filter(|(key, _)| rank.parcels.insert(*key));
                            let bytes = (new.map(|(_, size)| size).sum::<usize>() + tasks_bytes / tickets.len()) as f64;
                            sent_at_s = sent_at_s.max(now_s) + MESSAGE_S + bytes / self.link_bytes_per_s;
                            let woken_s = now_s + nap_s(now_s - rank.free_at_s);
                            start_s = start_s.max(sent_at_s).max(woken_s) + bytes / DECODED_BYTES_PER_S;
                            (reply_s, reply_bytes) = (nap_s(task_s), output_bytes);
                        }
                        rank.free_at_s = start_s + task_s;
                        finishes_s.insert(*ticket, (rank.free_at_s + reply_s, reply_bytes));
                    }
                }
                Action::Take { ticket, .. } => {
                    let (finish_s, bytes) = finishes_s[ticket];
                    received_at_s = received_at_s.max(finish_s) + bytes as f64 / self.link_bytes_per_s;
                    now_s = now_s.max(received_at_s);
                }
                Action::Announce { .. } | Action::Cancel { .. } | Action::End => {}
            }
        }
        f64::max(now_s, ranks[0].free_at_s)
    }
}

/// The time and the output's size of each task that was not cancelled, by ticket.
fn taken(trace: &Trace) -> HashMap<u64, (f64, usize)> {
    let taken = trace.events.iter().filter_map(|event| match event.action {
        Action::Take { ticket, task_s, output_bytes, .. } => Some((ticket, (task_s, output_bytes))),
        _ => None,
    });
    taken.collect()
}

fn launch_s(ranks: usize) -> f64 {
    if ranks > 1 { LAUNCH_S + LAUNCH_PER_RANK_S * ranks as f64 } else { 0.0 }
}

fn nap_s(idle_s: f64) -> f64 {
    let (share, [shortest_s, longest_s]) = NAP;
    (share * idle_s).clamp(shortest_s, longest_s)
}
