//! The threads that compute. They run whole tasks, and loops lend their pieces to those that have no task.
//!
//! The data decides what the pieces are, and their results come back in order. So the number of cores changes nothing.

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{process, thread};

/// As much as a main thread has, which is what the methods are tested on.
pub(crate) const STACK_BYTES: usize = 8 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// 0 until it is first set or needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// Spawned, and not yet ended.
static JOBS: AtomicUsize = AtomicUsize::new(0);
/// With the process that started it, since a forked child has none of its parent's threads.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

thread_local! {
    /// While the thread is in a loop: the jobs that rayon has handed it meanwhile.
    static POSTPONED: RefCell<Option<Vec<Job>>> = const { RefCell::new(None) };
}

/// The CPUs that this process may use, within a container's quota.
pub fn usable_cpus() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Sets how many threads compute from now on. By default there is one for each of the [`usable_cpus`].
pub fn set_threads(count: usize) {
    THREADS.store(count.max(1), Relaxed);
}

pub fn threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        set_threads(usable_cpus());
    }
    THREADS.load(Relaxed)
}

/// Starts the threads, unless they are running.
pub(crate) fn pool() -> Result<Arc<ThreadPool>, ThreadPoolBuildError> {
    let mut kept = POOL.lock().unwrap();
    // Dropping a parent's pool would wake threads that are not there.
    std::mem::forget(kept.take_if(|(process, _)| *process != process::id()));
    if let Some((_, pool)) = kept.as_ref().filter(|(_, pool)| pool.current_num_threads() == threads()) {
        return Ok(pool.clone());
    }
    let pool = ThreadPoolBuilder::new().num_threads(threads()).stack_size(STACK_BYTES).build()?;
    Ok(kept.insert((process::id(), Arc::new(pool))).1.clone())
}

/// Has an idle thread run a job, which must not panic.
pub(crate) fn spawn(pool: &ThreadPool, job: impl FnOnce() + Send + 'static) {
    JOBS.fetch_add(1, Relaxed);
    let counted = move || {
        job();
        JOBS.fetch_sub(1, Relaxed);
    };
    pool.spawn(|| run_or_postpone(Box::new(counted)));
}

/// A thread that waits for its loop's last pieces must not start a job: the loop would stand still until that ended.
fn run_or_postpone(job: Job) {
    if POSTPONED.with_borrow(Option::is_none) {
        return job();
    }
    POSTPONED.with_borrow_mut(|postponed| postponed.get_or_insert_default().push(job));
}

/// Holds what an enclosing loop has postponed, and at its end offers this loop's jobs to the pool again.
struct InLoop(Option<Vec<Job>>);

impl Drop for InLoop {
    fn drop(&mut self) {
        for job in POSTPONED.replace(self.0.take()).into_iter().flatten() {
            rayon::spawn(|| run_or_postpone(job));
        }
    }
}

/// The results of `work` on each piece, in order. A piece should take some tens of microseconds at least.
pub fn map<T: Send, U: Send>(pieces: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    let pieces: Vec<T> = pieces.into_iter().collect();
    let helpers = threads().saturating_sub(JOBS.load(Relaxed).max(1)).min(pieces.len().saturating_sub(1));
    let Some(Ok(pool)) = (helpers > 0).then(pool) else { return pieces.into_iter().map(work).collect() };
    let mut results: Vec<Option<U>> = pieces.iter().map(|_| None).collect();
    // Unlike a parallel iterator, this sets the caller to work at once, and wakes only as many threads as are idle.
    let waiting = Mutex::new(pieces.into_iter().zip(&mut results));
    let next = || waiting.lock().unwrap().next();
    let serve = || std::iter::from_fn(next).for_each(|(piece, result)| *result = Some(work(piece)));
    let _in_loop = InLoop(POSTPONED.replace(Some(Vec::new())));
    pool.in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| serve()));
        serve();
    });
    results.into_iter().flatten().collect()
}

/// The same for items so quick that a piece must have `batch` of them.
pub fn map_batched<T: Sync, U: Send>(items: &[T], batch: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    map(items.chunks(batch), |items| items.iter().map(&work).collect::<Vec<U>>()).into_iter().flatten().collect()
}

/// The sum of [`map`]'s results. One piece alone costs no more than a call.
pub fn sum<T: Send>(pieces: impl ExactSizeIterator<Item = T>, work: impl Fn(T) -> f64 + Sync) -> f64 {
    if pieces.len() < 2 { pieces.map(work).sum() } else { map(pieces, work).iter().sum() }
}

/// Two pieces of different kinds.
pub fn join<A: Send, B: Send>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B + Send) -> (A, B) {
    let (mut a, mut b) = (None, None);
    let both: [Box<dyn FnOnce() + Send>; 2] = [Box::new(|| a = Some(first())), Box::new(|| b = Some(second()))];
    map(both, |piece| piece());
    a.zip(b).expect("both have run")
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::catch_unwind;
    use std::sync::mpsc;

    fn triangle(rows: usize) -> Vec<Vec<usize>> {
        map(0..rows, |row| map_batched(&(0..row).collect::<Vec<usize>>(), 3, |column| 100 * row + column))
    }

    #[test]
    fn results_keep_their_order_in_nested_loops_of_many_callers_and_jobs() {
        set_threads(8);
        let expected: Vec<Vec<usize>> = (0..40).map(|row| (100 * row..101 * row).collect()).collect();
        let (sender, from_jobs) = mpsc::channel();
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for _ in 0..100 {
                        let sender = sender.clone();
                        spawn(&pool().unwrap(), move || sender.send(triangle(40)).unwrap());
                        assert_eq!(triangle(40), expected);
                    }
                });
            }
        });
        assert!(from_jobs.iter().take(300).all(|rows| rows == expected));
        assert_eq!(join(|| 1, || "two"), (1, "two"));
    }

    #[test]
    fn a_panic_in_a_piece_reaches_the_caller_and_spares_the_threads() {
        set_threads(8);
        let panic = catch_unwind(|| map(0..100, |piece| assert!(piece != 70, "seventy"))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"seventy"));
        assert_eq!(sum(0..101, f64::from), 5050.0);
    }
}
