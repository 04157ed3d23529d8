//! Corrupt bytes in a file's metadata can crash the HDF5 library, or send it into a loop. So another process reads.

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

/// A sound file is read at well over 20 MB for each second of CPU time, compressed or not.
const LEAST_CPU_S: u64 = 10;
const BYTES_PER_CPU_S: u64 = 1 << 20;

/// Runs `read` in a copy of this process, and gives its result. If the copy dies or spins, the file is damaged.
///
/// The copy has only the calling thread, so `read` must not log, nor hand work to other threads.
pub fn guarded<T: Serialize + DeserializeOwned>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let cpu_s = LEAST_CPU_S + std::fs::metadata(path)?.len() / BYTES_PER_CPU_S;
    // Under the library's lock, no other thread is inside it, and no other copy can inherit this pipe.
    let (child, mut pipe) = hdf5::sync::sync(|| {
        let (pipe, mut to_parent) = std::io::pipe()?;
        // SAFETY: the copy ends by `_exit`, and so never returns into code that expects the other threads.
        match unsafe { libc::fork() } {
            -1 => Err(std::io::Error::last_os_error()),
            0 => {
                prepare_to_crash(cpu_s);
                if let Ok(result) = catch_unwind(AssertUnwindSafe(|| read().map_err(|fault| format!("{fault:#}")))) {
                    let _ = to_parent.write_all(&postcard::to_vec(&result).unwrap_or_default());
                }
                // SAFETY: it ends the copy without running the parent's exit handlers.
                unsafe { libc::_exit(0) }
            }
            child => Ok((child, pipe)),
        }
    })?;
    let mut bytes = Vec::new();
    let piped = pipe.read_to_end(&mut bytes);
    // SAFETY: it only waits for the copy, which has ended.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    piped?;
    let result = postcard::from_bytes::<Result<T, String>>(&bytes);
    result
        .unwrap_or_else(|_| Err("it is damaged: the HDF5 library crashed or hung on it".into()))
        .map_err(|fault| anyhow!(fault))
}

/// Makes a crash quiet and quick: no core file, no handler, no words on the terminal.
fn prepare_to_crash(cpu_s: u64) {
    // SAFETY: these calls change only the state of this process.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::setrlimit(libc::RLIMIT_CPU, &libc::rlimit { rlim_cur: cpu_s, rlim_max: cpu_s });
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGABRT, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::dup2(libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY), libc::STDERR_FILENO);
    }
}
